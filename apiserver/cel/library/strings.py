"""Text: CEL's own functions, its strings extension, and Kubernetes' regular expressions."""

import math
import re
import string
from typing import Any

from apiserver.cel import EvaluationError
from apiserver.cel.budget import spend
from apiserver.cel.library.table import Function, define, dispatcher
from apiserver.cel.patterns import pattern
from apiserver.cel.values import NUMBERS, Duration, Timestamp, TypeName, UInt

_TO_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_TO_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)
_QUOTED = {ord(raw): f"\\{letter}" for raw, letter in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)}
_CLAUSE = re.compile(r"%(?:\.([0-9]{1,3}))?(.?)", re.DOTALL)


def _define(signature: str, function: Function) -> None:
    """For a function whose work grows with the text."""

    def call(text: str, *more: Any) -> Any:
        spend(len(text) // 10)
        return function(text, *more)

    define(signature, call)


def _inside(text: str, position: int) -> int:
    if not 0 <= position <= len(text):
        raise EvaluationError(f"index out of range: {position}")
    return position


def _substring(text: str, start: int, end: int | None = None) -> str:
    end = len(text) if end is None else _inside(text, end)
    if _inside(text, start) > end:
        raise EvaluationError(f"invalid substring range. start: {start}, end: {end}")
    return text[start:end]


def _index_of(text: str, part: str, start: int = 0) -> int:
    return text.find(part, _inside(text, min(start, len(text))))


def _last_index_of(text: str, part: str, start: int | None = None) -> int:
    return text.rfind(part) if start is None else text.rfind(part, 0, _inside(text, start) + len(part))


def _replace(text: str, old: str, new: str, limit: int = -1) -> str:
    # Paid for before it is built, since the result can be far larger than the arguments.
    spend(text.count(old) * len(new) // 10)
    return text.replace(old, new, limit)


def _split(text: str, separator: str, limit: int = -1) -> list[str]:
    if not limit:
        return []
    spend(text.count(separator) // 10)
    if separator:
        return text.split(separator, limit - 1 if limit > 0 else -1)
    return [*text[: limit - 1], text[limit - 1 :]] if 0 < limit < len(text) else list(text)


def _join(parts: list[str], separator: str = "") -> str:
    spend(len(parts) + (sum(map(len, parts)) + len(parts) * len(separator)) // 10)
    return separator.join(parts)


def _quote(text: str) -> str:
    return f'"{text.translate(_QUOTED)}"'


def _show(value: Any, *, nested: bool = False) -> str:
    kind = type(value)
    spend(1 + (len(value) // 10 if kind in (str, bytes) else 0))
    if kind is list:
        return f"[{', '.join(_show(item, nested=True) for item in value)}]"
    if kind is dict:
        entries = sorted(f"{_show(key, nested=True)}:{_show(item, nested=True)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    if value is None or kind is TypeName:
        return str(value.name) if value else "null"
    text: str = dispatcher("string")((kind,))(value)
    if not nested:
        return text
    wrappers = {str: "{}", bytes: "b{}", Timestamp: "timestamp({})", Duration: "duration({})"}
    return wrappers[kind].format(_quote(text)) if kind in wrappers else f"{value:f}" if kind is float else text


def _clause(value: Any, verb: str, precision: str | None) -> str:
    kind = type(value)
    if verb == "s":
        return _show(value)
    if verb in ("f", "e") and kind in NUMBERS:
        return f"{value:.{precision or 6}{verb}}" if math.isfinite(value) else _show(value)
    if verb in ("d", "b", "o", "x", "X") and (kind in (int, UInt) or (kind, verb) == (bool, "b")):
        return f"{value:{verb}}"
    if verb in ("x", "X") and kind in (str, bytes):
        spend(len(value) // 5)
        digits: str = (value.encode() if kind is str else value).hex()
        return digits.upper() if verb == "X" else digits
    raise EvaluationError(f"the formatting clause %{verb} does not fit its argument")


def _format(template: str, arguments: list[Any]) -> str:
    remaining = arguments[::-1]
    spend(len(arguments))
    return _CLAUSE.sub(
        lambda found: "%" if found[0] == "%%" else _clause(remaining.pop(), found[2], found[1]), template
    )


define("string .startsWith(string)", str.startswith)
define("string .endsWith(string)", str.endswith)
_define("string .contains(string)", str.__contains__)
define("string .charAt(int): string", lambda text, position: text[_inside(text, position) : position + 1])
_define("string .indexOf(string): int", _index_of)
_define("string .indexOf(string, int): int", _index_of)
_define("string .lastIndexOf(string): int", _last_index_of)
_define("string .lastIndexOf(string, int): int", _last_index_of)
_define("string .lowerAscii(): string", lambda text: text.translate(_TO_LOWER))
_define("string .upperAscii(): string", lambda text: text.translate(_TO_UPPER))
_define("string .replace(string, string): string", _replace)
_define("string .replace(string, string, int): string", _replace)
_define("string .split(string): list<string>", _split)
_define("string .split(string, int): list<string>", _split)
_define("string .substring(int): string", _substring)
_define("string .substring(int, int): string", _substring)
_define("string .trim(): string", str.strip)
_define("string .format(list): string", _format)
_define("strings.quote(string): string", _quote)
define("list<string> .join(): string", _join)
define("list<string> .join(string): string", _join)

define("string .matches(string)", lambda text, source: pattern(source).occurs_in(text))
define("string .find(string): string", lambda text, source: "".join(pattern(source).find_all(text, 1)))
define("string .findAll(string): list<string>", lambda text, source: pattern(source).find_all(text))
define("string .findAll(string, int): list<string>", lambda text, source, most: pattern(source).find_all(text, most))
