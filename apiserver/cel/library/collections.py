"""Lists, maps, sets and optional values."""

from functools import partial, reduce
from itertools import pairwise
from typing import Any

from apiserver.cel import EvaluationError
from apiserver.cel.budget import spend
from apiserver.cel.library.operators import ORDERED
from apiserver.cel.library.table import Function, define, dispatcher
from apiserver.cel.values import ABSENT, NONE, NUMBERS, Duration, Optional, Timestamp, UInt, equal, holds


def _has_key(key: Any, entries: dict[Any, Any]) -> bool:
    """Unlike Python's `in`, it tells `true` from `1`."""
    if key not in entries:
        return False
    return key not in (0, 1) or holds(list(entries), key)


def _look_up(holder: Any, key: Any) -> Any:
    if type(holder) is dict:
        return holder[key] if _has_key(key, holder) else ABSENT
    if type(holder) is not list or type(key) not in NUMBERS or key != int(key):
        raise EvaluationError("no such overload: only a list or a map can be indexed, and a list by a whole number")
    return holder[int(key)] if 0 <= key < len(holder) else ABSENT


def _index(holder: Any, key: Any) -> Any:
    item = _look_up(holder, key)
    if item is ABSENT:
        why = "no such key" if type(holder) is dict else "index out of bounds"
        raise EvaluationError(f"{why}: {key}")
    return item


def _index_optionally(holder: Any, key: Any) -> Optional:
    holder = holder.value if type(holder) is Optional else holder
    return NONE if holder is ABSENT else Optional(_look_up(holder, key))


def _insert(collected: dict[Any, Any], entries: dict[Any, Any]) -> dict[Any, Any]:
    spend(len(entries))
    if not collected.keys().isdisjoint(entries):
        raise EvaluationError("insert failed: a key already exists")
    collected.update(entries)
    return collected


def _value(optional: Optional) -> Any:
    if optional.value is ABSENT:
        raise EvaluationError("optional.none() dereference")
    return optional.value


def _unless_zero(value: Any) -> Optional:
    amount = value.nanos if type(value) in (Duration, Timestamp) else value
    return Optional(value) if amount else NONE


def _scanning(function: Function) -> Function:
    def call(items: list[Any], *more: Any) -> Any:
        spend(len(items))
        return function(items, *more)

    return call


def _sum(zero: Any, items: list[Any]) -> Any:
    if not items:
        return zero
    if type(items[0]) not in (*NUMBERS, Duration):
        raise EvaluationError("no such overload: only numbers and durations have a sum")
    add = dispatcher("_+_")
    return reduce(lambda left, right: add((type(left), type(right)))(left, right), items)


def _extreme(choose: Function, items: list[Any]) -> Any:
    if not items:
        raise EvaluationError(f"{choose.__name__} called on empty list")
    return choose(items)


def _positions(items: list[Any], wanted: Any) -> list[int]:
    return [index for index, item in enumerate(items) if equal(item, wanted)] or [-1]


def _includes(items: list[Any], wanted: list[Any]) -> bool:
    return all(holds(items, item) for item in wanted)


def _unwrap(items: list[Optional]) -> list[Any]:
    return [item.value for item in items if item.value is not ABSENT]


_SIZED = "string|bytes|list<A>|map<A,B>"
define(f"size({_SIZED}): int", len)
define(f"{_SIZED} .size(): int", len)
define("_[_](list<A>, int): A", _index)
define("_[_](map<A,B>, A): B", _index)
define("_[_](optional<list<A>>, int): optional<A>", _index_optionally)
define("_[_](optional<map<A,B>>, A): optional<B>", _index_optionally)
define("_[?_](list<A>|optional<list<A>>, int): optional<A>", _index_optionally)
define("_[?_](map<A,B>|optional<map<A,B>>, A): optional<B>", _index_optionally)
define("_[_](list<A>, uint|double): A", _index, is_dynamic=True)
define("_[?_](list<A>, uint|double): optional<A>", _index_optionally, is_dynamic=True)
define("@in(A, list<A>): bool", lambda item, items: holds(items, item))
define("@in(A, map<A,B>): bool", _has_key)
define("cel.@mapInsert(map<A,B>, A, B): map<A,B>", lambda collected, key, value: _insert(collected, {key: value}))
define("cel.@mapInsert(map<A,B>, map<A,B>): map<A,B>", _insert)

define("optional.of(A): optional<A>", Optional)
define("optional.ofNonZeroValue(A): optional<A>", _unless_zero)
define("optional.none(): optional<A>", lambda: NONE)
define("optional<A> .hasValue(): bool", lambda optional: optional.value is not ABSENT)
define("optional<A> .value(): A", _value)
define("optional<A> .or(optional<A>): optional<A>", None)
define("optional<A> .orValue(A): A", None)
define("list<A> .first(): optional<A>", lambda items: Optional(*items[:1]))
define("list<A> .last(): optional<A>", lambda items: Optional(*items[-1:]))
define("optional.unwrap(list<optional<A>>): list<A>", _scanning(_unwrap))
define("list<optional<A>> .unwrapOpt(): list<A>", _scanning(_unwrap))

define("list<T> .isSorted(): bool", _scanning(lambda items: not any(a > b for a, b in pairwise(items))), each=ORDERED)
define("list<T> .min(): T", _scanning(partial(_extreme, min)), each=ORDERED)
define("list<T> .max(): T", _scanning(partial(_extreme, max)), each=ORDERED)
for name, zero in {"int": 0, "uint": UInt(0), "double": 0.0, "duration": Duration(0)}.items():
    define(f"list<{name}> .sum(): {name}", _scanning(partial(_sum, zero)))
define("list<A> .indexOf(A): int", _scanning(lambda items, wanted: _positions(items, wanted)[0]))
define("list<A> .lastIndexOf(A): int", _scanning(lambda items, wanted: _positions(items, wanted)[-1]))

define("sets.contains(list<A>, list<A>): bool", _includes)
define("sets.equivalent(list<A>, list<A>): bool", lambda left, right: _includes(left, right) and _includes(right, left))
define("sets.intersects(list<A>, list<A>): bool", lambda left, right: any(holds(left, item) for item in right))
