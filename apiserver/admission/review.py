"""A write as webhooks and policies see it, in whichever version of its resource they ask for."""

from functools import cached_property

from apiserver.auth.identities import user_info
from apiserver.catalog.resources import Kind, Resource
from apiserver.meta import Object
from apiserver.registry.calls import Attempt
from apiserver.registry.collection import Collection
from apiserver.registry.strategy import Context


class Review:
    def __init__(self, context: Context, attempt: Attempt) -> None:
        self.context, self.attempt, self.call = context, attempt, attempt.call
        self.is_namespace = self.call.resource.name == "namespaces"
        self.name = attempt.name
        # A namespace counts as being inside itself.
        self.namespace = self.name if self.is_namespace else self.call.namespace
        self._namespace_object: Object | None = None

    @cached_property
    def equivalents(self) -> list[Collection]:
        """The other versions through which the same objects can be written."""
        registry, own, subresource = self.context.client.registry, self.call.resource, self.call.subresource
        others = [r for r in registry.catalog if r.key_prefix == own.key_prefix and r.api_version != own.api_version]
        found = [registry.collection(r.api_version, r.plural) for r in others if subresource in ("", *r.subresources)]
        return [collection for collection in found if collection]

    async def namespace_object(self) -> Object | None:
        """The namespace that the object is in."""
        if self._namespace_object is None and self.call.namespace:
            self._namespace_object = await self.context.client.recent("namespaces", self.call.namespace)
        return self._namespace_object

    async def namespace_labels(self) -> dict[str, str] | None:
        namespace = (self.attempt.new or self.attempt.old) if self.is_namespace else await self.namespace_object()
        labels: dict[str, str] | None = namespace["metadata"].get("labels") if namespace else None
        return labels

    async def request(self, version: Collection) -> Object:
        """An AdmissionRequest, but for its uid."""
        call, attempt = self.call, self.attempt
        optional = {
            "subResource": call.subresource,
            "requestSubResource": call.subresource,
            "name": self.name,
            "namespace": self.namespace,
        }
        return {
            "kind": _kind(version.resource.subresources[call.subresource] if call.subresource else version.resource),
            "resource": _resource(version.resource),
            "requestKind": _kind(call.kind),
            "requestResource": _resource(call.resource),
            **{field: value for field, value in optional.items() if value},
            "operation": attempt.operation,
            "userInfo": user_info(call.user),
            "object": attempt.new and await self.convert(attempt.new, call.collection, version),
            "oldObject": attempt.old and await self.convert(attempt.old, call.collection, version),
            "dryRun": call.dry_run,
            "options": self._options(),
        }

    async def convert(self, obj: Object, source: Collection, target: Collection) -> Object:
        # A Scale is the same in every version of its parent.
        if source is target or self.call.kind.kind != self.call.resource.kind:
            return obj
        stored = await source.strategy.to_stored(obj)
        if stored["apiVersion"] == target.resource.api_version:
            return stored
        return (await target.strategy.from_stored([stored]))[0]

    def _options(self) -> Object | None:
        operation, call = self.attempt.operation, self.call
        if operation == "CONNECT":
            return None
        stated: Object = {"dryRun": ["All"] if call.dry_run else None}
        if deleting := self.attempt.delete_options:
            preconditions = _without_nulls({"uid": deleting.uid, "resourceVersion": deleting.resource_version})
            granted = call.collection.strategy.grace_seconds(self.attempt.old or {}, deleting.grace_seconds)
            stated |= {
                "gracePeriodSeconds": deleting.grace_seconds if granted is None else granted,
                "preconditions": preconditions or None,
                "orphanDependents": deleting.orphan_dependents,
                "propagationPolicy": deleting.propagation,
            }
        else:
            stated |= {
                name: getattr(call, "query", {}).get(name) or None for name in ("fieldManager", "fieldValidation")
            }
        return {"kind": f"{operation.title()}Options", "apiVersion": "meta.k8s.io/v1", **_without_nulls(stated)}


def _without_nulls(mapping: Object) -> Object:
    return {key: value for key, value in mapping.items() if value is not None}


def _kind(kind: Kind) -> Object:
    return {"group": kind.group, "version": kind.version, "kind": kind.kind}


def _resource(resource: Resource) -> Object:
    return {"group": resource.group, "version": resource.version, "resource": resource.plural}
