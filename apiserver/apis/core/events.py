"""Events as the core group shows them, which is also how they are stored. `apis.events` has the newer view."""

from apiserver.meta import Object, names
from apiserver.meta.checks import all_of, fields, holds, required
from apiserver.meta.problems import Problems, invalid
from apiserver.meta.times import HOUR, age
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy, text_at
from apiserver.registry.tables import Column, Table, value_at
from apiserver.registry.validation import Validation

REFERENCE_FIELDS = ("kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath")
_short = required(holds(lambda text: len(text.encode()) <= 128, "can have at most 128 characters"))
_timed_event = fields(
    reportingComponent=all_of(required(), names.qualified_name),
    reportingInstance=_short,
    action=_short,
    reason=_short,
    message=holds(lambda text: len(text.encode()) <= 1024, "can have at most 1024 characters"),
)


def check_event(event: Object) -> Problems:
    """Only an event with an eventTime comes from a client new enough to be held to much."""
    own = event["metadata"].get("namespace")
    subjects = event["involvedObject"].get("namespace", "")
    if event["eventTime"]:
        yield from _timed_event(event)
        is_in_place = subjects or own in ("default", "kube-system")
    else:
        is_in_place = own == (subjects or "default")
    if not is_in_place:
        yield invalid("involvedObject.namespace", subjects, "does not match event.namespace")


def _component(event: Object) -> str:
    component: str = event["source"].get("component") or event["reportingComponent"]
    return component


def _source(event: Object, _: float) -> str:
    instance = event["source"].get("host") or event["reportingInstance"]
    return f"{_component(event)}, {instance}" if instance else _component(event)


def _subject(event: Object, _: float) -> str:
    kind = event["involvedObject"].get("kind", "").lower()
    name = event["involvedObject"].get("name")
    return f"{kind}/{name}" if name else str(kind)


def _first_seen(event: Object, now: float) -> str:
    return age(event["firstTimestamp"] or event["eventTime"], now)


def _last_seen(event: Object, now: float) -> str:
    if "series" in event:
        return age(event["series"]["lastObservedTime"], now)
    return age(event["lastTimestamp"], now) if event["lastTimestamp"] else _first_seen(event, now)


def _count(event: Object, _: float) -> int:
    return int(event["series"].get("count", 0) if "series" in event else event.get("count", 1))


class Events(Strategy):
    ttl_seconds = HOUR
    creates_on_update = True
    selectable_fields = {
        **{f"involvedObject.{name}": text_at(f"involvedObject.{name}") for name in REFERENCE_FIELDS},
        **{name: text_at(name) for name in ("reason", "reportingComponent", "type")},
        "source": _component,
    }
    validation = Validation(check_event, check_name=names.path_segment, demands_qualified_finalizers=False)
    deletion = Deletion(default_propagation=None)
    table = Table(
        Column("Last Seen", _last_seen),
        Column("Type", value_at("type")),
        Column("Reason", value_at("reason")),
        Column("Object", _subject),
        Column("Subobject", value_at("involvedObject.fieldPath"), priority=1),
        Column("Source", _source, priority=1),
        Column("Message", lambda event, _: event.get("message", "").strip()),
        Column("First Seen", _first_seen, priority=1),
        Column("Count", _count, priority=1),
        Column("Name", value_at("metadata.name"), format="name", priority=1),
    )


STRATEGY = Events
