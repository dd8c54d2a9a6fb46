"""The one pipeline that every create and update goes through.

Read, transform, mutating admission, the kind's strategy, validating admission, no-op check, compare-and-swap.
"""

from collections.abc import Awaitable, Callable

import msgspec

from apiserver.attributes import Attributes
from apiserver.cacher.records import Record
from apiserver.catalog.normalise import zero_value
from apiserver.codec import json
from apiserver.meta import Object, errors
from apiserver.meta.names import new_suffix, new_uid
from apiserver.meta.problems import invalid, under
from apiserver.meta.times import timestamp
from apiserver.registry import bodies, ownership, preparation, scale_ownership
from apiserver.registry.admission import admit, attributes_of
from apiserver.registry.calls import Call
from apiserver.registry.deletes import is_released
from apiserver.registry.slot import Slot
from apiserver.registry.subresources import Action, Projection, Subresource, carry_over
from apiserver.storage.protocol import ConflictError, OutcomeUnknownError

# Takes the current object (None if there is none), which it must not change, and returns the wanted one in normal form.
Transform = Callable[[Object | None], Awaitable[Object]]

_LONGEST_PREFIX = 58
_NAME_ATTEMPTS = 8
# Prepares nothing, and refuses nothing.
_AS_GIVEN = Subresource()
_SERVER_OWNED = ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink")


async def create(call: Call, obj: Object) -> Record:
    """Takes over `obj`, which `bodies.accept` has made."""
    bodies.place_in_namespace(call, obj["metadata"])
    await ownership.record_update(call, obj, None)
    attributes = await _admit_new(call, obj)
    assert attributes.new is not None
    metadata = attributes.new["metadata"]
    try:
        if "generateName" in metadata and "name" not in metadata:
            return await _insert_with_generated_name(call, attributes)
        return await _insert(call, attributes, Slot(call, metadata.get("name", "")))
    except ConflictError as conflict:
        holder = conflict.current
    terminating = bool(holder and "deletionTimestamp" in call.collection.cacher.decode(holder).decode()["metadata"])
    raise errors.already_exists(call.resource, attributes.new["metadata"].get("name", ""), terminating=terminating)


async def _insert_with_generated_name(call: Call, attributes: Attributes) -> Record:
    """Raises ConflictError if each name that it tries is taken."""
    pristine = json.encode(attributes.new)
    attempts_left = _NAME_ATTEMPTS
    while True:
        assert attributes.new is not None
        metadata = attributes.new["metadata"]
        metadata["name"] = metadata["generateName"][:_LONGEST_PREFIX] + new_suffix()
        try:
            return await _insert(call, attributes, Slot(call, metadata["name"]))
        except ConflictError:
            attempts_left -= 1
            if not attempts_left:
                raise
            attributes.new = msgspec.json.decode(pristine)


async def replace(call: Call, obj: Object) -> tuple[Record | Object, bool]:
    """A PUT, which takes over what `bodies.accept` has made. Returns the result, and whether it was created."""
    bodies.place(call, obj)
    # An attempt changes its object, so a retry after a conflict needs a fresh copy.
    unused = [obj]
    pristine = json.encode(obj)

    async def transform(old: Object | None) -> Object:
        wanted: Object = unused.pop() if unused else msgspec.json.decode(pristine)
        check_uid(call, wanted, old)
        return wanted

    return await update(call, transform, may_create=call.collection.strategy.creates_on_update)


def check_uid(call: Call, obj: Object, old: Object | None) -> None:
    """An update that states a uid is for that object alone, and not for another of the same name."""
    uid = obj["metadata"].get("uid")
    stored_uid = old["metadata"].get("uid", "") if old else ""
    if uid and uid != stored_uid:
        why = f"Precondition failed: UID in precondition: {uid}, UID in object meta: {stored_uid}"
        raise errors.conflict(call.resource, call.name, why)


async def update(
    call: Call, transform: Transform, *, may_create: bool = False, sets_owners: bool = False
) -> tuple[Record | Object, bool]:
    """Returns the result, and whether it was created.

    The caller comes to own what it changes, unless the transform `sets_owners` itself.
    """
    collection = call.collection
    handler = collection.handler(call.subresource) if call.subresource else None

    async def attempt(slot: Slot) -> tuple[Record | Object, bool]:
        old = await slot.current()
        if old is None and (not may_create or call.subresource):
            raise errors.not_found(call.resource, call.name)
        shown = old
        if old and isinstance(handler, Projection):
            shown = scale_ownership.with_managers(call, handler.show(old), old)
        obj = await transform(shown)
        if not sets_owners:
            await ownership.record_update(call, obj, shown)
        if old is None:
            obj["metadata"].pop("resourceVersion", None)
            await collection.context.access.authorize_create(call.user, call.resource, call.namespace, call.name)
            return await _insert(call, await _admit_new(call, obj), slot), True
        change = attributes_of(call, "UPDATE", obj, shown)
        await _mutate(call, change)
        if isinstance(handler, Projection):
            return await _update_parent(call, change, slot, handler, old), False
        return await _overwrite(call, change, slot, handler if isinstance(handler, Subresource) else None), False

    return await Slot(call, call.name).retrying(attempt)


async def amend(call: Call, edit: Callable[[Object], None]) -> None:
    """Changes an object on behalf of a call that admission has already seen. Its managers stay as they are."""

    async def attempt(slot: Slot) -> None:
        old = await slot.current()
        if old is None:
            raise errors.not_found(call.resource, call.name)
        obj = bodies.without_managers(old)
        edit(obj)
        carry_over(obj["metadata"], old["metadata"], "managedFields")
        await _overwrite(call, attributes_of(call, "UPDATE", obj, old), slot, _AS_GIVEN, admit=False)

    await Slot(call, call.name).retrying(attempt)


