"""What is wrong with one field of an object."""

import json
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

_as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode
_HEADINGS = {
    "FieldValueInvalid": "Invalid value",
    "FieldValueTypeInvalid": "Invalid value",
    "FieldValueRequired": "Required value",
    "FieldValueForbidden": "Forbidden",
    "FieldValueDuplicate": "Duplicate value",
    "FieldValueNotFound": "Not found",
    "FieldValueNotSupported": "Unsupported value",
    "FieldValueTooLong": "Too long",
    "FieldValueTooMany": "Too many",
    "InternalError": "Internal error",
}
# A message quotes the user's value, which may be megabytes long.
_LONGEST_QUOTE = 512
# A path repeats the user's keys, once for each problem below them.
_LONGEST_PATH = 2048
_MOST_SUPPORTED_SHOWN = 200
_LONGEST_DETAIL = 8192
# Enough to mend an object in one go. Checks stop here, so a body of junk costs little and gets a short answer.
MOST_PROBLEMS = 500
NO_VALUE: Any = object()


class Problem(NamedTuple):
    """`field` is relative to the value that was checked, and grows as the problem travels up."""

    reason: str
    field: str
    value: Any = NO_VALUE
    detail: str = ""

    @property
    def message(self) -> str:
        shown = "" if self.value is NO_VALUE else quote(self.value)
        return ": ".join(part for part in (_HEADINGS[self.reason], shown, self.detail[:_LONGEST_DETAIL]) if part)

    def under(self, path: str) -> "Problem":
        separator = "." if path and self.field and self.field[0] != "[" else ""
        return Problem(self.reason, shortened(path + separator + self.field), self.value, self.detail)


Problems = Iterable[Problem]
# Field names and list indexes, from the top of an object.
Path = tuple[str | int, ...]


def dotted(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{shortened(step)}" for step in path)
    return shortened("".join(steps).removeprefix("."))


def shortened(path: str) -> str:
    return path if len(path) <= _LONGEST_PATH else path[:_LONGEST_PATH] + "…"


def quote(value: Any) -> str:
    if type(value) in (str, list):
        value = value[:_LONGEST_QUOTE]
    text = _as_json(value)
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"


def under(path: str, problems: Problems) -> list[Problem]:
    found = []
    for problem in problems:
        found.append(problem.under(path))
        if len(found) == MOST_PROBLEMS:
            break
    return found


def invalid(field: str, value: Any, detail: str) -> Problem:
    return Problem("FieldValueInvalid", field, value, detail)


def wrong_type(field: str, value: Any, detail: str) -> Problem:
    return Problem("FieldValueTypeInvalid", field, value, detail)


def missing(field: str, detail: str = "") -> Problem:
    return Problem("FieldValueRequired", field, detail=detail)


def forbidden(field: str, detail: str) -> Problem:
    return Problem("FieldValueForbidden", field, detail=detail)


def duplicate(field: str, value: Any) -> Problem:
    return Problem("FieldValueDuplicate", field, value)


def not_found(field: str, value: Any) -> Problem:
    return Problem("FieldValueNotFound", field, value)


def unsupported(field: str, value: Any, supported: Iterable[Any]) -> Problem:
    shown = [quote(each) for each in islice(supported, _MOST_SUPPORTED_SHOWN + 1)]
    if len(shown) > _MOST_SUPPORTED_SHOWN:
        shown[-1] = "…"
    return Problem("FieldValueNotSupported", field, value, f"supported values: {', '.join(shown)}")


def too_long(field: str, limit: int) -> Problem:
    return Problem("FieldValueTooLong", field, detail=f"may not be more than {limit} bytes")


def too_many(field: str, count: int, limit: int) -> Problem:
    return Problem("FieldValueTooMany", field, count, f"must have at most {limit} items")
