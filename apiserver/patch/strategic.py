"""Strategic merge patch: a merge patch in which the schema says how each list merges, plus `$` directives."""

from collections.abc import Callable, Iterable
from typing import Any

from apiserver.catalog.schema import ANY, Field, Schema
from apiserver.codec.json import deep_copy
from apiserver.meta import Object
from apiserver.meta.problems import quote
from apiserver.patch import PatchError, TooCostlyError
from apiserver.patch.merge import without_nulls

DIRECTIVE = "$patch"
RETAIN_KEYS = "$retainKeys"
ORDER = "$setElementOrder/"
DELETE_FROM = "$deleteFromPrimitiveList/"
# Each time that a patch repeats a merge key, the lists in that item are merged again. This bounds their items in all.
MOST_MERGED_AGAIN = 50_000

# Gives what tells an item of a list from the others: the value of its merge key, or the item itself.
Identify = Callable[[Any], Any]


def strategic_patch(target: Object, patch: Object, schema: Schema) -> Object:
    """May change `target`, and leaves `patch` as it is. Raises PatchError."""
    return _Merger().merge_object(target, deep_copy(patch), schema)


class _Merger:
    """Applies one patch. It changes both the target and the patch."""

    def __init__(self) -> None:
        self._is_repeating = False
        self._merged_again = 0

    def merge_object(self, target: Object, patch: Object, schema: Schema) -> Object:
        if DIRECTIVE in patch:
            return _replacement(patch)
        if RETAIN_KEYS in patch:
            target = _retained(target, patch)
        orders = _take_directives(patch, ORDER)
        deletions = _take_directives(patch, DELETE_FROM)
        for name, order in orders.items():
            self._merge_in_order(target, patch, _field(schema, name), order)
        for name, value in patch.items():
            merged = self._merge_value(target.get(name), value, schema, name)
            if merged is None:
                target.pop(name, None)
            else:
                target[name] = merged
        for name, unwanted in deletions.items():
            if type(target.get(name)) is list:
                self._count(target[name])
                gone = set(map(_scalar, unwanted))
                target[name] = [item for item in target[name] if _scalar(item) not in gone]
        return target

    def _merge_value(self, current: Any, value: Any, schema: Schema, name: str) -> Any:
        if type(current) is not type(value) or type(value) not in (dict, list):
            return _without_directives(without_nulls(value))
        field = _field(schema, name)
        if type(value) is list:
            return self._merge_list(current, value, field)[0]
        return value if field.patch_strategy == "replace" else self.merge_object(current, value, field.schema)

    def _merge_in_order(self, target: Object, patch: Object, field: Field, order: list[Any]) -> None:
        """Merges a list that has a `$setElementOrder`, and takes it out of the patch."""
        name = field.name
        if name not in target and name not in patch:
            return
        identify = _identifier(field.merge_key)
        current = _list(target.get(name, []), name)
        _check_order(_list(patch.get(name, []), name), order, identify, name)
        if name not in patch:
            self._count(current)
            merged = stored_order = current
        elif name not in target:
            merged = _without_directives(patch.pop(name))
            stored_order = []
        else:
            merged, stored_order = self._merge_list(current, patch.pop(name), field)
        target[name] = _arrange(merged, _ranks(order, identify), _ranks(stored_order, identify), identify)

    def _merge_list(self, current: list[Any], patch: list[Any], field: Field) -> tuple[list[Any], list[Any]]:
        """The merged list, and the order that a `$setElementOrder` takes for the stored one.

        Upstream merges in place, so in that order new items fill the room that deleted ones left at the end.
        """
        if "merge" not in field.patch_strategy:
            return patch, current
        self._count(current)
        identify = _identifier(field.merge_key)
        if not field.merge_key:
            merged = list(_ranks([*current, *patch], identify))
            return _arrange(merged, _ranks(patch, identify), _ranks(current, identify), identify), current
        items = [item for item in patch if not _has_directive(item)]
        directives = [item for item in patch if _has_directive(item)]
        deleted = {identify(item) for item in directives if _directive(item) == "delete"}
        if any(item[DIRECTIVE] == "replace" for item in directives):
            return _arrange(items, {}, _ranks(items, identify), identify), current
        merged = [item for item in current if identify(item) not in deleted]
        stored = _ranks(merged, identify)
        self._merge_items(merged, items, stored, field)
        return _arrange(merged, _ranks(items, identify), stored, identify), merged[: len(current)]

    def _merge_items(self, merged: list[Any], items: list[Any], stored: dict[Any, int], field: Field) -> None:
        """Merges each item into the first that has its key, or else appends it."""
        identify = _identifier(field.merge_key)
        places = dict(stored)
        seen = set()
        was_repeating = self._is_repeating
        for item in items:
            key = identify(item)
            self._is_repeating = was_repeating or key in seen
            seen.add(key)
            if key in places:
                merged[places[key]] = self.merge_object(merged[places[key]], item, field.schema.items or ANY)
            else:
                places[key] = len(merged)
                merged.append(item)
        self._is_repeating = was_repeating

    def _count(self, items: list[Any]) -> None:
        if self._is_repeating:
            self._merged_again += len(items)
            if self._merged_again > MOST_MERGED_AGAIN:
                raise TooCostlyError(f"its repeated merge keys go over more than {MOST_MERGED_AGAIN} items of lists")


