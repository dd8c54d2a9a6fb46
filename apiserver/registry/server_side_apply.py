"""Server-side apply as a transform for the write pipeline: merge, prune, and take the fields that changed."""

from typing import Any

from apiserver.cacher.records import Record
from apiserver.catalog.scalars import MismatchError
from apiserver.catalog.schema import Schema
from apiserver.codec import DecodeError, TooManyValuesError, json, yaml
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.patch import PatchError, ShapeError, managers, pruning
from apiserver.patch.apply import claims, merge
from apiserver.patch.fieldsets import FieldSet, difference, intersection, is_subset, union_of
from apiserver.patch.layout import layout_of
from apiserver.patch.managers import APPLY, Manager, fields_of
from apiserver.patch.typed import check_shape
from apiserver.registry import bodies, last_applied, other_versions, ownership, writes
from apiserver.registry.calls import Call
from apiserver.registry.other_versions import InEachVersion, converted, layout_in
from apiserver.registry.subresources import carry_over


async def apply(call: Call, body: bytes, *, force: bool) -> tuple[Record | Object, bool]:
    """Returns the result, and whether it was created."""
    repeated: list[str] = []
    call.weigh(len(body))
    config = await call.compute(_decode, body, repeated)
    if b"*" in body:
        # YAML's aliases can make a large configuration of a small body.
        call.weigh(len(json.encode(config)))
    unknown: list[str] = []
    claimed = await call.compute(_checked_claims, call, config, unknown)

    async def transform(old: Object | None) -> Object:
        live = old and bodies.without_managers(old)
        if live and old:
            carry_over(live["metadata"], old["metadata"], "managedFields")
        uid = config["metadata"].get("uid")
        if uid and live is None:
            why = f"uid mismatch: the configuration is for the object with uid {uid}, which does not exist"
            raise errors.conflict(call.resource, call.name, why)
        try:
            merged = await _applied(call, config, claimed, live or ownership.blank(call), force=force)
        except ShapeError as error:
            raise ApiError(500, "", f"failed to create typed live object: {error}") from None
        if live and call.resource.is_custom and call.kind.kind != call.resource.kind:
            _refuse_custom_scaling(live, merged)
        if unknown:
            merged = await call.compute(bodies.decoding_of(call).normalise, merged)
        return await call.compute(_accepted, call, merged, live, repeated)

    return await writes.update(call, transform, may_create=True, sets_owners=True)


def _decode(body: bytes, repeated: list[str]) -> Any:
    try:
        if body.startswith(b'{"'):
            try:
                return json.decode(body, repeated)
            except DecodeError:
                repeated.clear()  # It may still be YAML's flow style.
        return yaml.decode(body, repeated)
    except TooManyValuesError as error:
        raise errors.too_large(str(error)) from None
    except DecodeError as error:
        raise errors.bad_request(f"error decoding YAML: {error}") from None


def _checked_claims(call: Call, config: Any, unknown: list[str]) -> FieldSet:
    """`unknown` gets the fields of a custom resource that an apply may set, but that are pruned without a warning."""
    kind = call.kind
    if type(config) is not dict or (config.get("apiVersion"), config.get("kind")) != (kind.api_version, kind.kind):
        raise errors.bad_request(
            f"invalid object type: it must have apiVersion {kind.api_version} and kind {kind.kind}"
        )
    if call.is_large:
        bodies.check_size(config)
    try:
        # A field that the schema lacks can have no owner, so it is refused whatever fieldValidation says.
        check_shape(kind.schema, config)
        bodies.decoding_of(call).normalise(config, unknown)
        config["metadata"] = config.get("metadata") or {}
        claimed = claims(layout_of(kind.schema), config)
    except (MismatchError, PatchError) as error:
        raise _refuse(str(error)) from None
    if config["metadata"].get("managedFields") is not None:
        raise errors.bad_request("metadata.managedFields must be nil")
    return ownership.within_reach(call, claimed)


def _refuse(why: str) -> ApiError:
    return errors.bad_request(f"failed to create typed patch object: {why}")


