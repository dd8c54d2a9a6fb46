"""Keeps metadata.managedFields up to date: after any create or update, and for server-side apply."""

from functools import cache, reduce

from apiserver.catalog.normalise import zero_value
from apiserver.catalog.resources import Resource
from apiserver.codec import DecodeError, json
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.metadata import annotations
from apiserver.meta.times import timestamp
from apiserver.patch import PatchError, apply, managers
from apiserver.patch.changes import compare
from apiserver.patch.fieldsets import SELF, FieldSet, difference, of_path, union, without_subtrees
from apiserver.patch.layout import layout_of
from apiserver.patch.managers import APPLY, UPDATE, Manager, fields_of
from apiserver.registry.calls import Call
from apiserver.registry.subresources import Subresource

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_IDENTITY = ("name", "namespace", "creationTimestamp", "selfLink", "uid", "generation", "resourceVersion")
_UNOWNED_METADATA = {*_IDENTITY, "managedFields"}
# Applied by this manager, a configuration takes over from `kubectl apply` on the client's side.
_KUBECTL = "kubectl"


def record_update(call: Call, obj: Object, old: Object | None) -> None:
    """Gives the caller the fields that its create, update or patch changed."""
    entries = _starting_entries(call, obj, old)
    # An object whose managers were cleared stays untracked until someone applies to it.
    if entries or old is None:
        manager = Manager(call.field_manager or "unknown", UPDATE, call.resource.api_version, call.subresource)
        entries = _updated(call, entries, manager, old or _blank(call.resource), obj)
    set_entries(obj, entries)


def apply_configuration(call: Call, config: Object, live: Object | None, *, force: bool) -> Object:
    """The object that results, not yet in normal form. Raises PatchError, or a conflict."""
    resource, layout = call.resource, layout_of(call.resource.schema)
    live = live or _blank(resource)
    entries = at(live, "metadata", "managedFields")
    if not entries:
        first = Manager("before-first-apply", UPDATE, resource.api_version, call.subresource)
        entries = _updated(call, [], first, _blank(resource), live)
    manager = Manager(call.field_manager, APPLY, resource.api_version, call.subresource)
    own, others = managers.split(entries, manager)
    claimed = _within_reach(call, apply.claims(layout, config))
    merged: Object = apply.merge(layout, live, config)
    if own and (dropped := fields_of(own)) != _ownable(claimed):
        merged = apply.prune(layout, merged, dropped, reduce(union, map(fields_of, others), claimed))
    changed, removed = changes(call, call.resource, live, merged)
    if changed and not force and (refusal := managers.conflicts(others, changed, _applied_by_client(call, live))):
        raise refusal
    time = own.get("time") if merged == live else _now(call)
    entries = [*managers.release(others, union(changed, removed)), manager.entry(_ownable(claimed), time)]
    merged["metadata"] = dict(merged["metadata"])
    set_entries(merged, entries)
    if call.field_manager == _KUBECTL:
        _refresh_last_applied(merged, config)
    return merged


def keep_times_if_unchanged(obj: Object, old: Object) -> None:
    """A write that changes nothing but the managers' times changes nothing at all."""
    metadata, old_metadata = obj["metadata"], old["metadata"]
    entries, old_entries = metadata.get("managedFields"), old_metadata.get("managedFields")
    if entries and old_entries and {**obj, "metadata": {**metadata, "managedFields": old_entries}} == old:
        untimed, old_untimed = ([{**entry, "time": None} for entry in each] for each in (entries, old_entries))
        if len(untimed) == len(old_untimed) and all(entry in old_untimed for entry in untimed):
            metadata["managedFields"] = old_entries


def undo_broken_entries(call: Call, obj: Object, before: list[Object] | None) -> None:
    """Mutating admission may edit the managers, but not leave them unreadable."""
    entries = obj["metadata"].get("managedFields")
    if entries is not before and not managers.are_valid(entries or []):
        set_entries(obj, before or [])
        call.warnings.append(".metadata.managedFields was left invalid by admission, and has been put back")


def _starting_entries(call: Call, obj: Object, old: Object | None) -> list[Object]:
    """A client may send its own entries, or clear them all with an empty one. A subresource takes neither."""
    sent: list[Object] | None = obj["metadata"].get("managedFields")
    stored: list[Object] = old["metadata"].get("managedFields", []) if old else []
    if not sent or call.subresource or sent == stored:
        return stored
    if sent == [{}]:
        return []
    return sent if managers.are_valid(sent) else stored