async def restore(call: Call, obj: Object) -> Record:
    """Stores an object from a dump as it was, with its uid and status. It was admitted once, so only validated."""
    bodies.place(call, obj)
    obj["metadata"].pop("resourceVersion", None)
    try:
        attributes = attributes_of(call, "CREATE", obj)
        return await _commit(call, attributes, Slot(call, call.name), preparation.for_restore, None, admit=False)
    except ConflictError:
        raise errors.already_exists(call.resource, call.name) from None


async def act(call: Call, action: Action, body: Object) -> Object:
    """A create that stores nothing."""
    bodies.place_in_namespace(call, body["metadata"])
    attributes = attributes_of(call, "CREATE", body)
    await admit(call, attributes)
    assert attributes.new is not None
    return await action.run(attributes.new, attributes, call.collection.context)


async def _admit_new(call: Call, obj: Object) -> Attributes:
    metadata = obj["metadata"]
    for name in _SERVER_OWNED:
        if name in metadata:
            del metadata[name]
    attributes = attributes_of(call, "CREATE", obj)
    bodies.place_in_namespace(call, (await _mutate(call, attributes))["metadata"])
    return attributes


async def _mutate(call: Call, attributes: Attributes) -> Object:
    assert attributes.new is not None
    managers = attributes.new["metadata"].get("managedFields")
    await call.collection.admission.mutate(attributes)
    if attributes.new["metadata"].get("managedFields") is not managers:
        ownership.undo_broken_entries(call, attributes.new, managers)
    # A webhook or a policy may have made the object large.
    attributes.is_large = call.is_large
    return attributes.new


def _insert(call: Call, attributes: Attributes, slot: Slot) -> Awaitable[Record]:
    obj = attributes.new
    assert obj is not None
    obj["metadata"]["uid"] = new_uid()
    obj["metadata"]["creationTimestamp"] = timestamp(attributes.now)
    if "status" in call.resource.subresources and not call.collection.strategy.keeps_status_on_create:
        obj.pop("status", None)
        if not call.resource.is_custom:
            obj["status"] = zero_value(call.resource.schema.fields["status"].schema)
    return _commit(call, attributes, slot, preparation.for_create, None, admit=True)


def _overwrite(
    call: Call, attributes: Attributes, slot: Slot, part: Subresource | None, *, admit: bool = True
) -> Awaitable[Record]:
    obj = attributes.new
    old = attributes.old
    assert obj is not None and old is not None
    bodies.place(call, obj)
    _check_version(call, obj["metadata"], old["metadata"])
    # As upstream, this comes before the strategy. So a change that the strategy undoes still moves the manager's time.
    ownership.keep_times_if_unchanged(call, obj, old)
    return _commit(call, attributes, slot, preparation.for_update, part, admit=admit)


async def _update_parent(call: Call, change: Attributes, slot: Slot, projection: Projection, old: Object) -> Object:
    """Writes a change of a projection, such as a Scale, into the object that it shows."""
    assert change.new is not None
    if problems := list(projection.validate(change.new)):
        raise errors.invalid(call.kind.group, call.kind.kind, call.name, problems)
    await call.collection.admission.validate(change)
    parent = json.deep_copy(old)
    if wanted_version := change.new["metadata"].get("resourceVersion"):
        parent["metadata"]["resourceVersion"] = wanted_version
    projection.copy_to_parent(change.new, parent)
    scale_ownership.hand_back(call, change.new, parent)
    stored = await _overwrite(call, attributes_of(call, "UPDATE", parent, old), slot, None, admit=False)
    return projection.show(stored.decode())


def _check_version(call: Call, metadata: Object, old: Object) -> None:
    version = metadata.get("resourceVersion", "0")
    if version == "0" and call.collection.strategy.updates_unconditionally:
        metadata["resourceVersion"] = old["resourceVersion"]
    elif version == "0" or not (version.isascii() and version.isdigit()):
        why = "must be specified for an update" if version == "0" else "must be an unsigned number"
        problems = under("metadata", [invalid("resourceVersion", version, why)])
        raise errors.invalid(call.resource.group, call.resource.plural, call.name, problems)
    elif version != old["resourceVersion"]:
        raise errors.modified(call.resource, call.name)


async def _commit(
    call: Call, attributes: Attributes, slot: Slot, prepare: preparation.Step, part: Subresource | None, *, admit: bool
) -> Record:
    """Has the kind authorize the write and reserve what it needs. Then prepares, validates and stores the object."""
    collection = call.collection
    strategy = collection.strategy
    obj = attributes.new
    old = attributes.old
    assert obj is not None
    finish = None
    if strategy.validation.authorize and not part:
        await strategy.validation.authorize(strategy.context, attributes)
    if strategy.allocation and not part:
        finish = await strategy.allocation.reserve(attributes)
    try:
        await prepare(collection, attributes, part)
        if admit:
            await collection.admission.validate(attributes)
        if old and is_released(strategy.deletion, obj, old):
            await slot.remove()
            attributes.new = None
            record = Record("", int(old["metadata"]["resourceVersion"]), *json.encode_stored(obj))
        elif not old and obj["metadata"].get("resourceVersion", "0") != "0" and not call.dry_run:
            # Upstream checks this in storage, which a dry run does not reach.
            raise errors.bad_request("resourceVersion should not be set on objects to be created")
        else:
            record = await slot.put(obj)
    except Exception as error:
        if finish:
            await finish(None if isinstance(error, OutcomeUnknownError) else False)
        raise
    if finish:
        await finish(slot.written)
    if slot.written:
        await strategy.committed(attributes)
    return record
