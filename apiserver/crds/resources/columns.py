"""A custom resource's printer columns and selectable fields."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from apiserver.codec import json
from apiserver.codec.jsonpath import Path
from apiserver.meta import Object
from apiserver.meta.times import age
from apiserver.registry.tables import NAME, Column

_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}
_NOTHING: Any = object()
_HTML_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


def _text(value: Any) -> str:
    """As Go prints it: a scalar with `%v`, and anything else as JSON."""
    if type(value) is str:
        return value
    if type(value) is float:
        return _float_text(value, plain_exponents=range(-4, 6))
    return _json_text(value)


def _json_text(value: Any) -> str:
    if type(value) is dict:
        return "{" + ",".join(f"{_json_text(name)}:{_json_text(value[name])}" for name in sorted(value)) + "}"
    if type(value) is list:
        return "[" + ",".join(map(_json_text, value)) + "]"
    if type(value) is float:
        return _float_text(value, plain_exponents=range(-6, 21)).replace("e-0", "e-")
    return json.encode(value).decode().translate(_HTML_ESCAPES)


def _float_text(value: float, plain_exponents: range) -> str:
    """The shortest digits that give the value, with an exponent of at least two digits where it is not plain."""
    number = Decimal(repr(value)).normalize()
    if number.adjusted() in plain_exponents:
        return f"{number:f}"
    return f"{number.scaleb(-number.adjusted()):f}e{number.adjusted():+03}"


def _cell(value: Any, kind: str, now: float) -> Any:
    if kind == "string" and value is not _NOTHING:
        return "<no value>" if value is None else _text(value)
    if kind == "integer" and type(value) in (int, float):
        # Go's conversion of a double that does not fit gives the lowest int64.
        return int(value) if -(2**63) <= value < 2**63 else -(2**63)
    if kind == "number" and type(value) in (int, float):
        return value
    if kind == "date" and type(value) is str:
        try:
            return age(value, now)
        except ValueError:
            return "<invalid>"
    return value if kind == "boolean" and type(value) is bool else None


def _column(facts: Object) -> Column:
    path = Path(facts["jsonPath"])
    kind = facts["type"]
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