def _updated(call: Call, entries: list[Object], manager: Manager, old: Object, new: Object) -> list[Object]:
    changed, removed = changes(call, call.resource, old, new)
    if entries and (changed or removed):
        entries = managers.release(entries, union(changed, removed))
    if not changed:
        return entries
    own, others = managers.split(entries, manager)
    return [*others, manager.entry(union(fields_of(own), changed), _now(call))]


def changes(call: Call, version: Resource, old: Object, new: Object) -> tuple[FieldSet, FieldSet]:
    """The fields that a write sets, and those that it removes."""
    changed, removed = compare(layout_of(version.schema), _owned_part(old), _owned_part(new))
    return _within_reach(call, changed), _within_reach(call, removed)


def _owned_part(obj: Object) -> Object:
    metadata = dict(obj.get("metadata") or {})
    for name in _UNOWNED_METADATA & metadata.keys():
        del metadata[name]
    return {**obj, "apiVersion": None, "kind": None, "metadata": metadata}


def _ownable(fields: FieldSet) -> FieldSet:
    """Nobody owns what identifies an object."""
    metadata = {
        s: node for s, node in fields.get("f:metadata", {}).items() if s != SELF and s[2:] not in _UNOWNED_METADATA
    }
    rest = {step: node for step, node in fields.items() if step not in ("f:apiVersion", "f:kind", "f:metadata")}
    return {**rest, "f:metadata": metadata} if metadata else rest


def _within_reach(call: Call, fields: FieldSet) -> FieldSet:
    """Without the fields that this path ignores, such as the spec for /status."""
    if not fields:
        return fields
    if not call.subresource:
        has_status = "f:status" in fields and "status" in call.resource.subresources
        return without_subtrees(fields, of_path("status")) if has_status else fields
    handler = call.collection.handler(call.subresource)
    return (
        without_subtrees(fields, _ignored(handler.keeps, handler.keeps_metadata))
        if isinstance(handler, Subresource)
        else fields
    )


@cache
def _ignored(names: tuple[str, ...], metadata_names: tuple[str, ...]) -> FieldSet:
    return reduce(
        union,
        [*map(of_path, names), *(of_path("metadata", name) for name in metadata_names if "metadata" not in names)],
        {},
    )


def _blank(resource: Resource) -> Object:
    """What a create is compared with. It is shared, and must not be changed."""
    blank: Object | None = resource.schema.compiled.get("blank")
    if blank is None:
        blank = resource.schema.compiled["blank"] = {} if resource.is_custom else zero_value(resource.schema)
    return blank


def set_entries(obj: Object, entries: list[Object]) -> None:
    if entries := managers.tidy(entries):
        obj["metadata"]["managedFields"] = entries
    else:
        obj["metadata"].pop("managedFields", None)


def _now(call: Call) -> str | None:
    """As upstream, a manager that writes through /scale has no time."""
    return None if call.subresource == "scale" else timestamp(call.collection.context.clock.now())


def _applied_by_client(call: Call, live: Object) -> FieldSet:
    """The fields that a client-side `kubectl apply` set and nobody has changed since. kubectl may take those."""
    text = at(live, "metadata", "annotations", LAST_APPLIED)
    if call.field_manager != _KUBECTL or not text:
        return {}
    layout = layout_of(call.resource.schema)
    try:
        applied = json.decode(text.encode())
        if type(applied) is not dict or applied.get("apiVersion") != call.resource.api_version:
            return {}
        changed, removed = compare(layout, applied, live)
        return difference(apply.claims(layout, applied), union(changed, removed))
    except (DecodeError, PatchError):
        return {}


def _refresh_last_applied(obj: Object, config: Object) -> None:
    """Keeps the way back to client-side apply open."""
    if not at(obj, "metadata", "annotations", LAST_APPLIED):
        return
    shown = json.deep_copy(config)
    (shown["metadata"].get("annotations") or {}).pop(LAST_APPLIED, None)
    kept = {**obj["metadata"]["annotations"], LAST_APPLIED: json.encode_sorted(shown).decode() + "\n"}
    if any(annotations({key: value or "" for key, value in kept.items()})):
        del kept[LAST_APPLIED]
    obj["metadata"]["annotations"] = kept
