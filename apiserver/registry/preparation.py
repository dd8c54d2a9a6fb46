"""Runs a kind's strategy on an object that is about to be stored: what the server sets, and what it refuses."""

from collections.abc import Iterable
from dataclasses import replace

from apiserver.attributes import Attributes
from apiserver.codec.json import deep_copy, encode_sorted
from apiserver.meta import Object, errors
from apiserver.meta.metadata import check_metadata, check_metadata_update
from apiserver.meta.problems import Problem, under
from apiserver.patch import managers
from apiserver.registry.collection import Collection
from apiserver.registry.subresources import Subresource, carry_over
from apiserver.registry.validation import Validation

_STANDARD_FINALIZERS = ("kubernetes", "orphan", "foregroundDeletion")


async def for_create(collection: Collection, attributes: Attributes) -> None:
    strategy = collection.strategy
    obj = attributes.new
    assert obj is not None
    if strategy.generation_fields:
        obj["metadata"]["generation"] = 1
    _drop_repeated_owners(attributes, obj["metadata"])
    strategy.prepare_create(obj, attributes)
    validation = strategy.validation
    await _conclude(collection, attributes, [*_metadata_problems(validation, obj["metadata"]), *validation.check(obj)])
    if validation.warnings:
        attributes.warnings += validation.warnings(obj, None)


async def for_update(collection: Collection, attributes: Attributes, part: Subresource | None) -> None:
    """Given a `part`, that prepares and validates the object in the strategy's place."""
    strategy = collection.strategy
    obj, old = attributes.new, attributes.old
    assert obj is not None and old is not None
    old_metadata = old["metadata"]
    carry_over(obj["metadata"], old_metadata, "generation")
    _drop_repeated_owners(attributes, obj["metadata"])
    if part:
        part.prepare(obj, old, attributes)
    else:
        if "status" in attributes.resource.subresources:
            carry_over(obj, old, "status")
        strategy.prepare_update(obj, old, attributes)
    metadata = obj["metadata"]
    if _differs(obj, old, strategy.generation_fields):
        metadata["generation"] = old_metadata.get("generation", 0) + 1
    _keep_identity(metadata, old_metadata)
    validation = strategy.validation
    problems = _metadata_problems(validation, metadata)
    problems += under("metadata", check_metadata_update(metadata, old_metadata))
    problems += part.validate(obj, old) if part else validation.problems(obj, old)
    await _conclude(collection, attributes, problems)
    if part:
        attributes.warnings += part.warnings(obj, old)
    elif validation.warnings:
        attributes.warnings += validation.warnings(obj, old)


async def for_restore(collection: Collection, attributes: Attributes) -> None:
    """Judges it as an update that changes nothing, which allows all that an existing object may have."""
    obj = attributes.new
    assert obj is not None
    if not managers.are_valid(obj["metadata"].get("managedFields", [])):
        del obj["metadata"]["managedFields"]
    validation = collection.strategy.validation
    problems = [*_metadata_problems(validation, obj["metadata"]), *validation.problems(obj, deep_copy(obj))]
    await _conclude(collection, replace(attributes, old=obj), problems)


def _differs(obj: Object, old: Object, names: Iterable[str]) -> bool:
    return any(encode_sorted(obj.get(name)) != encode_sorted(old.get(name)) for name in names)


def _keep_identity(metadata: Object, old: Object) -> None:
    """Restores what a client may leave out of an update. What it sets differently is refused later."""
    metadata.pop("selfLink", None)
    carry_over(metadata, old, "creationTimestamp")
    if "deletionTimestamp" in old:
        carry_over(metadata, old, "deletionTimestamp")
    carry_over(metadata, old, *(name for name in ("uid", "deletionGracePeriodSeconds") if name not in metadata))


def _drop_repeated_owners(attributes: Attributes, metadata: Object) -> None:
    owners = metadata.get("ownerReferences", ())
    if len(owners) < 2:
        return
    distinct = {encode_sorted(owner): owner for owner in owners}
    if len(distinct) < len(owners):
        metadata["ownerReferences"] = list(distinct.values())
        attributes.warnings.append(".metadata.ownerReferences contains duplicate entries, of which one each is kept")


def _metadata_problems(validation: Validation, metadata: Object) -> list[Problem]:
    problems = under("metadata", check_metadata(metadata, validation.check_name))
    if validation.demands_qualified_finalizers:
        for index, name in enumerate(metadata.get("finalizers", ())):
            if "/" not in name and name not in _STANDARD_FINALIZERS:
                why = "name is neither a standard finalizer name nor is it fully qualified"
                problems.append(Problem("FieldValueInvalid", f"metadata.finalizers[{index}]", name, why))
    return problems


async def _conclude(collection: Collection, attributes: Attributes, problems: list[Problem]) -> None:
    obj = attributes.new
    assert obj is not None
    if conclude := collection.strategy.validation.conclude:
        await conclude(collection.context, attributes, obj, attributes.old, problems)
    if problems:
        # An Event is refused in the name of the group that stores it.
        group = collection.stored.resource.group
        raise errors.invalid(group, collection.resource.kind, obj["metadata"].get("name", ""), problems)
