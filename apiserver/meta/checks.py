"""The vocabulary in which kinds state their validation.

A check takes a value and returns its problems, with paths relative to that value. Checks nest as the
object does, and a valid object costs no path strings:

    PORT = fields(name=port_name, containerPort=required(port_number), protocol=one_of("TCP", "UDP"))

What relates several fields is a plain generator function, passed to `fields` without a name.
These functions return data, which `meta.rules` compiles into one function for each `fields`. Make each check once, at
the top of a module: one that is made inside a function is compiled on every call.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from apiserver.meta import rules
from apiserver.meta.problems import (
    Path,
    Problems,
    duplicate,
    forbidden,
    invalid,
    missing,
    too_long,
    too_many,
    unsupported,
)

Check = rules.Check
UpdateCheck = Callable[[Any, Any], Problems]


def at(value: Any, *path: str) -> Any:
    """The value at a path of field names, or None where a step is absent."""
    for name in path:
        if not value:
            return None
        value = value.get(name)
    return value


def all_of(*checks: Check) -> Check:
    return checks[0] if len(checks) == 1 else rules.AllOf(checks)


def required(*checks: Check, detail: str = "") -> Check:
    """The field must be set, and not to an empty string or list."""
    return rules.Required(checks, missing("", detail))


def even_if_absent(zero: Any, *checks: Check) -> Check:
    """An absent field is checked as `zero`, the value that Go would see."""
    return rules.EvenIfAbsent(checks, zero)


def unless_empty(*checks: Check) -> Check:
    return rules.UnlessEmpty(checks)


def fields(*whole: Check, **by_name: Check) -> Check:
    """Checks an object: each named field that is set, then the object as a whole."""
    return rules.Fields(whole, by_name)


def if_has(*names: str) -> Callable[[Check], Check]:
    """Decorates a check of an object, which is then run only if the object has one of these fields."""
    return partial(rules.IfHas, names)


def if_mentions(name: str) -> Callable[[Check], Check]:
    """As `if_has`, for a field at any depth. The check may also run when there is no such field."""
    return partial(rules.IfMentions, name)


def each(*checks: Check, indexed: bool = True) -> Check:
    """Checks a list's items. Upstream reports some lists' problems without the index."""
    return rules.Items(checks, indexed=indexed)


def entries(*, key: Check | None = None, value: Check | None = None, keyed: bool = True) -> Check:
    """Checks a map's keys and values. Upstream reports some maps' problems without the key."""
    return rules.Entries(key, value, keyed=keyed)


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
    return rules.Demand("{predicate}({value})", lambda value: invalid("", value, detail), predicate=predicate)


def matches(pattern: str, detail: str, *, longest: int | None = None) -> Check:
    return rules.Pattern(pattern, detail, longest)


def one_of(*values: Any) -> Check:
    return rules.Demand("{value} in {values}", lambda value: unsupported("", value, sorted(values)), values=values)


def between(low: int, high: int) -> Check:
    detail = f"must be between {low} and {high}, inclusive"
    return rules.Demand("{low} <= {value} <= {high}", lambda number: invalid("", number, detail), low=low, high=high)


def at_least(low: int) -> Check:
    detail = f"must be greater than or equal to {low}"
    return rules.Demand("{value} >= {low}", lambda number: invalid("", number, detail), low=low)


def max_bytes(limit: int) -> Check:
    return rules.Demand("len({value}.encode()) <= {limit}", lambda _: too_long("", limit), limit=limit)


def max_items(limit: int) -> Check:
    return rules.Demand("len({value}) <= {limit}", lambda items: too_many("", len(items), limit), limit=limit)


def never(detail: str) -> Check:
    return lambda _: [forbidden("", detail)]


def immutable(*paths: str) -> UpdateCheck:
    """The fields at these dotted paths keep their values through an update."""
    steps = [(path, path.split(".")) for path in paths]

    def check(new: Any, old: Any) -> Problems:
        found = []
        for path, names in steps:
            value, before = new, old
            for name in names:
                value = value.get(name) if value else None
                before = before.get(name) if before else None
            if value != before:
                found.append(invalid(path, value, "field is immutable"))
        return found

    return check


non_negative = at_least(0)
positive = rules.Demand("{value} > 0", lambda number: invalid("", number, "must be greater than zero"))


def is_absent(value: Any, path: Path) -> bool:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return True
    return value is None
