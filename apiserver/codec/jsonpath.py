"""The JSONPath of printer columns: fields, indexes, slices, wildcards, `..`, unions and simple filters."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

LONGEST_PATH = 1000
# Steps such as `..` multiply, so a search ends after it has looked at this many values.
MOST_VISITS = 20_000
_STEP = re.compile(
    r"""\.\.(?P<deep>)(?P<deep_name>\w[-\w]*)?
      | \.(?P<name>(?:\\.|[^\s.,\[\]$@{}\\])*)
      | \[\?\((?P<filter>(?:"[^"]*"|'[^']*'|[^)"'])*)\)\]
      | \[(?P<brackets>[^\]]*)\]
      | [\s$@]""",
    re.VERBOSE,
)
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_NOTHING: Any = object()


class _TooManyVisitsError(Exception):
    pass


class _Search:
    """Counts the values that one search looks at, in its filters too."""

    def __init__(self) -> None:
        self._visits = 0

    def visit(self) -> None:
        self._visits += 1
        if self._visits > MOST_VISITS:
            raise _TooManyVisitsError


# Gives what lies one step on from a value.
_Step = Callable[[Any, _Search], Iterable[Any]]
_Operand = Callable[[Any, _Search], Any]


class Path:
    def __init__(self, text: str) -> None:
        """Raises ValueError."""
        if len(text) > LONGEST_PATH:
            raise ValueError(f"a path may be at most {LONGEST_PATH} characters long")
        self._walk = _parse(text)

    def find(self, value: Any) -> list[Any]:
        found: list[Any] = []
        with suppress(_TooManyVisitsError):
            found.extend(self._walk(value, _Search()))
        return found

    def first(self, value: Any, absent: Any = None) -> Any:
        try:
            return next(iter(self._walk(value, _Search())), absent)
        except _TooManyVisitsError:
            return absent


def _parse(text: str) -> _Step:
    steps: list[_Step] = []
    position = 0
    while position < len(text):
        found = _STEP.match(text, position)
        if not found:
            raise ValueError(f"cannot read the path from position {position}")
        steps += _steps(found)
        position = found.end()

    def walk(root: Any, search: _Search) -> Iterator[Any]:
        # What is left to try after no step, after one step, and so on.
        trail: list[Iterator[Any]] = [iter([root])]
        while trail:
            search.visit()
            value = next(trail[-1], _NOTHING)
            if value is _NOTHING:
                trail.pop()
            elif len(trail) > len(steps):
                yield value
            else:
                step = steps[len(trail) - 1]
                trail.append(iter(step(value, search)))

    return walk


def _steps(found: re.Match[str]) -> list[_Step]:
    if found["deep_name"]:
        return [_descendants, _field(found["deep_name"])]
    if found["deep"] is not None:
        return [_descendants]
    if found["name"] == "*":
        return [_children]
    if found["name"]:
        return [_field(found["name"].replace("\\", ""))]
    if found["filter"] is not None:
        return [_filter(found["filter"])]
    if found["brackets"] is not None:
        return [_union([_choice(text.strip()) for text in found["brackets"].split(",")])]
    return []


def _field(name: str) -> _Step:
    return lambda value, _: [value[name]] if type(value) is dict and name in value else ()


def _children(value: Any, search: _Search) -> Iterable[Any]:
    if type(value) is dict:
        return value.values()
    return value if type(value) is list else ()


def _descendants(root: Any, search: _Search) -> Iterator[Any]:
    trail: list[Iterator[Any]] = [iter([root])]
    while trail:
        search.visit()
        value = next(trail[-1], _NOTHING)
        if value is _NOTHING:
            trail.pop()
        elif type(value) in (dict, list):
            yield value
            trail.append(iter(_children(value, search)))


def _union(choices: list[_Step]) -> _Step:
    def each_choice(value: Any, search: _Search) -> Iterator[Any]:
        for choice in choices:
            search.visit()
            yield from choice(value, search)

    return each_choice


def _is_quoted(text: str, marks: str) -> bool:
    return len(text) > 1 and text[0] == text[-1] and text[0] in marks


def _choice(text: str) -> _Step:
    if _is_quoted(text, "'"):
        return _parse("." + text[1:-1])
    span = _span(text)

    def items_in_span(value: Any, search: _Search) -> Iterable[Any]:
        if type(value) is not list:
            return ()
        return (value[index] for index in range(len(value))[span])

    return items_in_span


def _span(text: str) -> slice:
    if text == "*":
        return slice(None)
    bounds = [int(bound) if bound else None for bound in text.split(":")]
    if len(bounds) > 3 or 0 in bounds[2:]:
        raise ValueError(f"{text} is not a slice")
    if len(bounds) > 1:
        return slice(*bounds)
    index = bounds[0] or 0
    return slice(index, None if index == -1 else index + 1)


def _operand(text: str) -> _Operand:
    if text[:1] in ("@", "$", "."):
        walk = _parse(text)
        return lambda item, search: next(iter(walk(item, search)), _NOTHING)
    constant = _constant(text)
    return lambda item, search: constant


def _constant(text: str) -> Any:
    if _is_quoted(text, "'\""):
        return text[1:-1]
    if text in ("true", "false"):
        return text == "true"
    return float(text)


def _condition(text: str) -> _Operand:
    parts = re.split("(==|!=|<=|>=|<|>)", text, maxsplit=1)
    left = _operand(parts[0].strip())
    if len(parts) == 1:
        return lambda item, search: left(item, search) is not _NOTHING
    compare = _COMPARISONS[parts[1]]
    right = _operand(parts[2].strip())

    def holds(item: Any, search: _Search) -> bool:
        one = left(item, search)
        other = right(item, search)
        types = {type(one), type(other)}
        are_comparable = types in ({str}, {bool}) or types <= {int, float}
        return are_comparable and compare(one, other)

    return holds


def _filter(text: str) -> _Step:
    holds = _condition(text)

    def items_that_pass(value: Any, search: _Search) -> Iterator[Any]:
        if type(value) is not list:
            return
        for item in value:
            search.visit()
            if holds(item, search):
                yield item

    return items_that_pass
