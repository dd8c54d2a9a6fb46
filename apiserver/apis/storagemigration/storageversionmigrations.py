"""StorageVersionMigrations. Each asks that every object of one resource be written again."""

from apiserver.apis.conditions import conditions
from apiserver.meta import Object
from apiserver.meta.checks import fields, immutable, matches, required
from apiserver.meta.conditions import is_true
from apiserver.meta.problems import Problems, invalid
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Status
from apiserver.registry.tables import NAME, Column, Table
from apiserver.registry.validation import Validation

_ENDS = ("Succeeded", "Failed")
_STATES = (*_ENDS, "Running")
_MIGRATION = fields(spec=fields(resource=fields(resource=required())))
_FIXED = immutable("spec")
_STATUS = fields(conditions=conditions, resourceVersion=matches(r"[1-9]\d*", "must be a resource version"))
_keeps_version = immutable("status.resourceVersion")


class MigrationStatus(Status):
    def validate(self, obj: Object, old: Object) -> Problems:
        yield from super().validate(obj, old)
        if "resourceVersion" in old["status"]:
            yield from _keeps_version(obj, old)
        holding = [state for state in _STATES if is_true(obj, state)]
        if len(holding) > 1:
            yield invalid("status.conditions", holding, "only one of these can be true at a time")
        for end in _ENDS:
            if is_true(old, end) and end not in holding:
                yield invalid("status.conditions", holding, f"{end} cannot be set to false once it is true")


def _resource_cell(migration: Object, _: float) -> str:
    resource = migration["spec"]["resource"]
    return f"{resource['resource']}.{resource['group']}".rstrip(".")


def _status_cell(migration: Object, _: float) -> str:
    return next((state for state in _STATES if is_true(migration, state)), "Pending")


class StorageVersionMigrations(Strategy):
    updates_unconditionally = False
    subresources = {"status": MigrationStatus(_STATUS, keeps_metadata=("labels", "annotations", "finalizers"))}
    table = Table(NAME, Column("Resource", _resource_cell), Column("Status", _status_cell))
    validation = Validation(_MIGRATION, lambda obj, old: [*_MIGRATION(obj), *_FIXED(obj, old)])


STRATEGY = StorageVersionMigrations
