"""Server-side apply's first two steps: what a configuration claims, and merging it in. `pruning` has the third."""

from collections import deque
from typing import Any

from apiserver.catalog.schema import Form
from apiserver.patch import ShapeError
from apiserver.patch.fieldsets import SELF, FieldSet, spelled
from apiserver.patch.layout import NO_KEYS, Layout


def claims(layout: Layout, config: Any, *, strict: bool = True) -> FieldSet:
    """The fields that a configuration sets. Raises ShapeError, unless it is a stored object and so not `strict`."""
    fields: FieldSet = {}
    if layout.container is list:
        for item in config:
            step = layout.step_to(item)
            if strict:
                _check_item(layout, item, step, fields)
            # Items that share their keys are one value together.
            is_whole = step in fields or type(item) is not layout.item.container
            if strict and is_whole:
                _check_within(step, layout.item, item)
            fields[step] = {} if is_whole else _as_member(_claims_below(step, layout.item, item, strict))
        return fields
    for name, value in config.items():
        step, child = layout.children[name]
        if type(value) is not child.container or value == {}:
            fields[step] = {}
            if strict and type(value) in (dict, list):
                _check_within(step, child, value)
            continue
        below = _claims_below(step, child, value, strict)
        if name not in layout.schema.fields:
            fields[step] = _as_member(below)
        elif below:
            # A struct or a list that the schema names is not owned itself. Only its parts are.
            fields[step] = below
    return fields


def _claims_below(step: str, layout: Layout, value: Any, strict: bool) -> FieldSet:
    try:
        return claims(layout, value, strict=strict)
    except ShapeError as error:
        raise error.under(spelled(step)) from None


def _check_within(step: str, layout: Layout, value: Any) -> None:
    """A value that is owned whole may still hold lists whose items must be told apart."""
    try:
        if type(value) is layout.container:
            claims(layout, value)
        elif type(value) is list and layout.schema.form is Form.LIST:
            for index, item in enumerate(value):
                _check_within(f"i:{index}", layout.element, item)
        elif type(value) is dict and layout.schema.form in (Form.STRUCT, Form.MAP):
            for name, item in value.items():
                _check_within(*layout.children[name], item)
    except ShapeError as error:
        raise error.under(spelled(step)) from None


def _as_member(children: FieldSet) -> FieldSet:
    if children:
        children[SELF] = {}
    return children


def _check_item(layout: Layout, item: Any, step: str, earlier: FieldSet) -> None:
    if step in earlier:
        raise ShapeError(f"duplicate entries for key {spelled(step)}")
    if not layout.keys:
        if item is None or type(item) in (dict, list):
            raise ShapeError("an associative list without keys may hold only scalars")
    elif type(item) is not dict:
        raise ShapeError("an associative list with keys may hold only objects")
    elif step == NO_KEYS:
        raise layout.keys_omitted()


def merge(layout: Layout, live: Any, config: Any) -> Any:
    """Changes neither argument. The result shares their parts.

    A null does not clear an object or a list that has parts, since those may belong to others.
    """
    if type(live) is not layout.container or not live:
        return config
    if config is None:
        return live
    if type(config) is not layout.container:
        return config
    if layout.container is list:
        return _merge_items(layout, live, config)
    merged = live | config
    for name, value in config.items():
        if name in live and (child := layout.children[name][1]).container:
            merged[name] = merge(child, live[name], value)
    return merged


def _merge_items(layout: Layout, live: list[Any], config: list[Any]) -> list[Any]:
    """The configuration's items take its order. Each other item stays ahead of the shared one that it preceded."""
    live_steps = [layout.step_to(item) for item in live]
    existing: dict[str, Any] = {}
    for step, item in zip(live_steps, live, strict=True):
        # Items that share their keys are replaced, not merged into.
        existing[step] = None if step in existing else item
    wanted = {layout.step_to(item): item for item in config}
    waiting = deque(wanted)
    shared = deque(step for step in wanted if step in existing)
    merged = []

    def take_wanted() -> None:
        step = waiting.popleft()
        merged.append(merge(layout.item, existing.get(step), wanted[step]))

    for step, item in zip(live_steps, live, strict=True):
        if step not in wanted:
            merged.append(item)
        elif shared and step == shared[0]:
            shared.popleft()
            while waiting[0] != step:
                take_wanted()
            take_wanted()
    while waiting:
        take_wanted()
    return merged
