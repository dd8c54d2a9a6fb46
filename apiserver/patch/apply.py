"""Server-side apply's work on values: what a configuration claims, merging it in, and removing what it dropped."""

from collections import deque
from typing import Any

from apiserver.patch import PatchError
from apiserver.patch.fieldsets import SELF, FieldSet, is_member
from apiserver.patch.layout import Layout


def claims(layout: Layout, config: Any) -> FieldSet:
    """The fields that a configuration sets. Raises PatchError for a list whose items cannot be told apart."""
    fields: FieldSet = {}
    if layout.container is list:
        for item in config:
            step = layout.step_to(item)
            if step == "k:{}" or step in fields:
                why = "duplicate entries for key" if step in fields else "an item omits all its key fields:"
                raise PatchError(f"{why} {step[2:]}")
            fields[step] = _claimed(layout.item, item, member=True)
        return fields
    for name, value in config.items():
        step, child = layout.child(name)
        # A struct that the schema names is only the way to its fields, unless it is given empty.
        member = name not in layout.schema.fields or value == {}
        if (node := _claimed(child, value, member=member)) is not None:
            fields[step] = node
    return fields


def _claimed(layout: Layout, value: Any, *, member: bool) -> FieldSet | None:
    if type(value) is not layout.container:
        return {}
    below = claims(layout, value)
    if not member:
        return below or None
    return {SELF: {}, **below} if below else {}


def merge(layout: Layout, live: Any, config: Any) -> Any:
    """Changes neither argument. The result shares their parts."""
    if type(live) is not layout.container or not live:
        return config
    if type(config) is not layout.container:
        return live if config is None else config
    if layout.container is list:
        return _merge_items(layout, live, config)
    return live | {name: merge(layout.child(name)[1], live.get(name), value) for name, value in config.items()}


def _merge_items(layout: Layout, live: list[Any], config: list[Any]) -> list[Any]:
    """The configuration's items take its order. Each other item stays ahead of the shared one that it preceded."""
    live_steps = [layout.step_to(item) for item in live]
    existing = dict(zip(live_steps, live, strict=True))
    wanted = {layout.step_to(item): item for item in config}
    waiting = deque(wanted)
    shared = deque(step for step in wanted if step in existing)
    merged = []

    def take_wanted() -> str:
        step = waiting.popleft()
        merged.append(merge(layout.item, existing.get(step), wanted[step]))
        return step

    for step, item in zip(live_steps, live, strict=True):
        if step not in wanted:
            merged.append(item)
        elif shared and step == shared[0]:
            shared.popleft()
            while take_wanted() != step:
                pass
    while waiting:
        take_wanted()
    return merged


def prune(layout: Layout, value: Any, dropped: FieldSet, kept: FieldSet) -> Any:
    """Removes the fields of `dropped` that are not in `kept`. An item goes whole, whoever owns parts of it."""
    if type(value) is not layout.container:
        return value
    if layout.container is list:
        steps = [(layout.step_to(item), item) for item in value]
        return [
            prune(layout.item, item, dropped[step], kept.get(step, {})) if step in dropped else item
            for step, item in steps
            if not _goes(step, dropped, kept, named=False)
        ]
    result = {}
    for name, item in value.items():
        step, child = layout.child(name)
        if not _goes(step, dropped, kept, named=name in layout.schema.fields):
            result[name] = prune(child, item, dropped[step], kept.get(step, {})) if step in dropped else item
    return result


def _goes(step: str, dropped: FieldSet, kept: FieldSet, *, named: bool) -> bool:
    """A field that the schema names belongs to whoever owns anything in it."""
    was_owned = step in dropped and (named or is_member(dropped[step]))
    return was_owned and not (step in kept and (named or is_member(kept[step])))
