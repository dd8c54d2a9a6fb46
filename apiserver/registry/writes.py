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
    obj = await _admit_new(call, obj)
    metadata = obj["metadata"]
    generates_name = "generateName" in metadata and "name" not in metadata
    pristine = json.encode(obj) if generates_name else b""
    for attempts_left in reversed(range(_NAME_ATTEMPTS if generates_name else 1)):
        if generates_name:
            obj["metadata"]["name"] = metadata["generateName"][:_LONGEST_PREFIX] + new_suffix()
        name = obj["metadata"].get("name", "")
        try:
            return await _insert(call, Slot(call, name), obj)
        except ConflictError as conflict:
            holder = conflict.current
            if attempts_left:
                obj = msgspec.json.decode(pristine)
    terminating = bool(holder and "deletionTimestamp" in call.collection.cacher.decode(holder).decode()["metadata"])
    raise errors.already_exists(call.resource, name, terminating=terminating)


async def replace(call: Call, obj: Object) -> tuple[Record | Object, bool]:
    """A PUT of what `bodies.accept` has made. Returns the result, and whether it was created."""
    bodies.place(call, obj)

    async def transform(old: Object | None) -> Object:
        check_uid(call, obj, old)
        copy: Object = json.deep_copy(obj)
        return copy

    return await update(call, transform, may_create=call.collection.strategy.creates_on_update)


def check_uid(call: Call, obj: Object, old: Object | None) -> None:
    """An update that states a uid is for that object alone, and not for another of the same name."""
    uid = obj["metadata"].get("uid")
    stored_uid = old["metadata"].get("uid", "") if old else ""
    if uid and uid != stored_uid:
        why = f"Precondition failed: UID in precondition: {uid}, UID in object meta: {stored_uid}"
        raise errors.conflict(call.resource, call.name, why)


async def update(call: Call, transform: Transform, *, may_create: bool = False) -> tuple[Record | Object, bool]:
    """The caller comes to own what it changes. Returns the result, and whether it was created."""

    async def owning(old: Object | None) -> Object:
        obj = await transform(old)
        await ownership.record_update(call, obj, old)
        return obj

    return await update_with_owners(call, owning, may_create=may_create)


async def update_with_owners(call: Call, transform: Transform, *, may_create: bool) -> tuple[Record | Object, bool]:
    """As `update`, for a transform that decides itself who owns what."""
    collection = call.collection
    handler = collection.handler(call.subresource) if call.subresource else None

    async def attempt(slot: Slot) -> tuple[Record | Object, bool]:
        old = await slot.current()
        if old is None:
            if not may_create or call.subresource:
                raise errors.not_found(call.resource, call.name)
            obj = await transform(None)
            obj["metadata"].pop("resourceVersion", None)
            await collection.context.access.authorize_create(call.user, call.resource, call.namespace, call.name)
            return await _insert(call, slot, await _admit_new(call, obj)), True
        if isinstance(handler, Projection):
            return await _update_projection(call, slot, handler, transform, old), False
        change = attributes_of(call, "UPDATE", await transform(old), old)
        await _mutate(call, change)
        part = handler if isinstance(handler, Subresource) else None
        return await _overwrite(call, change, slot, part, admit=True), False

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
    slot = Slot(call, call.name)
    attributes = attributes_of(call, "CREATE", obj)

    async def write() -> Record:
        await preparation.for_restore(call.collection, attributes)
        return await slot.put(obj)

    try:
        return await _within_reservation(call, attributes, slot, write)
    except ConflictError:
        raise errors.already_exists(call.resource, call.name) from None


async def act(call: Call, action: Action, body: Object) -> Object:
    """A create that stores nothing."""
    bodies.place_in_namespace(call, body["metadata"])
    attributes = attributes_of(call, "CREATE", body)
    await admit(call, attributes)
    assert attributes.new is not None
    return await action.run(attributes.new, attributes, call.collection.context)


