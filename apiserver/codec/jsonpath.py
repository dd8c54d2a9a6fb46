"""The JSONPath of printer columns: fields, indexes, slices, wildcards, `..`, unions and simple filters."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

Step = Callable[[Any], Iterable[Any]]

# Steps such as `..` multiply, so the search ends after this many values at any one step.
_MOST_VALUES = 10_000
_MOST_STEPS = 64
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


class Path:
    def __init__(self, text: str) -> None:
        """Raises ValueError."""
        self._steps: list[Step] = []
        position = 0
        while position < len(text):
            if not (found := _STEP.match(text, position)) or len(self._steps) > _MOST_STEPS:
                raise ValueError(f"cannot read the path from position {position}")
            self._steps += _steps(found)
            position = found.end()

    def find(self, value: Any) -> list[Any]:
        found = [value]
        for step in self._steps:
            found = list(islice(chain.from_iterable(map(step, found)), _MOST_VALUES))
        return found

    def first(self, value: Any, absent: Any = None) -> Any:
        return next(iter(self.find(value)), absent)


def _steps(found: re.Match[str]) -> list[Step]:
    if found["deep"] is not None:
        return [_descendants, _field(found["deep_name"])] if found["deep_name"] else [_descendants]
    if found["name"]:
        return [_children if found["name"] == "*" else _field(found["name"].replace("\\", ""))]
    if found["filter"] is not None:
        return [_filter(found["filter"])]
    if found["brackets"] is not None:
        choices = [_choice(text.strip()) for text in found["brackets"].split(",")]
        return [lambda value: chain.from_iterable(choice(value) for choice in choices)]
    return []


def _field(name: str) -> Step:
    return lambda value: [value[name]] if type(value) is dict and name in value else ()


def _children(value: Any) -> Iterable[Any]:
    return value.values() if type(value) is dict else value if type(value) is list else ()


def _descendants(value: Any) -> Iterator[Any]:
    if type(value) in (dict, list):
        yield value
        for child in _children(value):
            yield from _descendants(child)


def _choice(text: str) -> Step:
    if len(text) > 1 and text[0] == text[-1] == "'":
        return Path("." + text[1:-1]).find
    bounds = [int(bound) if bound else None for bound in (":" if text == "*" else text).split(":")]
    if len(bounds) > 3 or 0 in bounds[2:]:
        raise ValueError(f"{text} is not a slice")
    span = slice(*bounds) if len(bounds) > 1 else slice(bounds[0], (bounds[0] or 0) + 1 or None)
    return lambda value: value[span] if type(value) is list else ()


def _operand(text: str) -> Callable[[Any], Any]:
    if text[:1] in ("@", "$", "."):
        path = Path(text)
        return lambda item: path.first(item, _NOTHING)
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    constant = text[1:-1] if is_quoted else text == "true" if text in ("true", "false") else float(text)
    return lambda _: constant


def _filter(text: str) -> Step:
    before, *rest = re.split("(==|!=|<=|>=|<|>)", text, maxsplit=1)
    left = _operand(before.strip())
    compare, right = (_COMPARISONS[rest[0]], _operand(rest[1].strip())) if rest else (None, left)

    def passes(item: Any) -> bool:
        one, other = left(item), right(item)
        if compare is None:
            return one is not _NOTHING
        types = {type(one), type(other)}
        return (types in ({str}, {bool}) or types <= {int, float}) and compare(one, other)

    return lambda value: filter(passes, value) if type(value) is list else ()
