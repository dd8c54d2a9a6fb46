"""PriorityClasses. Names that start with `system-`, and the highest values, are the cluster's own."""

from apiserver.apis.scheduling.initial import SYSTEM_CLASSES
from apiserver.meta import Object, errors
from apiserver.meta.checks import fields, one_of, required
from apiserver.meta.problems import Problems, forbidden, invalid
from apiserver.registry.calls import Call
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, value_at

HIGHEST_USER_PRIORITY = 1_000_000_000


def _keeps_out_of_system_range(obj: Object) -> Problems:
    name = obj["metadata"].get("name", "")
    if name.startswith("system-"):
        if SYSTEM_CLASSES.get(name) != obj["value"] or obj.get("globalDefault"):
            yield forbidden("metadata.name", "the prefix 'system-' is reserved for the cluster's own classes")
    elif obj["value"] > HIGHEST_USER_PRIORITY:
        yield forbidden("value", f"a user-defined priority may be at most {HIGHEST_USER_PRIORITY}")


_CLASS = fields(_keeps_out_of_system_range, preemptionPolicy=required(one_of("Never", "PreemptLowerPriority")))


class PriorityClasses(Strategy):
    generation_fields = ("value",)
    columns = (
        NAME,
        Column("Value", value_at("value"), "integer"),
        Column("Global-Default", value_at("globalDefault", False), "boolean"),
        AGE,
        Column("PreemptionPolicy", value_at("preemptionPolicy")),
    )

    def default(self, obj: Object) -> None:
        obj.setdefault("preemptionPolicy", "PreemptLowerPriority")

    def check_delete(self, call: Call, obj: Object) -> None:
        if obj["metadata"]["name"] in SYSTEM_CLASSES:
            raise errors.forbidden(call.resource, call.name, "this is a system priority class and cannot be deleted")

    def validate(self, obj: Object) -> Problems:
        return _CLASS(obj)

    def validate_update(self, obj: Object, old: Object) -> Problems:
        if obj["value"] != old["value"]:
            yield forbidden("value", "may not be changed in an update")
        if obj["preemptionPolicy"] != old["preemptionPolicy"]:
            yield invalid("preemptionPolicy", obj["preemptionPolicy"], "field is immutable")


STRATEGY = PriorityClasses
