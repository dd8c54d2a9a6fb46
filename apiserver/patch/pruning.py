"""Server-side apply's last step: removing what a manager applied last time, and nobody claims now.

Managers name fields as their own API versions do, so the work is in three steps, and the caller converts between them:

1. `without_last`, in the version of the last apply, takes out all that it claimed.
2. `with_owned`, once in each version that has managers, puts back what those claim.
3. `finish`, in the first version again, removes from the whole object what is still missing and was claimed.

An object or a list that loses its last part becomes null, as upstream's does. If nobody claims it either, it goes.
"""

from typing import Any

from apiserver.meta import Object
from apiserver.patch.apply import claims
from apiserver.patch.fieldsets import SELF, FieldSet, difference, intersection, is_member, union
from apiserver.patch.layout import Layout


def without_last(layout: Layout, merged: Object, last: FieldSet) -> Object:
    return _without(layout, merged, _with_named_parents(layout, last))


def with_owned(layout: Layout, merged: Object, pruned: Object, owned: FieldSet) -> Object:
    kept = union(_present(layout, pruned), _with_named_parents(layout, owned))
    return _without(layout, merged, difference(_present(layout, merged), kept))


def finish(layout: Layout, merged: Object, pruned: Object, last: FieldSet) -> Object:
    missing = difference(_present(layout, merged), _present(layout, pruned))
    return _without(layout, merged, intersection(missing, _with_named_parents(layout, last)))


def _present(layout: Layout, obj: Object) -> FieldSet:
    return _with_named_parents(layout, claims(layout, obj, strict=False))


def _with_named_parents(layout: Layout, fields: FieldSet) -> FieldSet:
    """A field that the schema names belongs to whoever owns anything in it."""
    result = fields.copy()
    for step, node in fields.items():
        if node:
            result[step] = _with_named_parents(layout.at(step), node)
            if step[0] == "f" and step[2:] in layout.schema.fields:
                result[step][SELF] = {}
    return result


def _without(layout: Layout, obj: Object, unwanted: FieldSet) -> Object:
    """The metadata as a whole always stays: a conversion needs the name."""
    unwanted = unwanted.copy()
    metadata = unwanted.pop("f:metadata", {})
    if metadata.keys() - {SELF}:
        unwanted["f:metadata"] = {step: node for step, node in metadata.items() if step != SELF}
    result: Object = _remove(layout, obj, unwanted)
    result["metadata"] = result.get("metadata") or {}
    return result


def _remove(layout: Layout, value: Any, unwanted: FieldSet) -> Any:
    if type(value) is not layout.container:
        return value
    if layout.container is list:
        items = []
        for item in value:
            node = unwanted.get(layout.step_to(item))
            if node is None:
                items.append(item)
            elif not is_member(node):
                items.append(_remove(layout.item, item, node))
        return items or None
    members = {}
    for name, member in value.items():
        step, child = layout.children[name]
        node = unwanted.get(step)
        if node is None:
            members[name] = member
        elif not is_member(node):
            members[name] = _remove(child, member, node)
    return members or None
