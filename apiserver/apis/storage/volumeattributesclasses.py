"""VolumeAttributesClasses."""

from apiserver.apis.storage.storageclasses import frozen, parameters, provisioner
from apiserver.meta import Object
from apiserver.meta.checks import fields, required
from apiserver.meta.problems import Problems
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, value_at

_CLASS = fields(driverName=provisioner, parameters=required(parameters))


class VolumeAttributesClasses(Strategy):
    returns_deleted = True
    columns = (NAME, Column("DriverName", value_at("driverName")), AGE)

    def validate(self, obj: Object) -> Problems:
        return _CLASS(obj)

    def validate_update(self, obj: Object, old: Object) -> Problems:
        return [*_CLASS(obj), *frozen(obj, old, "driverName", "parameters")]


STRATEGY = VolumeAttributesClasses
