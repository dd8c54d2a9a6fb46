"""Deletion: at once, after a grace period, or when the last finalizer is gone."""

from typing import NamedTuple

import msgspec

from apiserver.cacher.records import Record
from apiserver.codec import json
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.metadata import FOREGROUND, ORPHAN
from apiserver.meta.options import DeleteOptions, ListOptions, refuse_options
from apiserver.meta.times import epoch_seconds, timestamp
from apiserver.registry import admission, queries
from apiserver.registry.calls import Call
from apiserver.registry.deletion import Deletion
from apiserver.registry.slot import Slot
from apiserver.turns import give_way

_BY_ORPHAN_DEPENDENTS = {True: "Orphan", False: "Background", None: None}
_FINALIZER_OF = {"Orphan": ORPHAN, "Foreground": FOREGROUND}


class Outcome(NamedTuple):
    answer: Record | Object
    # False if the object stays, for its finalizers or its grace period.
    removed: bool


async def delete(call: Call, options: DeleteOptions, *, admit: bool = True) -> Outcome:
    """Without `admit`, the delete is the server's own, on behalf of a call that admission has already seen."""
    refuse_options("DeleteOptions", options.problems())
    strategy = call.collection.strategy
    deletion = strategy.deletion
    if deletion.warnings and not call.is_part_of_collection:
        call.warnings += deletion.warnings(options)
    # Set once this delete has marked the object: that write must not fail its own precondition on a retry.
    marked_uid: str | None = None
    last: Record

    async def attempt(slot: Slot) -> Outcome:
        nonlocal marked_uid, last
        old = await slot.current()
        if marked_uid and (old is None or old["metadata"].get("uid") != marked_uid):
            return Outcome(last, removed=True)
        if old is None or slot.record is None:
            raise errors.not_found(call.resource, call.name)
        attributes = admission.attributes_of(call, "DELETE", old=old)
        if not marked_uid:
            _check_preconditions(call, options, old["metadata"])
            if deletion.check:
                deletion.check(attributes)
            if admit:
                attributes.delete_options = _as_granted(deletion, options, old)
                await admission.admit(call, attributes)
        obj = json.deep_copy(old)
        lingers = mark(deletion, obj, options, attributes.now)
        last = await call.collection.show_one(slot.record)
        # Watchers see a graceful kind marked even when it goes at once.
        if obj != old and (lingers or "deletionGracePeriodSeconds" in obj["metadata"]):
            last = await slot.put(obj)
            marked_uid = obj["metadata"].get("uid")
            if slot.written:
                await strategy.committed(msgspec.structs.replace(attributes, new=obj))
        if lingers:
            return Outcome(last, removed=False)
        revision = await slot.remove()
        if slot.written:
            await strategy.committed(attributes)
        if deletion.returns_object:
            return Outcome(last.at(revision), removed=True)
        details = errors.identify(call.resource.group, call.resource.plural, call.name)
        return Outcome(errors.success({**details, "uid": old["metadata"].get("uid", "")}), removed=True)

    return await Slot(call, call.name).retrying(attempt)


async def delete_collection(call: Call, options: DeleteOptions, selecting: ListOptions) -> queries.Items:
    """Deletes one object after another, and returns them as they were."""
    refuse_options("DeleteOptions", options.problems())
    if warnings := call.collection.strategy.deletion.warnings:
        call.warnings += warnings(options)
    items = await queries.select(call, selecting)
    for record in items.records:
        # The embedded store never makes a write wait, so nothing else would get a turn.
        await give_way()
        metadata = record.decode()["metadata"]
        try:
            one = call.copy_with(
                namespace=metadata.get("namespace", ""), name=metadata["name"], is_part_of_collection=True
            )
            await delete(one, options)
        except ApiError as error:
            if error.reason != "NotFound":
                raise
    return items


def _as_granted(deletion: Deletion, options: DeleteOptions, obj: Object) -> DeleteOptions:
    """Admission sees the grace period that the object will get, not the one that was asked for."""
    if not deletion.grace_seconds:
        return options
    return msgspec.structs.replace(options, grace_seconds=deletion.grace_seconds(obj, options.grace_seconds))


def is_released(deletion: Deletion, obj: Object, old: Object) -> bool:
    """Whether an update removes the last finalizer, or whatever else kept a deleted object in storage."""
    before = old["metadata"]
    waited = "deletionTimestamp" in before and not before.get("deletionGracePeriodSeconds")
    return waited and not obj["metadata"].get("finalizers") and not deletion.is_held(obj)


def mark(deletion: Deletion, obj: Object, options: DeleteOptions, now: float) -> bool:
    """Changes an object as a delete does. True if it is to stay in storage for now."""
    metadata = obj["metadata"]
    is_first = "deletionTimestamp" not in metadata
    if is_first and deletion.start_terminating:
        deletion.start_terminating(obj, now)
        metadata["deletionTimestamp"] = timestamp(now)
        _apply_propagation(deletion, metadata, options)
        return True
    if deletion.is_held(obj):
        return True
    requested = options.grace_seconds if options.grace_seconds is None or options.grace_seconds >= 0 else 1
    grace = metadata.get("deletionGracePeriodSeconds", 0)
    if is_first and deletion.grace_seconds:
        granted = deletion.grace_seconds(obj, requested)
        _set_deadline(metadata, now + granted, granted)
    elif grace:
        if requested is None or requested >= grace:
            return True
        deadline = epoch_seconds(metadata["deletionTimestamp"]) - grace + requested
        _set_deadline(metadata, max(deadline, now), min(requested, 1) if deadline < now else requested)
    _apply_propagation(deletion, metadata, options)
    if "finalizers" in metadata and "deletionGracePeriodSeconds" not in metadata:
        _set_deadline(metadata, now if is_first else epoch_seconds(metadata["deletionTimestamp"]), 0)
    return "finalizers" in metadata or bool(metadata.get("deletionGracePeriodSeconds"))


def _set_deadline(metadata: Object, deadline: float, grace: int) -> None:
    if "deletionTimestamp" not in metadata and metadata.get("generation"):
        metadata["generation"] += 1
    metadata["deletionTimestamp"] = timestamp(deadline)
    metadata["deletionGracePeriodSeconds"] = grace


def _apply_propagation(deletion: Deletion, metadata: Object, options: DeleteOptions) -> None:
    """The options' propagation policy overrides an existing finalizer, which overrides the kind's default."""
    if deletion.default_propagation is None:
        return
    finalizers = metadata.pop("finalizers", [])
    present = next((policy for policy, name in _FINALIZER_OF.items() if name in finalizers), None)
    older_spelling = _BY_ORPHAN_DEPENDENTS[options.orphan_dependents]
    wanted = _FINALIZER_OF.get(older_spelling or options.propagation or present or deletion.default_propagation)
    finalizers = [name for name in finalizers if name == wanted or name not in _FINALIZER_OF.values()]
    if wanted and wanted not in finalizers:
        finalizers.append(wanted)
    if finalizers:
        metadata["finalizers"] = finalizers


def _check_preconditions(call: Call, options: DeleteOptions, metadata: Object) -> None:
    for label, field, wanted in (
        ("UID", "uid", options.uid),
        ("ResourceVersion", "resourceVersion", options.resource_version),
    ):
        if wanted is not None and wanted != metadata.get(field):
            why = f"the {label} in the precondition ({wanted}) does not match: the object has {metadata.get(field)}"
            # Upstream names the kind here, where it elsewhere names the resource.
            raise errors.conflict(_KindAsResource(call.resource.group, call.resource.kind), call.name, why)


class _KindAsResource(NamedTuple):
    group: str
    plural: str
