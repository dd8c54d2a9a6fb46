"""Lists, maps, sets and optional values."""

from functools import reduce
from itertools import pairwise
from typing import Any

from apiserver.cel import EvaluationError
from apiserver.cel.budget import spend
from apiserver.cel.library.operators import ORDERED
from apiserver.cel.library.table import Function, define, dispatcher
from apiserver.cel.values import ABSENT, NONE, NUMBERS, Duration, Optional, Timestamp, equal, holds


def _look_up(holder: Any, key: Any) -> Any:
    if type(holder) is dict:
        return holder.get(key, ABSENT)
    if type(holder) is not list or type(key) not in NUMBERS or key != int(key):
        raise EvaluationError("no such overload: only a list or a map can be indexed, and a list by a whole number")
    return holder[int(key)] if 0 <= key < len(holder) else ABSENT


def _index(holder: Any, key: Any) -> Any:
    if (item := _look_up(holder, key)) is ABSENT:
        raise EvaluationError(f"{'no such key' if type(holder) is dict else 'index out of bounds'}: {key}")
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
    return Optional(value) if (value.nanos if type(value) in (Duration, Timestamp) else value) else NONE


def _scanning(function: Function) -> Function:
    def call(items: list[Any], *more: Any) -> Any:
        spend(len(items))
        return function(items, *more)

    return call


def _sum(items: list[Any]) -> Any:
    add = dispatcher("_+_")
    if items and type(items[0]) not in (*NUMBERS, Duration):
        raise EvaluationError("no such overload: only numbers and durations have a sum")
    return reduce(lambda left, right: add((type(left), type(right)))(left, right), items) if items else 0


def _positions(items: list[Any], wanted: Any) -> list[int]:
    return [index for index, item in enumerate(items) if equal(item, wanted)] or [-1]


def _includes(items: list[Any], wanted: list[Any]) -> bool:
    return all(holds(items, item) for item in wanted)


def _unwrap(items: list[Optional]) -> list[Any]:
    return [item.value for item in items if item.value is not ABSENT]


define("size(string|bytes|list|map)", len)
define("_[_](list|map, dyn)", _index)
define("_[_](optional, dyn)", _index_optionally)
define("_[?_](list|map|optional, dyn)", _index_optionally)
define("@in(dyn, list)", lambda item, items: holds(items, item))
define("@in(dyn, map)", lambda key, entries: key in entries)
define("cel.@mapInsert(map, dyn, dyn)", lambda collected, key, value: _insert(collected, {key: value}))
define("cel.@mapInsert(map, map)", _insert)

define("optional.of(dyn)", Optional)
define("optional.ofNonZeroValue(dyn)", _unless_zero)
define("optional.none()", lambda: NONE)
define("optional .hasValue()", lambda optional: optional.value is not ABSENT)
define("optional .value()", _value)
define("list .first()", lambda items: Optional(*items[:1]))
define("list .last()", lambda items: Optional(*items[-1:]))
define("optional.unwrap(list): list", _scanning(_unwrap))
define("list .unwrapOpt(): list", _scanning(_unwrap))

define("list<T> .isSorted(): bool", _scanning(lambda items: not any(a > b for a, b in pairwise(items))), each=ORDERED)
define("list<T> .min(): T", _scanning(min), each=ORDERED)
define("list<T> .max(): T", _scanning(max), each=ORDERED)
define("list<T> .sum(): T", _scanning(_sum), each=("int", "uint", "double", "duration"))
define("list .indexOf(dyn): int", _scanning(lambda items, wanted: _positions(items, wanted)[0]))
define("list .lastIndexOf(dyn): int", _scanning(lambda items, wanted: _positions(items, wanted)[-1]))

define("sets.contains(list, list): bool", _includes)
define("sets.equivalent(list, list): bool", lambda left, right: _includes(left, right) and _includes(right, left))
define("sets.intersects(list, list): bool", lambda left, right: any(holds(left, item) for item in right))
