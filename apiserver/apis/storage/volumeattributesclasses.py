"""VolumeAttributesClasses."""

from apiserver.apis.storage.storageclasses import frozen, parameters, provisioner
from apiserver.meta import Object
from apiserver.meta.checks import fields, required
from apiserver.meta.problems import Problems
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

_CLASS = fields(driverName=provisioner, parameters=required(parameters))


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_CLASS(obj), *frozen(obj, old, "driverName", "parameters")]


class VolumeAttributesClasses(Strategy):
    table = Table(NAME, Column("DriverName", value_at("driverName")), AGE)
    validation = Validation(_CLASS, _validate_update)
    deletion = Deletion(returns_object=True)


STRATEGY = VolumeAttributesClasses
