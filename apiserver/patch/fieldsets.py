"""Sets of fields, kept in the very form that `fieldsV1` shows, so that nothing is converted.

A set is a tree of steps: `f:NAME` into an object, `k:{KEYS}` or `v:VALUE` into a list. A node is a member if it is
empty, or has the key "." beside its children. No function here changes its arguments, so sets share their parts.

An object may have thousands of managers, so an operation on two sets walks only the smaller of them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from apiserver.meta.problems import quote

FieldSet = dict[str, Any]
SELF = "."
# A member without children. Most nodes are this one, so nothing may change it.
LEAF: FieldSet = {}


def is_member(node: FieldSet) -> bool:
    return not node or SELF in node


def of_path(*names: str) -> FieldSet:
    return {"f:" + names[0]: of_path(*names[1:])} if names else {}


def _put(parent: FieldSet, step: str, children: FieldSet, *, member: bool) -> None:
    """Sets a node, and takes over `children`. A node that is no member and leads to none is left out."""
    children.pop(SELF, None)
    if member and children:
        children[SELF] = {}
    if member or children:
        parent[step] = children
    else:
        parent.pop(step, None)


def _common_steps(first: FieldSet, second: FieldSet) -> set[str]:
    steps = first.keys() & second.keys()
    steps.discard(SELF)
    return steps


def union(first: FieldSet, second: FieldSet) -> FieldSet:
    if len(first) < len(second):
        first, second = second, first
    result = first.copy()
    for step, theirs in second.items():
        ours = first.get(step)
        if ours is None:
            result[step] = theirs
        elif ours and theirs:
            result[step] = union(ours, theirs)
        elif ours or theirs:
            # One is a member without children, and the other has children.
            result[step] = {**ours, **theirs, SELF: LEAF}
    return result


def union_of(sets: Iterable[FieldSet]) -> FieldSet:
    """Of any number of sets, without copying the result once for each."""
    nodes_by_step: dict[str, list[FieldSet]] = defaultdict(list)
    for fields in sets:
        for step, node in fields.items():
            nodes_by_step[step].append(node)
    result: FieldSet = {}
    for step, nodes in nodes_by_step.items():
        if len(nodes) == 1:
            result[step] = nodes[0]
        else:
            _put(result, step, union_of(nodes), member=any(map(is_member, nodes)))
    return result


def difference(first: FieldSet, second: FieldSet) -> FieldSet:
    result = first.copy()
    if first.keys().isdisjoint(second.keys()):
        return result
    for step in _common_steps(first, second):
        ours = first[step]
        theirs = second[step]
        if ours or theirs:
            _put(result, step, difference(ours, theirs), member=is_member(ours) and not is_member(theirs))
        else:
            del result[step]
    return result


def is_subset(first: FieldSet, second: FieldSet) -> bool:
    return first == second or not difference(first, second)


def intersection(first: FieldSet, second: FieldSet) -> FieldSet:
    result: FieldSet = {}
    for step in _common_steps(first, second):
        ours = first[step]
        theirs = second[step]
        if ours or theirs:
            _put(result, step, intersection(ours, theirs), member=is_member(ours) and is_member(theirs))
        else:
            result[step] = {}
    return result


def without_subtrees(fields: FieldSet, roots: FieldSet) -> FieldSet:
    """Leaves out each member of `roots`, with all that is below it."""
    result = fields.copy()
    for step in _common_steps(fields, roots):
        if roots[step]:
            _put(result, step, without_subtrees(fields[step], roots[step]), member=is_member(fields[step]))
        else:
            del result[step]
    return result


def is_well_formed(fields: Any) -> bool:
    if type(fields) is not dict:
        return False
    return all(_is_step(step) and is_well_formed(node) for step, node in fields.items())


def _is_step(step: str) -> bool:
    if step == SELF or step.startswith("f:"):
        return True
    try:
        value = msgspec.json.decode(step[2:])
    except (msgspec.DecodeError, RecursionError):
        return False
    if step.startswith("k:"):
        return type(value) is dict
    return step.startswith(("v:", "i:"))


def paths(fields: FieldSet, prefix: str = "") -> Iterator[str]:
    """Each member as a conflict names it: `.spec.containers[name="app"].image`."""
    for step in sorted(fields.keys() - {SELF}):
        path = prefix + spelled(step)
        if is_member(fields[step]):
            yield path
        yield from paths(fields[step], path)


def spelled(step: str) -> str:
    text = step[2:]
    if step[0] == "f":
        return f".{text}"
    if step[0] == "k":
        keys = ",".join(f"{name}={quote(value)}" for name, value in msgspec.json.decode(text).items())
        return f"[{keys}]"
    return f"[={text}]" if step[0] == "v" else f"[{text}]"
