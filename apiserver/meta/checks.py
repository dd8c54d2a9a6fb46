"""The vocabulary in which kinds state their validation.

A check takes a value and returns its problems, with paths relative to that value. Checks nest as the
object does, and a valid object costs no path strings:

    PORT = fields(name=port_name, containerPort=required(port_number), protocol=one_of("TCP", "UDP"))

What relates several fields is a plain generator function, passed to `fields` without a name.
"""

import re
from collections.abc import Callable
from typing import Any

from apiserver.meta import Object
from apiserver.meta.problems import (
    MOST_PROBLEMS,
    Path,
    Problem,
    Problems,
    duplicate,
    forbidden,
    invalid,
    missing,
    too_long,
    too_many,
    under,
    unsupported,
)

Check = Callable[[Any], Problems]
UpdateCheck = Callable[[Any, Any], Problems]


def at(value: Any, *path: str) -> Any:
    """The value at a path of field names, or None where a step is absent."""
    for name in path:
        if not value:
            return None
        value = value.get(name)
    return value


def all_of(*checks: Check) -> Check:
    if len(checks) == 1:
        return checks[0]

    def check_all(value: Any) -> Problems:
        found: list[Problem] = []
        for check in checks:
            found += check(value)
        return found

    return check_all


class _WhenAbsent:
    """A field's check, with what to report if the field is left out."""

    def __init__(self, check: Check, absent: Callable[[], Problems]) -> None:
        self.check = check
        self.absent = absent

    def __call__(self, value: Any) -> Problems:
        return self.check(value)


def required(*checks: Check, detail: str = "") -> Check:
    """The field must be set, and not to an empty string or list."""
    check = all_of(*checks)
    absent = [missing("", detail)]
    return _WhenAbsent(lambda value: check(value) if value or value not in ("", []) else absent, lambda: absent)


def even_if_absent(zero: Any, *checks: Check) -> Check:
    """An absent field is checked as `zero`, the value that Go would see."""
    check = all_of(*checks)
    return _WhenAbsent(check, lambda: check(zero))


def unless_empty(*checks: Check) -> Check:
    check = all_of(*checks)
    return lambda value: check(value) if value else ()


def fields(*whole: Check, **by_name: Check) -> Check:
    """Checks an object: each named field that is set, then the object as a whole."""
    demanded = [(name, check.absent) for name, check in by_name.items() if isinstance(check, _WhenAbsent)]
    present = {name: c.check if isinstance(c, _WhenAbsent) else c for name, c in by_name.items()}

    def check_object(value: Object) -> Problems:
        found: list[Problem] = []
        for name, absent in demanded:
            if value.get(name) is None:
                found += under(name, absent())
        for name, item in value.items():
            if name in present and item is not None:
                for problem in present[name](item):
                    found.append(problem.under(name))
                    if len(found) >= MOST_PROBLEMS:
                        return found
        for check in whole:
            found += check(value)
        return found

    return check_object


def each(*checks: Check, indexed: bool = True) -> Check:
    """Checks a list's items. Upstream reports some lists' problems without the index."""
    check = all_of(*checks)

    def check_items(items: list[Any]) -> Problems:
        found: list[Problem] = []
        for index, item in enumerate(items):
            for problem in check(item):
                found.append(problem.under(f"[{index}]") if indexed else problem)
                if len(found) == MOST_PROBLEMS:
                    return found
        return found

    return check_items


def entries(*, key: Check | None = None, value: Check | None = None, keyed: bool = True) -> Check:
    """Checks a map's keys and values. Upstream reports some maps' problems without the key."""

    def check_map(mapping: Object) -> Problems:
        found = []
        for name, item in mapping.items():
            for problem in (*(key(name) if key else ()), *(value(item) if value else ())):
                found.append(problem.under(f"[{name}]") if keyed else problem)
                if len(found) == MOST_PROBLEMS:
                    return found
        return found

    return check_map


def unique(name: str = "") -> Check:
    """No two items of a list are equal, or, given a name, have that field set to the same value."""

    def check_list(items: list[Any]) -> Problems:
        seen = set()
        for index, item in enumerate(items):
            identity = item.get(name) if name else item
            if identity in seen and (identity or not name):
                yield duplicate(name, identity).under(f"[{index}]")
            seen.add(identity)

    return check_list


def holds(predicate: Callable[[Any], object], detail: str) -> Check:
    return lambda value: () if predicate(value) else [invalid("", value, detail)]


def matches(pattern: str, detail: str, *, longest: int | None = None) -> Check:
    match = re.compile(pattern, re.ASCII).fullmatch

    def check_text(text: str) -> Problems:
        if longest is not None and len(text) > longest:
            return [invalid("", text, f"must be no more than {longest} characters")]
        return () if match(text) else [invalid("", text, detail)]

    return check_text


def one_of(*values: Any) -> Check:
    return lambda value: () if value in values else [unsupported("", value, sorted(values))]


def between(low: int, high: int) -> Check:
    detail = f"must be between {low} and {high}, inclusive"
    return lambda number: () if low <= number <= high else [invalid("", number, detail)]


def at_least(low: int) -> Check:
    detail = f"must be greater than or equal to {low}"
    return lambda number: () if number >= low else [invalid("", number, detail)]


def max_bytes(limit: int) -> Check:
    return lambda text: [too_long("", limit)] if len(text.encode()) > limit else ()


def max_items(limit: int) -> Check:
    return lambda items: [too_many("", len(items), limit)] if len(items) > limit else ()


def never(detail: str) -> Check:
    return lambda _: [forbidden("", detail)]


def immutable(*paths: str) -> UpdateCheck:
    """The fields at these dotted paths keep their values through an update."""
    steps = [(path, path.split(".")) for path in paths]

    def check(new: Any, old: Any) -> Problems:
        return [
            invalid(path, at(new, *names), "field is immutable")
            for path, names in steps
            if at(new, *names) != at(old, *names)
        ]

    return check


non_negative = at_least(0)
positive = holds(lambda number: number > 0, "must be greater than zero")


def is_absent(value: Any, path: Path) -> bool:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return True
    return value is None
