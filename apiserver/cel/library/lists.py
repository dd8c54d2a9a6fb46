"""CEL's extension for lists, in its version 3. `sortBy` is a macro."""

from typing import Any

from apiserver.cel import EvaluationError
from apiserver.cel.budget import spend
from apiserver.cel.library.operators import ORDERED
from apiserver.cel.library.table import define
from apiserver.cel.values import holds


def _range(count: int) -> list[int]:
    spend(max(count, 0))
    return list(range(count))


def _slice(items: list[Any], start: int, end: int) -> list[Any]:
    if not 0 <= start <= end <= len(items):
        raise EvaluationError(f"cannot slice({start}, {end}), list is length {len(items)}")
    spend(end - start)
    return items[start:end]


def _flatten(items: list[Any], depth: int = 1) -> list[Any]:
    if depth < 0:
        raise EvaluationError("level must be non-negative")
    spend(len(items))
    flat = []
    for item in items:
        flat += _flatten(item, depth - 1) if type(item) is list and depth else [item]
    return flat


def _reverse(items: list[Any]) -> list[Any]:
    spend(len(items))
    return items[::-1]


def _distinct(items: list[Any]) -> list[Any]:
    kept: list[Any] = []
    for item in items:
        if not holds(kept, item):
            kept.append(item)
    return kept


def _sort_by_keys(items: list[Any], keys: list[Any]) -> list[Any]:
    # Upstream charges as if each pair were compared.
    spend(2 * len(keys) ** 2)
    if len(set(map(type, keys))) > 1:
        raise EvaluationError("list elements must have the same type")
    if keys and type(keys[0]) in (list, dict):
        raise EvaluationError("list elements must be comparable")
    return [items[index] for index in sorted(range(len(keys)), key=keys.__getitem__)]


define("lists.range(int): list<int>", _range)
define("list<A> .slice(int, int): list<A>", _slice)
define("list<list<A>> .flatten(): list<A>", _flatten)
define("list<dyn> .flatten(int): list<dyn>", _flatten)
define("list<A> .reverse(): list<A>", _reverse)
define("list<A> .distinct(): list<A>", _distinct)
define("list<T> .sort(): list<T>", lambda items: _sort_by_keys(items, items), each=ORDERED)
define("list<A> .@sortByAssociatedKeys(list<T>): list<A>", _sort_by_keys, each=ORDERED)
