"""A write as webhooks and policies see it, in whichever version of its resource they ask for."""

from functools import cached_property
from typing import NamedTuple

from apiserver.admission.namespaces import Namespaces
from apiserver.attributes import Attributes, Operation
from apiserver.auth.identities import user_info
from apiserver.catalog.normalise import with_empty_fields
from apiserver.catalog.resources import Kind, Resource
from apiserver.context import Context
from apiserver.meta import Object


class Action(NamedTuple):
    """What rules ask of a write, apart from its API version and its object's name."""

    operation: Operation
    plural: str
    subresource: str
    is_namespaced: bool


def action_of(attributes: Attributes) -> Action:
    resource = attributes.resource
    return Action(attributes.operation, resource.plural, attributes.subresource, resource.namespaced)


class Review:
    def __init__(self, context: Context, attributes: Attributes) -> None:
        self.context = context
        self.attributes = attributes
        self.action = action_of(attributes)
        self.is_namespace = self.attributes.resource.name == "namespaces"
        self.name = attributes.name
        # A namespace counts as being inside itself.
        self.namespace = self.name if self.is_namespace else self.attributes.namespace
        self._namespace_object: Object | None = None

    @cached_property
    def equivalents(self) -> list[Resource]:
        """The other versions through which the same objects can be written."""
        return self.attributes.versions.equivalents()

    async def namespace_object(self) -> Object | None:
        """The namespace that the object is in."""
        if self._namespace_object is None and self.attributes.namespace:
            self._namespace_object = await Namespaces(self.context).find(self.attributes.namespace)
        return self._namespace_object

    async def namespace_labels(self) -> dict[str, str] | None:
        namespace = (self.attributes.new or self.attributes.old) if self.is_namespace else await self.namespace_object()
        labels: dict[str, str] | None = namespace["metadata"].get("labels") if namespace else None
        return labels

    async def request(self, version: Resource) -> Object:
        """An AdmissionRequest without its uid."""
        attributes = self.attributes
        convert = attributes.versions.convert
        new = attributes.new and await convert(attributes.new, attributes.resource, version)
        if new and attributes.empty_fields and not version.is_custom:
            new = await attributes.compute(with_empty_fields, attributes.kind.schema, new, attributes.empty_fields)
        optional = {
            "subResource": attributes.subresource,
            "requestSubResource": attributes.subresource,
            "name": self.name,
            "namespace": self.namespace,
        }
        return {
            "kind": _kind(version.subresources[attributes.subresource] if attributes.subresource else version),
            "resource": _resource(version),
            "requestKind": _kind(attributes.kind),
            "requestResource": _resource(attributes.resource),
            **{field: value for field, value in optional.items() if value},
            "operation": attributes.operation,
            "userInfo": user_info(attributes.user),
            "object": new,
            "oldObject": attributes.old and await convert(attributes.old, attributes.resource, version),
            "dryRun": attributes.dry_run,
            "options": self._options(),
        }

    def _options(self) -> Object | None:
        operation = self.attributes.operation
        attributes = self.attributes
        if operation == "CONNECT":
            return None
        stated: Object = {"dryRun": ["All"] if attributes.dry_run else None}
        if deleting := self.attributes.delete_options:
            preconditions = _without_nulls({"uid": deleting.uid, "resourceVersion": deleting.resource_version})
            stated |= {
                "gracePeriodSeconds": deleting.grace_seconds,
                "preconditions": preconditions or None,
                "orphanDependents": deleting.orphan_dependents,
                "propagationPolicy": deleting.propagation,
            }
        else:
            stated |= {name: attributes.query.get(name) or None for name in ("fieldManager", "fieldValidation")}
        return {"kind": f"{operation.title()}Options", "apiVersion": "meta.k8s.io/v1", **_without_nulls(stated)}


def _without_nulls(mapping: Object) -> Object:
    return {key: value for key, value in mapping.items() if value is not None}


def _kind(kind: Kind) -> Object:
    return {"group": kind.group, "version": kind.version, "kind": kind.kind}


def _resource(resource: Resource) -> Object:
    return {"group": resource.group, "version": resource.version, "resource": resource.plural}