async def _admit_new(call: Call, obj: Object) -> Object:
    for name in _SERVER_OWNED:
        obj["metadata"].pop(name, None)
    obj = await _mutate(call, attributes_of(call, "CREATE", obj))
    bodies.place_in_namespace(call, obj["metadata"])
    return obj


async def _mutate(call: Call, attributes: Attributes) -> Object:
    assert attributes.new is not None
    managers = attributes.new["metadata"].get("managedFields")
    await call.collection.admission.mutate(attributes)
    ownership.undo_broken_entries(call, attributes.new, managers)
    return attributes.new


async def _insert(call: Call, slot: Slot, obj: Object) -> Record:
    collection = call.collection
    attributes = attributes_of(call, "CREATE", obj)
    metadata = obj["metadata"]
    metadata["uid"] = new_uid()
    metadata["creationTimestamp"] = timestamp(attributes.now)
    if "status" in call.resource.subresources and not collection.strategy.keeps_status_on_create:
        obj.pop("status", None)
        if not call.resource.is_custom:
            obj["status"] = zero_value(call.resource.schema.fields["status"].schema)

    async def write() -> Record:
        await preparation.for_create(collection, attributes)
        await collection.admission.validate(attributes)
        # Upstream checks this in storage, which a dry run does not reach.
        if metadata.get("resourceVersion", "0") != "0" and not call.dry_run:
            raise errors.bad_request("resourceVersion should not be set on objects to be created")
        return await slot.put(obj)

    return await _within_reservation(call, attributes, slot, write)


async def _overwrite(
    call: Call, attributes: Attributes, slot: Slot, part: Subresource | None, *, admit: bool
) -> Record:
    collection = call.collection
    obj = attributes.new
    old = attributes.old
    assert obj is not None and old is not None
    bodies.place(call, obj)
    _check_version(call, obj["metadata"], old["metadata"])
    # As upstream, before the strategy has had its say: a change that it will undo still moves the manager's time.
    ownership.keep_times_if_unchanged(call, obj, old)

    async def write() -> Record:
        await preparation.for_update(collection, attributes, part)
        if admit:
            await collection.admission.validate(attributes)
        if not is_released(collection.strategy.deletion, obj, old):
            return await slot.put(obj)
        await slot.remove()
        attributes.new = None
        return Record("", int(old["metadata"]["resourceVersion"]), *json.encode_stored(obj))

    return await _within_reservation(call, attributes, slot, write, reserve=part is None)


async def _update_projection(
    call: Call, slot: Slot, projection: Projection, transform: Transform, old: Object
) -> Object:
    admission = call.collection.admission
    view = scale_ownership.with_managers(call, projection.show(old), old)
    change = attributes_of(call, "UPDATE", await transform(view), view)
    await _mutate(call, change)
    assert change.new is not None
    if problems := list(projection.validate(change.new)):
        raise errors.invalid(call.kind.group, call.kind.kind, call.name, problems)
    await admission.validate(change)
    parent = json.deep_copy(old)
    if wanted_version := change.new["metadata"].get("resourceVersion"):
        parent["metadata"]["resourceVersion"] = wanted_version
    projection.absorb(change.new, parent)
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


async def _within_reservation(
    call: Call, attributes: Attributes, slot: Slot, write: Callable[[], Awaitable[Record]], *, reserve: bool = True
) -> Record:
    """Runs a write once the kind has authorized it and reserved what it needs, and tells the kind of a change."""
    strategy = call.collection.strategy
    finish = None
    if reserve and strategy.validation.authorize:
        await strategy.validation.authorize(strategy.context, attributes)
    if reserve and strategy.allocation:
        finish = await strategy.allocation.reserve(attributes)
    try:
        record = await write()
    except Exception as error:
        if finish:
            await finish(None if isinstance(error, OutcomeUnknownError) else False)
        raise
    if finish:
        await finish(slot.written)
    if slot.written:
        await strategy.committed(attributes)
    return record
