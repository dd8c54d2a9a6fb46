"""Which fields differ between two versions of an object."""

from typing import Any

from apiserver.codec.json import is_same
from apiserver.patch.fieldsets import LEAF, SELF, FieldSet
from apiserver.patch.layout import NO_KEYS, Layout

_ABSENT: Any = object()
# Skipping equal parts with `==` is fast, but reads a changed part again at each level. It is tried only so deep.
_DEEPEST_SHORTCUT = 12


class _Repeated(list[Any]):
    """Items of one list that share their keys. Old objects have such, and together they are one value."""


def compare(layout: Layout, old: Any, new: Any, depth: int = 0) -> tuple[FieldSet, FieldSet]:
    """The fields that were added or changed, and those that were removed. Either value may be None.

    Raises ShapeError for a list that has changed, and has an item without keys.
    """
    if not old:
        return _parts(layout, new), {}
    changed: FieldSet = {}
    removed: FieldSet = {}
    is_list = layout.container is list
    before = _by_step(layout, old) if is_list else old
    after = _by_step(layout, new) if is_list else new or {}
    # Python's `==` takes `true` for 1. A built-in type never has both in one place.
    is_typed = layout.is_built_in
    may_skip = depth < _DEEPEST_SHORTCUT
    added = 0
    for name, value in after.items():
        previous = before.get(name, _ABSENT)
        if previous is value or (may_skip and previous == value and (is_typed or _is_same(previous, value))):
            continue
        step, child = (name, layout.item) if is_list else layout.children[name]
        if previous is _ABSENT:
            added += 1
            changed[step] = everything(child, value) if child.container else LEAF
        elif child.container and _both_divide(child, previous, value):
            changed_below, removed_below = compare(child, previous, value, depth + 1)
            if changed_below:
                changed[step] = changed_below
            if removed_below:
                removed[step] = removed_below
        elif may_skip or previous != value or not _is_same(previous, value):
            changed[step] = everything(child, value)
            if parts := _parts(child, previous):
                removed[step] = parts
    if len(after) - added < len(before):
        for name in before.keys() - after.keys():
            step, child = (name, layout.item) if is_list else layout.children[name]
            removed[step] = everything(child, before[name])
    return changed, removed


def everything(layout: Layout, value: Any) -> FieldSet:
    """The node for a value and all that is in it."""
    if type(value) is not layout.container or not value:
        return LEAF
    node: FieldSet = {SELF: LEAF}
    if type(value) is list:
        child = layout.item
        for item in value:
            step = layout.step_to(item)
            node[step] = LEAF if step in node else everything(child, item)
        if NO_KEYS in node:
            raise layout.keys_omitted()
    elif layout.has_nested_fields:
        children = layout.children
        for name, item in value.items():
            step, child = children[name]
            node[step] = everything(child, item) if child.container else LEAF
    else:
        for name in value:
            node["f:" + name] = LEAF
    return node


def _parts(layout: Layout, value: Any) -> FieldSet:
    """As `everything`, without the value itself."""
    node = everything(layout, value)
    if node:
        del node[SELF]
    return node


def _is_same(old: Any, new: Any) -> bool:
    """For two values that Python calls equal: False if one has a boolean where the other has a number."""
    return type(old) is str or is_same(old, new) or _booleans_match(old, new)


def _booleans_match(old: Any, new: Any) -> bool:
    if isinstance(old, dict):
        return all(_booleans_match(item, new[name]) for name, item in old.items())
    if isinstance(old, list):
        return all(map(_booleans_match, old, new))
    return isinstance(old, bool) == isinstance(new, bool)


def _both_divide(layout: Layout, old: Any, new: Any) -> bool:
    """Null counts as an object or a list with no parts. If neither value has any, each is one field."""
    old_divides = old is None or type(old) is layout.container
    new_divides = new is None or type(new) is layout.container
    return old_divides and new_divides and bool(old or new)


def _by_step(layout: Layout, items: list[Any] | None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for item in items or ():
        step = layout.step_to(item)
        if step not in found:
            found[step] = item
        elif type(found[step]) is _Repeated:
            found[step].append(item)
        else:
            found[step] = _Repeated([found[step], item])
    if NO_KEYS in found:
        raise layout.keys_omitted()
    return found
