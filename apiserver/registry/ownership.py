"""Keeps metadata.managedFields up to date: each write takes the fields that it changes from their managers."""

from contextlib import suppress
from functools import cache
from typing import Any

from apiserver.catalog.normalise import without_defaults
from apiserver.codec import json
from apiserver.meta import Object
from apiserver.meta.checks import is_absent
from apiserver.meta.errors import ApiError
from apiserver.meta.times import timestamp
from apiserver.patch import ShapeError, managers
from apiserver.patch.changes import compare
from apiserver.patch.fieldsets import SELF, FieldSet, difference, of_path, union, union_of, without_subtrees
from apiserver.patch.managers import UPDATE, Differences, Manager, fields_of
from apiserver.registry import other_versions
from apiserver.registry.calls import Call
from apiserver.registry.other_versions import InEachVersion
from apiserver.registry.subresources import Subresource

_IDENTITY = ("name", "namespace", "creationTimestamp", "selfLink", "uid", "generation", "resourceVersion")
_UNOWNED_METADATA = (*_IDENTITY, "managedFields")
_UNOWNED_METADATA_STEPS = {SELF, *(f"f:{name}" for name in _UNOWNED_METADATA)}


async def record_update(call: Call, obj: Object, old: Object | None) -> None:
    """Gives the caller the fields that its create, update or patch changed."""
    entries = old["metadata"].get("managedFields", []) if old else []
    if "managedFields" in obj["metadata"] and not call.subresource:
        entries = await call.compute(_sent_entries, call, obj["metadata"]["managedFields"], entries)
    # An object whose managers were cleared stays untracked until someone applies to it.
    if entries or old is None:
        try:
            new = obj
            if call.resource.is_custom:
                await other_versions.check_update(call, obj, old, entries)
            else:
                if call.collection.converts:
                    new = await other_versions.as_read_back(call, new)
                if call.empty_fields:
                    new = await call.compute(_with_empty_fields, call, new)
            entries = await after_update(call, entries, call.field_manager or "unknown", old or blank(call), new)
        except (ApiError, ShapeError):
            # As upstream's UpdateNoErrors: the write goes on, and the object loses its managers.
            # The next apply then finds every field owned by `before-first-apply`.
            entries = []
    set_entries(obj, entries)


def _with_empty_fields(call: Call, obj: Object) -> Object:
    """Go tells a list that was sent empty from none, so it takes sending one for a change.

    That shows where the field is written even when empty, and anywhere within a list that is owned whole.
    """
    result: Object = json.deep_copy(obj)
    for *steps, last in call.empty_fields:
        layout = other_versions.layout_in(call, call.kind.api_version)
        parent: Any = result
        is_in_whole_list = False
        with suppress(LookupError, TypeError):  # Defaulting may have moved it.
            for step in steps:
                parent = parent[step]
                if layout.container:
                    layout = layout.item if isinstance(step, int) else layout.children[step][1]
                elif isinstance(step, int):
                    is_in_whole_list = True
            if type(parent) is dict and parent.get(last) is None and (last in parent or is_in_whole_list):
                parent[last] = []
    return result


async def after_update(call: Call, entries: list[Object], name: str, old: Object, new: Object) -> list[Object]:
    """The entries once the manager of this name has changed `old` into `new`."""
    versions = await other_versions.in_each_version(call, entries, old, new)
    return await call.compute(_after_update, call, entries, name, versions)


def _after_update(call: Call, entries: list[Object], name: str, versions: InEachVersion) -> list[Object]:
    manager = Manager(name, UPDATE, call.kind.api_version, call.subresource)
    differences = changes(call, versions)
    changed, removed = differences[manager.api_version]
    if not entries:
        return [manager.entry(changed, now(call))]
    entries = up_to_date(call, entries)
    if not changed:
        return managers.release(entries, differences)
    own, others = managers.split(entries, manager)
    kept = difference(fields_of(own), removed) if removed else fields_of(own)
    return [*managers.release(others, differences), manager.entry(union(kept, changed), now(call))]


def up_to_date(call: Call, entries: list[Object]) -> list[Object]:
    """Without the entries of API versions that are gone, and with the others fitted to today's schemas."""
    entries = [entry for entry in entries if other_versions.exists(call, entry["apiVersion"])]
    if not call.resource.is_custom:
        return entries  # A built-in schema never changes, and entries from elsewhere were fitted as they came.
    return [_fitted(call, entry) for entry in entries]


def _fitted(call: Call, entry: Object) -> Object:
    layout = other_versions.layout_in(call, entry["apiVersion"])
    return {**entry, "fieldsV1": managers.fitted(layout, fields_of(entry))}


