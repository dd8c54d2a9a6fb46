"""A custom resource's printer columns and selectable fields."""

from collections.abc import Callable
from typing import Any

from apiserver.codec import json
from apiserver.codec.jsonpath import Path
from apiserver.meta import Object
from apiserver.meta.times import age
from apiserver.registry.tables import NAME, Column

_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}
_NOTHING: Any = object()


def _text(value: Any) -> str:
    return value if type(value) is str else json.encode_sorted(value).decode()


def _cell(value: Any, kind: str, now: float) -> Any:
    if kind == "string" and value is not _NOTHING:
        return "<no value>" if value is None else _text(value)
    if kind in ("integer", "number") and type(value) in (int, float):
        return int(value) if kind == "integer" else value
    if kind == "date" and type(value) is str:
        try:
            return age(value, now)
        except ValueError:
            return "<invalid>"
    return value if kind == "boolean" and type(value) is bool else None


def _column(facts: Object) -> Column:
    path, kind = Path(facts["jsonPath"]), facts["type"]
    return Column(
        facts["name"],
        lambda obj, now: _cell(path.first(obj, _NOTHING), kind, now),
        kind,
        facts.get("format", ""),
        facts.get("priority", 0),
        facts.get("description", f"The value at {facts['jsonPath']}"),
    )


def printer_columns(declared: list[Object]) -> tuple[Column, ...]:
    """A path is not parsed when it is submitted. As upstream's, a table ends before the first one that is broken."""
    columns = [NAME]
    for facts in declared or [_AGE]:
        try:
            columns.append(_column(facts))
        except (ValueError, RecursionError):
            break
    return tuple(columns)


def selectable_field(path: str) -> Callable[[Object], str]:
    steps = path.split(".")[1:]

    def read(value: Any) -> str:
        for name in steps:
            value = value.get(name) if type(value) is dict else None
        return "" if value is None else _text(value)

    return read
