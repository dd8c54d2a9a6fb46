"""Text: CEL's own functions, its strings extension, and Kubernetes' regular expressions."""

import string
from typing import Any

from apiserver.cel import EvaluationError
from apiserver.cel.budget import spend
from apiserver.cel.library.table import Function, define
from apiserver.cel.patterns import pattern

_TO_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_TO_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)
# Python's own list also has the four separators from U+001C on.
_SPACES = string.whitespace + "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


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
    _inside(text, min(start, len(text)))
    return text.find(part, start) if part else start


def _last_index_of(text: str, part: str, start: int | None = None) -> int:
    if start is None:
        return text.rfind(part)
    _inside(text, min(start, len(text)))
    if not part:
        return start
    return text.rfind(part, 0, start + len(part)) if start < len(text) else -1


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


def _matches(text: str, source: str) -> bool:
    return pattern(source).occurs_in(text)


define("string .startsWith(string): bool", str.startswith)
define("string .endsWith(string): bool", str.endswith)
_define("string .contains(string): bool", str.__contains__)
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
_define("string .trim(): string", lambda text: text.strip(_SPACES))
define("list<string> .join(): string", _join)
define("list<string> .join(string): string", _join)

define("string .matches(string): bool", _matches)
define("matches(string, string): bool", _matches)
define("string .find(string): string", lambda text, source: "".join(pattern(source).find_all(text, 1)))
define("string .findAll(string): list<string>", lambda text, source: pattern(source).find_all(text))
define("string .findAll(string, int): list<string>", lambda text, source, most: pattern(source).find_all(text, most))
