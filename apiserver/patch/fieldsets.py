"""Sets of fields, kept in the very form that `fieldsV1` shows, so that nothing is converted.

A set is a tree of steps: `f:NAME` into an object, `k:{KEYS}` or `v:VALUE` into a list. A node is a member if it is
empty, or has the key "." beside its children. No function here changes its arguments, so sets share their parts.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from apiserver.meta.problems import quote

FieldSet = dict[str, Any]
SELF = "."


def is_member(node: FieldSet) -> bool:
    return not node or SELF in node


def of_path(*names: str) -> FieldSet:
    return {"f:" + names[0]: of_path(*names[1:])} if names else {}


def _node(children: FieldSet, member: bool) -> FieldSet | None:
    """None for a node that is no member and leads to none."""
    children.pop(SELF, None)
    if member and children:
        children[SELF] = {}
    return children if member or children else None


def union(first: FieldSet, second: FieldSet) -> FieldSet:
    result = first.copy()
    for step, theirs in second.items():
        ours = first.get(step)
        if ours is None or ours == theirs:
            result[step] = theirs
        else:
            result[step] = _node(union(ours, theirs), is_member(ours) or is_member(theirs))
    return result


def difference(first: FieldSet, second: FieldSet) -> FieldSet:
    result = first.copy()
    for step in first.keys() & second.keys() - {SELF}:
        ours, theirs = first[step], second[step]
        left = _node(difference(ours, theirs), is_member(ours) and not is_member(theirs))
        if left is None:
            del result[step]
        else:
            result[step] = left
    return result


def intersection(first: FieldSet, second: FieldSet) -> FieldSet:
    result = {}
    for step in first.keys() & second.keys() - {SELF}:
        ours, theirs = first[step], second[step]
        common = _node(intersection(ours, theirs), is_member(ours) and is_member(theirs))
        if common is not None:
            result[step] = common
    return result


def without_subtrees(fields: FieldSet, roots: FieldSet) -> FieldSet:
    """Leaves out each member of `roots`, with all that is below it."""
    result = fields.copy()
    for step in fields.keys() & roots.keys():
        left = _node(without_subtrees(fields[step], roots[step]), is_member(fields[step])) if roots[step] else None
        if left is None:
            del result[step]
        else:
            result[step] = left
    return result


def is_well_formed(fields: Any) -> bool:
    return type(fields) is dict and all(
        (step == SELF or _is_step(step)) and is_well_formed(node) for step, node in fields.items()
    )


def _is_step(step: str) -> bool:
    if step.startswith("f:"):
        return True
    try:
        value = msgspec.json.decode(step[2:])
    except (msgspec.DecodeError, RecursionError):
        return False
    return step[:2] in ("v:", "i:") or (step[:2] == "k:" and type(value) is dict)


def paths(fields: FieldSet) -> Iterator[str]:
    """Each member as a conflict names it: `.spec.containers[name="app"].image`."""
    for step in sorted(fields.keys() - {SELF}):
        spelled = _spell(step)
        if is_member(fields[step]):
            yield spelled
        yield from (spelled + rest for rest in paths(fields[step]))


def _spell(step: str) -> str:
    if step[0] == "k":
        return "[" + ",".join(f"{key}={quote(value)}" for key, value in msgspec.json.decode(step[2:]).items()) + "]"
    return {"f": ".{}", "v": "[={}]", "i": "[{}]"}[step[0]].format(step[2:])
