"""Which fields differ between two versions of an object."""

from typing import Any

from apiserver.patch.fieldsets import SELF, FieldSet
from apiserver.patch.layout import Layout

_ABSENT: Any = object()


class _Repeated(list[Any]):
    """Items of one list that share their keys. Old objects have such, and together they are one value."""


def compare(layout: Layout, old: Any, new: Any) -> tuple[FieldSet, FieldSet]:
    """The fields that were added or changed, and those that were removed. Either value may be None."""
    changed: FieldSet = {}
    removed: FieldSet = {}
    is_list = layout.container is list
    before, after = (_by_step(layout, old), _by_step(layout, new)) if is_list else (old or {}, new or {})
    known = layout.children
    for name, value in after.items():
        previous = before.get(name, _ABSENT)
        if previous == value and type(previous) is type(value):
            continue
        step, child = (name, layout.item) if is_list else known[name] if name in known else layout.child(name)
        if previous is _ABSENT:
            changed[step] = everything(child, value) if child.container else {}
        elif _both_divide(child, previous, value):
            changed_below, removed_below = compare(child, previous, value)
            if changed_below:
                changed[step] = changed_below
            if removed_below:
                removed[step] = removed_below
        else:
            changed[step] = everything(child, value)
            if below := {key: node for key, node in everything(child, previous).items() if key != SELF}:
                removed[step] = below
    for name in before.keys() - after.keys():
        step, child = (name, layout.item) if is_list else layout.child(name)
        removed[step] = everything(child, before[name])
    return changed, removed


def everything(layout: Layout, value: Any) -> FieldSet:
    """The node for a value and all that is in it."""
    if type(value) is not layout.container or not value:
        return {}
    node: FieldSet = {SELF: {}}
    if layout.container is list:
        child = layout.item
        for item in value:
            step = layout.step_to(item)
            node[step] = {} if step in node else everything(child, item)
    elif layout.schema.fields or layout.element.container:
        known = layout.children
        for name, item in value.items():
            step, child = known[name] if name in known else layout.child(name)
            node[step] = everything(child, item) if child.container else {}
    else:
        for name in value:
            node["f:" + name] = {}
    return node


def _both_divide(layout: Layout, old: Any, new: Any) -> bool:
    container = layout.container
    return (old is None or type(old) is container) and (new is None or type(new) is container) and bool(old or new)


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
    return found
