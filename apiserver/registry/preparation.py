"""Runs a kind's strategy on an object that is about to be stored: what the server sets, and what it refuses."""

from collections.abc import Awaitable, Callable, Iterable
from itertools import chain, islice

import msgspec

from apiserver.attributes import Attributes
from apiserver.codec.json import deep_copy, encode_sorted, is_same
from apiserver.meta import Object, errors
from apiserver.meta.addresses import STRICT_ONLY
from apiserver.meta.checks import each, holds
from apiserver.meta.metadata import check_metadata, check_metadata_update
from apiserver.meta.problems import MOST_PROBLEMS, Problem, under
from apiserver.patch import managers
from apiserver.registry.collection import Collection
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Subresource, carry_over
from apiserver.registry.validation import Validation

_STANDARD_FINALIZERS = ("kubernetes", "orphan", "foregroundDeletion")
_QUALIFIED_FINALIZERS = each(
    holds(
        lambda name: "/" in name or name in _STANDARD_FINALIZERS,
        "name is neither a standard finalizer name nor is it fully qualified",
    )
)
# More than fit in an answer's headers.
_MOST_WARNINGS = 1000
# Changes the object as the strategy says, and returns its problems.
_Prepare = Callable[[Subresource | None, Strategy, Object, Attributes], list[Problem]]
# One of the three functions below. Each raises ApiError for an object that is invalid.
Step = Callable[[Collection, Attributes, Subresource | None], Awaitable[None]]


def for_create(collection: Collection, attributes: Attributes, part: Subresource | None) -> Awaitable[None]:
    return _run(collection, attributes, _create, part)


def for_update(collection: Collection, attributes: Attributes, part: Subresource | None) -> Awaitable[None]:
    """Given a `part`, that prepares and validates the object in the strategy's place."""
    return _run(collection, attributes, _update, part)


def for_restore(collection: Collection, attributes: Attributes, part: Subresource | None) -> Awaitable[None]:
    """Validates it as an update that changes nothing, which allows all that an existing object may have."""
    return _run(collection, msgspec.structs.replace(attributes, old=deep_copy(attributes.new)), _restore, part)


async def _run(collection: Collection, attributes: Attributes, prepare: _Prepare, part: Subresource | None) -> None:
    strategy = collection.strategy
    obj = attributes.new
    assert obj is not None
    in_release = collection.context.release.run
    problems = await attributes.compute(in_release, prepare, part, strategy, obj, attributes)
    if problems and attributes.old:
        problems = _without_inherited_addresses(problems, attributes.old)
    if strategy.validation.conclude:
        await strategy.validation.conclude(collection.context, attributes, obj, attributes.old, problems)
    if problems:
        # An Event's validation error names the group that stores it, and not the group of the request.
        group = collection.stored.resource.group
        name = obj["metadata"].get("name", "")
        raise await attributes.compute(errors.invalid, group, collection.resource.kind, name, problems)
    attributes.warnings += await attributes.compute(in_release, _warnings, strategy, part, obj, attributes.old)


def _create(_: Subresource | None, strategy: Strategy, obj: Object, attributes: Attributes) -> list[Problem]:
    if strategy.generation_fields:
        obj["metadata"]["generation"] = 1
    _drop_repeated_owners(attributes, obj["metadata"])
    strategy.prepare_create(obj, attributes)
    _drop_disabled_fields(strategy, obj, None)
    problems = _metadata_problems(strategy.validation, obj["metadata"], None)
    problems += islice(strategy.validation.check(obj), MOST_PROBLEMS)
    return problems + _empty_field_problems(strategy.validation, obj, attributes)


def _update(part: Subresource | None, strategy: Strategy, obj: Object, attributes: Attributes) -> list[Problem]:
    old = attributes.old
    assert old is not None
    old_metadata = old["metadata"]
    carry_over(obj["metadata"], old_metadata, "generation")
    _drop_repeated_owners(attributes, obj["metadata"])
    if part:
        part.prepare(obj, old, attributes)
    else:
        if "status" in attributes.resource.subresources:
            carry_over(obj, old, "status")
        strategy.prepare_update(obj, old, attributes)
    if not part or part.drops_disabled_fields_since <= strategy.context.release.minor:
        _drop_disabled_fields(strategy, obj, old)
    metadata = obj["metadata"]
    for name in strategy.generation_fields:
        if not is_same(obj.get(name), old.get(name)):
            metadata["generation"] = old_metadata.get("generation", 0) + 1
    _keep_identity(metadata, old_metadata)
    validation = strategy.validation
    problems = _metadata_problems(validation, metadata, old_metadata)
    problems += under("metadata", check_metadata_update(metadata, old_metadata))
    if part:
        return problems + _not_inherited(strategy, part.validate(obj, old), old)
    if not (validation.reads_only_spec and _has_same_spec(obj, old)):
        problems += _not_inherited(strategy, validation.problems(obj, old), old)
    return problems + _empty_field_problems(validation, obj, attributes)


