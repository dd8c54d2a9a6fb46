"""`'%s has %d'.format([name, count])`, in the version that Kubernetes has: its numbers are in American English."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from apiserver.cel import EvaluationError
from apiserver.cel.budget import spend
from apiserver.cel.library.table import CLASSES, define, dispatcher
from apiserver.cel.values import Duration, Timestamp, TypeName

_CLAUSE = re.compile(r"%(?:\.([0-9]{1,3}))?(.?)", re.DOTALL)
_INTEGERS = ("int", "uint")
# The types that each clause takes.
_TAKES = {
    "s": (*_INTEGERS, "double", "bool", "string", "bytes", "timestamp", "duration", "type", "null", "list", "map"),
    "d": _INTEGERS,
    "o": _INTEGERS,
    "b": (*_INTEGERS, "bool"),
    "x": (*_INTEGERS, "string", "bytes"),
    "X": (*_INTEGERS, "string", "bytes"),
    "f": ("double", "string"),
    "e": ("double", "string"),
}
_DEFAULT_PRECISION = 6
_NOT_FINITE = {"nan": "NaN", "inf": "∞", "-inf": "-∞"}
_SUPERSCRIPTS = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_QUOTED = {ord(raw): f"\\{letter}" for raw, letter in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)}
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), 0x7F)}


def clause_problems(template: str, types: list[str]) -> Iterator[str]:
    """What can be told from a literal template, and the names of its arguments' types."""
    verbs = [found[2] for found in _CLAUSE.finditer(template) if found[0] != "%%"]
    if len(verbs) != len(types):
        yield f"the format has {len(verbs)} clauses, and is given {len(types)} arguments"
    for verb, name in zip(verbs, types, strict=False):
        if verb not in _TAKES:
            yield f"unrecognized formatting clause %{verb}"
        elif name not in ("dyn", *_TAKES[verb]):
            yield f"the formatting clause %{verb} cannot be used on the type {name}"


def _quote(text: str) -> str:
    spend(len(text) // 10)
    return f'"{text.translate(_QUOTED)}"'


def _show(value: Any) -> str:
    kind = type(value)
    spend(1 + (len(value) // 10 if kind in (str, bytes) else 0))
    if kind is list:
        return f"[{', '.join([_show_item(item) for item in value])}]"
    if kind is dict:
        entries = sorted((_show_item(key), _show_item(item)) for key, item in value.items())
        return "{" + ", ".join(f"{key}:{item}" for key, item in entries) + "}"
    if value is None:
        return "null"
    if kind is TypeName:
        return str(value.name)
    return str(dispatcher("string")((kind,))(value))


def _show_item(value: Any) -> str:
    """Inside a collection, a value is shown as an expression would spell it."""
    kind = type(value)
    if kind is float:
        return f"{value:f}" if math.isfinite(value) else _quote(_show(value))
    spellings = {str: "{}", bytes: "b{}", Timestamp: "timestamp({})", Duration: "duration({})"}
    if kind not in spellings:
        return _show(value)
    return spellings[kind].format(_quote(_show(value)).translate(_CONTROLS))


def _number(value: float | str, verb: str, precision: int) -> str:
    if isinstance(value, str) and value not in ("NaN", "Infinity", "-Infinity"):
        raise EvaluationError(f"the formatting clause %{verb} does not fit its argument")
    number = float(value)
    spend(precision // 10)
    if not math.isfinite(number):
        return _NOT_FINITE[str(number)].rjust(precision if verb == "e" else 0)
    if verb == "f":
        return f"{Decimal(number):,.{precision}f}"
    # Upstream takes the precision of %e for a width.
    digits, _, exponent = f"{number:e}".partition("e")
    return f"{digits}×10{exponent.removeprefix('+').translate(_SUPERSCRIPTS)}".rjust(precision)


def _clause(value: Any, verb: str, precision: int) -> str:
    if not any(type(value) is CLASSES[name] for name in _TAKES.get(verb, ())):
        raise EvaluationError(f"the formatting clause %{verb} does not fit its argument")
    if verb == "s":
        return _show(value)
    if verb in ("f", "e"):
        return _number(value, verb, precision)
    if isinstance(value, int):
        return f"{value:{verb}}"
    spend(len(value) // 5)
    digits: str = (value.encode() if isinstance(value, str) else value).hex()
    return digits.upper() if verb == "X" else digits


def _format(template: str, arguments: list[Any]) -> str:
    spend(len(template) // 10 + len(arguments))
    remaining = arguments[::-1]

    def fill(found: re.Match[str]) -> str:
        if found[0] == "%%":
            return "%"
        if not remaining:
            raise EvaluationError(f"index {len(arguments)} out of range")
        return _clause(remaining.pop(), found[2], int(found[1] or _DEFAULT_PRECISION))

    return _CLAUSE.sub(fill, template)


define("string .format(list<dyn>): string", _format)
define("strings.quote(string): string", _quote)
