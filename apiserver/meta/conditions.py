"""The conditions in any object's status."""

from apiserver.meta import Object
from apiserver.meta.times import timestamp


def condition(obj: Object, condition_type: str) -> Object:
    """Empty if the object has no such condition."""
    conditions: list[Object] = obj.get("status", {}).get("conditions") or []
    for found in conditions:
        if found["type"] == condition_type:
            return found
    return {}


def is_true(obj: Object, condition_type: str) -> bool:
    return condition(obj, condition_type).get("status") == "True"


def with_condition(conditions: list[Object], wanted: Object, now: float) -> list[Object]:
    """A copy that has this condition. Its time of transition moves only if its status does."""
    known = next((found for found in conditions if found["type"] == wanted["type"]), None)
    since = known.get("lastTransitionTime") if known and known["status"] == wanted["status"] else None
    stamped = {"lastTransitionTime": since or timestamp(now), **wanted}
    if known is None:
        return [*conditions, stamped]
    return [stamped if found is known else found for found in conditions]
