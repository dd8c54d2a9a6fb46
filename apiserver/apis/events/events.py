"""Events as events.k8s.io shows them: the core group's objects, under other names and stricter rules."""

from dataclasses import replace

from apiserver.apis.core import events as core
from apiserver.meta import Object, names
from apiserver.meta.checks import at_least, even_if_absent, fields, holds, immutable, required
from apiserver.meta.problems import Problems, invalid, under
from apiserver.registry.conversion import Conversion
from apiserver.registry.tables import Column, Table
from apiserver.registry.validation import Validation

_STORED_NAMES = {
    "regarding": "involvedObject",
    "note": "message",
    "reportingController": "reportingComponent",
    "deprecatedSource": "source",
    "deprecatedFirstTimestamp": "firstTimestamp",
    "deprecatedLastTimestamp": "lastTimestamp",
    "deprecatedCount": "count",
}
_SHOWN_NAMES = {stored: shown for shown, stored in _STORED_NAMES.items()}
# The core group spells these out even when they are empty.
_REPORTER = ("reportingComponent", "reportingInstance")
_DEPRECATED = ("source", "firstTimestamp", "lastTimestamp", "count")


def _as_stored(event: Object) -> Object:
    stored = dict.fromkeys(_REPORTER, "") | {_STORED_NAMES.get(name, name): value for name, value in event.items()}
    series = (
        {"series": {name: value for name, value in event["series"].items() if value != 0}} if "series" in event else {}
    )
    return {**stored, **series, "apiVersion": "v1"}


def _as_shown(event: Object, api_version: str) -> Object:
    shown = {_SHOWN_NAMES.get(name, name): value for name, value in event.items() if value or name not in _REPORTER}
    series = {"series": {"count": 0, **event["series"]}} if "series" in event else {}
    return {**shown, **series, "apiVersion": api_version}


def _converting(column: Column) -> Column:
    return replace(column, cell=lambda event, now: column.cell(_as_stored(event), now))


# Problems name the stored fields, as upstream's do.
_series = fields(series=fields(count=even_if_absent(0, at_least(2)), lastObservedTime=required()))
_new_event = fields(
    _series,
    lambda event: [invalid(name, event[name], "needs to be unset") for name in _DEPRECATED if event.get(name)],
    eventTime=required(),
    type=even_if_absent("", holds(lambda text: text in ("Normal", "Warning"), "must be Normal or Warning")),
)
_unchanged = immutable(
    *_DEPRECATED, *_REPORTER, "involvedObject", "related", "reason", "message", "type", "eventTime", "action"
)


def _with_own_reporter(problems: Problems) -> Problems:
    return [p._replace(field="reportingController") if p.field == "reportingComponent" else p for p in problems]


def _validate(obj: Object) -> Problems:
    event = _as_stored(obj)
    # An event that the core group let in under a looser name can still be updated here.
    misnamed = under("metadata.name", names.dns_subdomain(name)) if (name := obj["metadata"].get("name")) else ()
    return _with_own_reporter([*core.check_event(event), *misnamed, *_new_event(event)])


def _validate_update(obj: Object, old: Object) -> Problems:
    event = _as_stored(obj)
    before = _as_stored(old)
    series = _series(event) if event.get("series") != before.get("series") else ()
    return _with_own_reporter([*core.check_event(event), *series, *_unchanged(event, before)])


class _Conversion(Conversion):
    async def from_stored(self, objects: list[Object], api_version: str) -> list[Object]:
        return [_as_shown(event, api_version) for event in objects]

    async def to_stored(self, obj: Object) -> Object:
        return _as_stored(obj)


class Events(core.Events):
    conversion = _Conversion()
    selectable_fields = {}
    field_aliases = {
        **{f"regarding.{name}": f"involvedObject.{name}" for name in core.REFERENCE_FIELDS},
        **{name: _STORED_NAMES.get(name, name) for name in ("reason", "reportingController", "type")},
    }
    table = Table(*map(_converting, core.Events.table.columns))
    validation = Validation(_validate, _validate_update, check_name=core.Events.validation.check_name)


STRATEGY = Events