def _field(schema: Schema, name: str) -> Field:
    return schema.fields.get(name) or Field(name, schema.items or ANY)


def _list(value: Any, name: str) -> list[Any]:
    if type(value) is not list:
        raise PatchError(f"invalid patch format of {name}: it must be a list")
    return value


def _take_directives(patch: Object, prefix: str) -> dict[str, list[Any]]:
    """Takes out of the patch the directives of one sort, and gives them by the list that they are about."""
    keys = [key for key in patch if key.startswith(prefix)]
    return {key.removeprefix(prefix): _list(patch.pop(key), key) for key in keys}


def _has_directive(value: Any) -> bool:
    return type(value) is dict and DIRECTIVE in value


def _directive(patch: Object) -> Any:
    if patch[DIRECTIVE] not in ("replace", "delete"):
        raise PatchError(f"unknown patch type: {quote(patch[DIRECTIVE])}")
    return patch[DIRECTIVE]


def _replacement(patch: Object) -> Object:
    if _directive(patch) == "delete":
        return {}
    del patch[DIRECTIVE]
    return patch


def _retained(target: Object, patch: Object) -> Object:
    names = set(map(_scalar, _list(patch.pop(RETAIN_KEYS), RETAIN_KEYS)))
    for name, value in patch.items():
        if value is not None and name not in names and not name.startswith((ORDER, DELETE_FROM)):
            raise PatchError(f"invalid patch format of retainKeys: it lacks {quote(name)}")
    return {name: value for name, value in target.items() if name in names}


def _without_directives(value: Any) -> Any:
    """In a part of the patch that has nothing to merge into, whatever bears a `$patch` is left out."""
    if type(value) is list:
        return [_without_directives(item) for item in value if not _has_directive(item)]
    if type(value) is not dict:
        return value
    if DIRECTIVE in value:
        return None
    return {name: _without_directives(item) for name, item in value.items() if not _has_directive(item)}


def _scalar(value: Any) -> Any:
    if type(value) in (dict, list):
        raise PatchError(f"{quote(value)} cannot identify an item of a list")
    return value


def _identifier(merge_key: str) -> Identify:
    def identify(item: Any) -> Any:
        if type(item) is not dict or merge_key not in item:
            raise PatchError(f"{quote(item)} does not contain declared merge key: {merge_key}")
        return _scalar(item[merge_key])

    return identify if merge_key else _scalar


def _check_order(patch: list[Any], order: list[Any], identify: Identify, name: str) -> None:
    """The patch's items must come in the order's own sequence, in which a key may stand more than once."""
    if not order:
        return
    remaining = map(identify, order)
    for item in patch:
        # `in` uses up the iterator as far as the match.
        if not _has_directive(item) and identify(item) not in remaining:
            raise PatchError(f"the order in patch list {name} doesn't match its {ORDER[:-1]} list")


def _ranks(items: Iterable[Any], identify: Identify) -> dict[Any, int]:
    """Where each key first stands."""
    ranks: dict[Any, int] = {}
    for index, item in enumerate(items):
        ranks.setdefault(identify(item), index)
    return ranks


def _arrange(items: list[Any], wanted: dict[Any, int], stored: dict[Any, int], identify: Identify) -> list[Any]:
    """Items that are `wanted` take that order, and each other item stays ahead of those that it preceded.

    Items that share a key come together, where the first of them stood.
    """
    keyed = [(identify(item), item) for item in items]
    named = sorted((pair for pair in keyed if pair[0] in wanted), key=lambda pair: wanted[pair[0]])
    others = sorted((pair for pair in keyed if pair[0] not in wanted), key=lambda pair: stored.get(pair[0], -1))
    arranged = []
    taken = 0
    for key, item in named:
        while taken < len(others) and stored.get(others[taken][0], -1) < stored.get(key, -1):
            arranged.append(others[taken][1])
            taken += 1
        arranged.append(item)
    return arranged + [item for _, item in others[taken:]]
