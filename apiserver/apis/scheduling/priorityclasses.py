"""PriorityClasses. Names that start with `system-`, and the highest values, are the cluster's own."""

from apiserver.apis.scheduling.initial import SYSTEM_CLASSES
from apiserver.attributes import Attributes
from apiserver.meta import Object, errors
from apiserver.meta.checks import fields, one_of, required
from apiserver.meta.problems import Problems, forbidden, invalid
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

HIGHEST_USER_PRIORITY = 1_000_000_000


def _keeps_out_of_system_range(obj: Object) -> Problems:
    name = obj["metadata"].get("name", "")
    if name.startswith("system-"):
        if SYSTEM_CLASSES.get(name) != obj["value"] or obj.get("globalDefault"):
            yield forbidden("metadata.name", "the prefix 'system-' is reserved for the cluster's own classes")
    elif obj["value"] > HIGHEST_USER_PRIORITY:
        yield forbidden("value", f"a user-defined priority may be at most {HIGHEST_USER_PRIORITY}")


_CLASS = fields(_keeps_out_of_system_range, preemptionPolicy=required(one_of("Never", "PreemptLowerPriority")))


def _check_delete(attributes: Attributes) -> None:
    if attributes.name in SYSTEM_CLASSES:
        raise errors.forbidden(
            attributes.resource, attributes.name, "this is a system priority class and cannot be deleted"
        )


def _validate_update(obj: Object, old: Object) -> Problems:
    if obj["value"] != old["value"]:
        yield forbidden("value", "may not be changed in an update")
    if obj["preemptionPolicy"] != old["preemptionPolicy"]:
        yield invalid("preemptionPolicy", obj["preemptionPolicy"], "field is immutable")


class PriorityClasses(Strategy):
    generation_fields = ("value",)
    table = Table(
        NAME,
        Column("Value", value_at("value"), "integer"),
        Column("Global-Default", value_at("globalDefault", False), "boolean"),
        AGE,
        Column("PreemptionPolicy", value_at("preemptionPolicy")),
    )
    validation = Validation(_CLASS, _validate_update)
    deletion = Deletion(check=_check_delete)

    def default(self, obj: Object) -> None:
        obj.setdefault("preemptionPolicy", "PreemptLowerPriority")


STRATEGY = PriorityClasses
