"""Runs a kind's rules on an object that is about to be stored: what the server sets, and what it refuses."""

from collections.abc import Iterable

from apiserver.codec.json import deep_copy, encode_sorted
from apiserver.meta import Object, errors
from apiserver.meta.metadata import check_metadata, check_metadata_update
from apiserver.meta.problems import Problem, Problems, under
from apiserver.patch import managers
from apiserver.registry.calls import Call
from apiserver.registry.subresources import Facet, carry_over

_STANDARD_FINALIZERS = ("kubernetes", "orphan", "foregroundDeletion")


async def for_create(call: Call, obj: Object) -> None:
    strategy = call.collection.strategy
    if strategy.generation_fields:
        obj["metadata"]["generation"] = 1
    _drop_repeated_owners(call, obj["metadata"])
    strategy.prepare_create(obj, call)
    await _conclude(call, obj, None, [*_metadata_problems(call, obj["metadata"]), *strategy.validate(obj)])
    call.warnings += strategy.warnings(obj, None)


async def for_update(call: Call, obj: Object, old: Object, facet: Facet | None) -> None:
    strategy, metadata, old_metadata = call.collection.strategy, obj["metadata"], old["metadata"]
    carry_over(metadata, old_metadata, "generation")
    _drop_repeated_owners(call, metadata)
    if facet:
        facet.prepare(obj, old, call)
    else:
        if "status" in call.resource.subresources:
            carry_over(obj, old, "status")
        strategy.prepare_update(obj, old, call)
    metadata = obj["metadata"]
    if _differs(obj, old, strategy.generation_fields):
        metadata["generation"] = old_metadata.get("generation", 0) + 1
    _keep_identity(metadata, old_metadata)
    problems = [
        *_metadata_problems(call, metadata),
        *under("metadata", check_metadata_update(metadata, old_metadata)),
    ]
    problems += facet.validate(obj, old) if facet else strategy.validate_update(obj, old)
    await _conclude(call, obj, old, problems)
    call.warnings += (facet or strategy).warnings(obj, old)


async def for_restore(call: Call, obj: Object) -> None:
    """Judges it as an update that changes nothing, which allows all that an existing object may have."""
    if not managers.are_valid(obj["metadata"].get("managedFields", [])):
        del obj["metadata"]["managedFields"]
    problems = call.collection.strategy.validate_update(obj, deep_copy(obj))
    await _conclude(call, obj, obj, [*_metadata_problems(call, obj["metadata"]), *problems])


def _differs(obj: Object, old: Object, names: Iterable[str]) -> bool:
    return any(encode_sorted(obj.get(name)) != encode_sorted(old.get(name)) for name in names)


def _keep_identity(metadata: Object, old: Object) -> None:
    """Restores what a client may leave out of an update. What it sets differently is refused later."""
    metadata.pop("selfLink", None)
    carry_over(metadata, old, "creationTimestamp")
    if "deletionTimestamp" in old:
        carry_over(metadata, old, "deletionTimestamp")
    carry_over(metadata, old, *(name for name in ("uid", "deletionGracePeriodSeconds") if name not in metadata))


def _drop_repeated_owners(call: Call, metadata: Object) -> None:
    owners = metadata.get("ownerReferences", ())
    if len(owners) > 1 and len(distinct := {encode_sorted(owner): owner for owner in owners}) < len(owners):
        metadata["ownerReferences"] = list(distinct.values())
        call.warnings.append(".metadata.ownerReferences contains duplicate entries, of which one each is kept")


def _metadata_problems(call: Call, metadata: Object) -> Problems:
    problems = under("metadata", check_metadata(metadata, call.collection.strategy.check_name))
    if call.collection.strategy.demands_qualified_finalizers:
        for index, name in enumerate(metadata.get("finalizers", ())):
            if "/" not in name and name not in _STANDARD_FINALIZERS:
                why = "name is neither a standard finalizer name nor is it fully qualified"
                problems.append(Problem("FieldValueInvalid", f"metadata.finalizers[{index}]", name, why))
    return problems


async def _conclude(call: Call, obj: Object, old: Object | None, problems: list[Problem]) -> None:
    await call.collection.strategy.conclude(call, obj, old, problems)
    if problems:
        # An Event is refused in the name of the group that stores it.
        group = call.collection.stored.resource.group
        raise errors.invalid(group, call.resource.kind, obj["metadata"].get("name", ""), problems)