async def _applied(call: Call, config: Object, claimed: FieldSet, live: Object, *, force: bool) -> Object:
    """The object that results, with its managers. It is not in normal form, and shares parts with the arguments."""
    entries = live["metadata"].get("managedFields")
    if call.resource.is_custom:
        await other_versions.check_stored(call, live, entries or [])
    if not entries:
        entries = await ownership.after_update(call, [], "before-first-apply", ownership.blank(call), live)
    manager = Manager(call.field_manager, APPLY, call.kind.api_version, call.subresource)
    last, others = managers.split(await call.compute(ownership.up_to_date, call, entries), manager)
    merged: Object = await call.compute(merge, layout_of(call.kind.schema), live, config)
    owned = ownership.ownable(claimed)
    if last and (last["apiVersion"] != manager.api_version or not is_subset(fields_of(last), owned)):
        merged = await _pruned(call, merged, last, [*others, manager.entry(claimed, None)])
    if others:
        versions = await other_versions.in_each_version(call, others, live, merged)
        others = await call.compute(_released, call, others, versions, force)
    time = last.get("time") if merged == live else ownership.now(call)
    merged = {**merged, "metadata": dict(merged["metadata"])}
    ownership.set_entries(merged, [*others, manager.entry(owned, time)])
    last_applied.refresh(call, merged, config)
    return merged


def _refuse_custom_scaling(scale: Object, merged: Object) -> None:
    """Upstream converts a custom resource's Scale as if it were the resource. So only an apply that shares it works."""
    if merged["spec"] != scale["spec"] or "managedFields" not in scale["metadata"]:
        why = "request to convert CR to an invalid group/version: autoscaling/v1"
        raise ApiError(500, "", f"{why}: kube-apiserver cannot scale a custom resource by an apply. Use a merge patch")


async def _pruned(call: Call, merged: Object, last: Object, entries: list[Object]) -> Object:
    """The merged object without the fields that this manager applied last time, and that nobody owns now."""
    version = last["apiVersion"]
    layout = layout_in(call, version)
    (merged,) = await converted(call, [merged], version)
    whole = merged
    pruned = await call.compute(pruning.without_last, layout, merged, fields_of(last))
    groups = managers.by_version(entries)
    # The same version comes first, since a conversion may need fields that it puts back.
    for other in sorted(groups, key=lambda other: other != version):
        whole, pruned = await converted(call, [whole, pruned], other)
        owned = await call.compute(union_of, map(fields_of, groups[other]))
        pruned = await call.compute(pruning.with_owned, layout_in(call, other), whole, pruned, owned)
    (pruned,) = await converted(call, [pruned], version)
    finished = await call.compute(pruning.finish, layout, merged, pruned, fields_of(last))
    (result,) = await converted(call, [finished], call.kind.api_version)
    return result


def _released(call: Call, entries: list[Object], versions: InEachVersion, force: bool) -> list[Object]:
    """The entries without the fields that the apply changes. Unless it is forced, taking one is a conflict."""
    differences = ownership.changes(call, versions)
    contested = []
    for entry in () if force else entries:
        changed, _ = differences[entry["apiVersion"]]
        if taken := intersection(fields_of(entry), changed):
            contested.append((entry, taken))
    if contested:
        live, _ = versions[call.kind.api_version]
        tolerated = last_applied.fields_to_take_over(call, live)
        if contested := [(entry, rest) for entry, taken in contested if (rest := difference(taken, tolerated))]:
            raise managers.conflict(contested)
    return managers.release(entries, differences)


def _accepted(call: Call, merged: Object, live: Object | None, repeated: list[str]) -> Object:
    touched = {name for name, value in merged.items() if not live or name not in live or value is not live[name]}
    settled = bodies.set_aside(merged, touched)
    obj = bodies.accept(call, bodies.without_managers(merged), repeated, _refuse, settled)
    carry_over(obj["metadata"], merged["metadata"], "managedFields")
    if call.resource.is_custom and b"null" in json.encode(merged):
        _restore_nulls(call.kind.schema, merged, obj)
    bodies.place(call, obj)
    return obj


def _restore_nulls(schema: Schema, merged: Any, obj: Any) -> None:
    """Other writes drop a null where a custom resource's schema allows none. An apply leaves it, to be refused."""
    is_built_in = bool(schema.name)
    if is_built_in or type(merged) is not type(obj):
        return
    if type(merged) is list and schema.items:
        for merged_item, item in zip(merged, obj, strict=True):
            _restore_nulls(schema.items, merged_item, item)
    elif type(merged) is dict:
        for name, value in merged.items():
            child = schema.fields[name].schema if name in schema.fields else schema.items
            if value is None and child:
                obj.setdefault(name, None)
            elif child and type(value) in (dict, list):
                _restore_nulls(child, value, obj.get(name))
