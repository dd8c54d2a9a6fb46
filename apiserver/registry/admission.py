"""A call as admission and strategies see it."""

from typing import Any

import msgspec

from apiserver.attributes import Attributes, Operation, Refusal
from apiserver.catalog.resources import Resource
from apiserver.meta import Object
from apiserver.registry import bodies
from apiserver.registry.calls import Call
from apiserver.registry.collection import Collection


def attributes_of(call: Call, operation: Operation, new: Object | None = None, old: Object | None = None) -> Attributes:
    return Attributes(
        operation,
        call.user,
        call.resource,
        call.subresource,
        call.namespace,
        call.name,
        call.dry_run,
        call.query,
        call.warnings,
        call.audit_annotations,
        call.collection.context.clock.now(),
        _Versions(call),
        call.is_large,
        call.empty_fields,
        call.author,
        call.is_patch,
        new,
        old,
    )


async def admit(call: Call, attributes: Attributes) -> None:
    """Runs mutating and then validating admission, for a request that has nothing to prepare between them."""
    await call.collection.admission.mutate(attributes)
    await call.collection.admission.validate(attributes)


class _Versions(msgspec.Struct):
    _call: Call

    def equivalents(self) -> list[Resource]:
        own = self._call.resource
        others = [each.resource for each in self._call.collection.versions.values()]
        others = [resource for resource in others if resource.api_version != own.api_version]
        return [resource for resource in others if self._call.subresource in ("", *resource.subresources)]

    async def convert(self, obj: Object, source: Resource, target: Resource) -> Object:
        # A Scale is the same in every version of its parent.
        if source is target or self._call.kind.kind != self._call.resource.kind:
            return obj
        stored = await self._collection(source).to_stored(obj)
        if stored["apiVersion"] == target.api_version:
            return stored
        return (await self._collection(target).from_stored([stored]))[0]

    async def decode(self, value: Any, version: Resource, refuse: Refusal, *, strict: bool = False) -> Object:
        call = self._call.copy_with(
            collection=self._collection(version), field_validation="Strict" if strict else "Ignore"
        )
        obj = await bodies.read(call, value, [], refuse)
        self._call.is_large = call.is_large
        return obj

    def _collection(self, version: Resource) -> Collection:
        own = self._call.collection
        return own if version is own.resource else own.versions[version.api_version]