def changes(call: Call, versions: InEachVersion) -> Differences:
    """For each API version, the fields that a write sets and those that it removes, as that version names them."""
    differences = {}
    for api_version, (old, new) in versions.items():
        layout = other_versions.layout_in(call, api_version)
        changed, removed = compare(layout, _owned_part(old), _owned_part(new))
        differences[api_version] = within_reach(call, changed), within_reach(call, removed)
    return differences


def keep_times_if_unchanged(call: Call, obj: Object, old: Object) -> None:
    """A write that changes nothing but the managers' times changes nothing at all.

    Upstream moves the time of a writer that sends an empty list or map, which stands if it reorders the managers.
    """
    metadata = obj["metadata"]
    entries = metadata.get("managedFields")
    old_entries = old["metadata"].get("managedFields")
    if not entries or not old_entries or len(entries) != len(old_entries):
        return
    # Go clients apply a null creationTimestamp.
    ignored = {"managedFields": old_entries, "creationTimestamp": old["metadata"].get("creationTimestamp")}
    is_rest_unchanged = {**obj, "metadata": metadata | ignored} == old
    if not is_rest_unchanged:
        return
    now, before = _without_times(entries), _without_times(old_entries)
    sent_empty = any(is_absent(obj, path) for path in call.empty_fields)
    if now == before or (not sent_empty and set(now) == set(before)):
        metadata["managedFields"] = old_entries


def _without_times(entries: list[Object]) -> list[bytes]:
    return [json.encode_sorted({**entry, "time": None}) for entry in entries]


def undo_broken_entries(call: Call, obj: Object, before: list[Object] | None) -> None:
    """Mutating admission may edit the managers, but not leave them unreadable."""
    if not managers.are_valid(obj["metadata"].get("managedFields", [])):
        set_entries(obj, before or [])
        call.warnings.append(".metadata.managedFields was left invalid by admission, and has been put back")


def _sent_entries(call: Call, sent: list[Object], stored: list[Object]) -> list[Object]:
    """A client may send its own entries, or clear them all with an empty one."""
    if not sent or sent == stored:
        return stored
    if sent == [{}]:
        return []
    if not managers.are_valid(sent):
        return stored
    return [
        _fitted(call, entry) if other_versions.exists(call, entry["apiVersion"]) else entry
        for entry in managers.distinct(sent)
    ]


def _owned_part(obj: Object) -> Object:
    metadata = dict(obj.get("metadata") or {})
    for name in _UNOWNED_METADATA:
        metadata.pop(name, None)
    return {**obj, "apiVersion": None, "kind": None, "metadata": metadata}


def ownable(fields: FieldSet) -> FieldSet:
    """The set without the fields that identify an object, such as its name and uid, which nobody can own."""
    metadata = {
        step: node for step, node in fields.get("f:metadata", {}).items() if step not in _UNOWNED_METADATA_STEPS
    }
    rest = {step: node for step, node in fields.items() if step not in ("f:apiVersion", "f:kind", "f:metadata")}
    return {**rest, "f:metadata": metadata} if metadata else rest


def within_reach(call: Call, fields: FieldSet) -> FieldSet:
    """Without the fields that this path ignores, such as the spec for /status."""
    if not fields:
        return fields
    if call.subresource:
        handler = call.collection.handler(call.subresource)
        unowned = handler.unowned if isinstance(handler, Subresource) else ()
    else:
        strategy = call.collection.strategy
        unowned = strategy.unowned
        if "f:status" in fields and "status" in call.resource.subresources and not strategy.lets_writers_own_status:
            unowned += ("status",)
    return without_subtrees(fields, _field_set(unowned)) if unowned else fields


@cache
def _field_set(paths: tuple[str, ...]) -> FieldSet:
    return union_of(of_path(*path.split(".")) for path in paths)


def blank(call: Call) -> Object:
    """What a create is compared with. Its parts are shared, and must not be changed."""
    kind = call.kind
    zero: Object | None = kind.schema.compiled.get("blank")
    if zero is None:
        is_built_in = bool(kind.schema.name)
        zero = kind.schema.compiled["blank"] = without_defaults(kind.schema) if is_built_in else {"metadata": {}}
    return {**zero, "apiVersion": kind.api_version, "kind": kind.kind}


def set_entries(obj: Object, entries: list[Object]) -> None:
    entries = managers.tidy(entries)
    if entries:
        obj["metadata"]["managedFields"] = entries
    else:
        obj["metadata"].pop("managedFields", None)


def now(call: Call) -> str:
    return timestamp(call.collection.context.clock.now())