def _not_inherited(strategy: Strategy, found: Iterable[Problem], old: Object) -> list[Problem]:
    """An object that an earlier version or other gates let in can still be updated, and may keep what it has."""
    problems = list(islice(found, MOST_PROBLEMS))
    if not problems or strategy.resource.is_custom or len(problems) == MOST_PROBLEMS:
        return problems
    inherited = list(islice(strategy.validation.check(old), MOST_PROBLEMS))
    return [problem for problem in problems if problem not in inherited]


def _restore(_: Subresource | None, strategy: Strategy, obj: Object, attributes: Attributes) -> list[Problem]:
    if not managers.are_valid(obj["metadata"].get("managedFields", [])):
        del obj["metadata"]["managedFields"]
    problems = _metadata_problems(strategy.validation, obj["metadata"], None)
    return [*problems, *islice(strategy.validation.problems(obj, attributes.old), MOST_PROBLEMS)]


def _without_inherited_addresses(problems: list[Problem], old: Object) -> list[Problem]:
    """An address that was stored before StrictIPCIDRValidation does not stand in the way of an update."""
    if not any(problem.detail in STRICT_ONLY for problem in problems):
        return problems
    stored = encode_sorted(old)
    return [each for each in problems if each.detail not in STRICT_ONLY or encode_sorted(each.value) not in stored]


def _drop_disabled_fields(strategy: Strategy, obj: Object, old: Object | None) -> None:
    if not strategy.resource.is_custom:
        strategy.context.release.disabled_fields(strategy.resource).drop(obj, old)


def _warnings(strategy: Strategy, part: Subresource | None, obj: Object, old: Object | None) -> list[str]:
    if part and old:
        return list(islice(part.warnings(obj, old), _MOST_WARNINGS))
    warn = strategy.validation.warnings
    warnings = list(islice(warn(obj, old), _MOST_WARNINGS)) if warn else []
    if not strategy.resource.is_custom:
        for _, name, gate in strategy.context.release.inert_fields(strategy.resource).find(obj):
            warning = f"the field {name} is stored, but nothing in this cluster acts on it ({gate})"
            if warning not in warnings:
                warnings.append(warning)
    return warnings


def _empty_field_problems(validation: Validation, obj: Object, attributes: Attributes) -> list[Problem]:
    check = validation.check_empty_field
    if not check or not attributes.empty_fields:
        return []
    found = chain.from_iterable(check(path, obj, attributes.old) for path in attributes.empty_fields)
    return list(islice(found, MOST_PROBLEMS))


def _has_same_spec(obj: Object, old: Object) -> bool:
    return bool(obj["spec"] == old["spec"] and obj["metadata"].get("annotations") == old["metadata"].get("annotations"))


def _keep_identity(metadata: Object, old: Object) -> None:
    """Restores what a client may leave out of an update. What it sets differently is refused later."""
    metadata.pop("selfLink", None)
    carry_over(metadata, old, "creationTimestamp")
    if "deletionTimestamp" in old:
        carry_over(metadata, old, "deletionTimestamp")
    for name in ("uid", "deletionGracePeriodSeconds"):
        if name in old and name not in metadata:
            metadata[name] = old[name]


def _drop_repeated_owners(attributes: Attributes, metadata: Object) -> None:
    owners = metadata.get("ownerReferences", ())
    if len(owners) < 2:
        return
    distinct = {encode_sorted(owner): owner for owner in owners}
    if len(distinct) < len(owners):
        metadata["ownerReferences"] = list(distinct.values())
        attributes.warnings.append(".metadata.ownerReferences contains duplicate entries, of which one each is kept")


def _metadata_problems(validation: Validation, metadata: Object, old: Object | None) -> list[Problem]:
    problems = under("metadata", check_metadata(metadata, validation.check_name, old))
    if validation.demands_qualified_finalizers and "finalizers" in metadata:
        problems += under("metadata.finalizers", _QUALIFIED_FINALIZERS(metadata["finalizers"]))
    return problems
