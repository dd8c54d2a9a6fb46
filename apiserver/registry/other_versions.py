"""Managers who wrote in another API version. Their fields have that version's names, so a write is judged in it too."""

from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.patch import managers
from apiserver.patch.fieldsets import union
from apiserver.registry import ownership
from apiserver.registry.calls import Call
from apiserver.registry.collection import Collection


async def take_fields(call: Call, obj: Object, old: Object, *, force: bool) -> None:
    """Takes from those managers what the write changes. Without `force`, that is a conflict."""
    entries: list[Object] = obj["metadata"].get("managedFields", [])
    for version in sorted({entry.get("apiVersion", "") for entry in entries} - {call.resource.api_version}):
        other = call.collection.versions.get(version)
        if not other:
            continue
        try:
            before, after = await _converted(call, [old, obj], other)
        except ApiError:
            # As upstream, a broken conversion webhook does not stop a write that needs it only for bookkeeping.
            if force:
                continue
            raise
        changed, removed = ownership.changes(call, other.resource, before, after)
        theirs = [entry for entry in entries if entry.get("apiVersion") == version]
        if not force and (refusal := managers.conflicts(theirs, changed, {})):
            raise refusal
        rest = [entry for entry in entries if entry.get("apiVersion") != version]
        entries = [*rest, *managers.release(theirs, union(changed, removed))]
        ownership.set_entries(obj, entries)


async def _converted(call: Call, objects: list[Object], other: Collection) -> list[Object]:
    # A custom resource converts between any two versions, and a built-in kind only by way of the stored one.
    if not call.resource.is_custom:
        objects = [await call.collection.to_stored(obj) for obj in objects]
    return await other.from_stored(objects)
