"""Who may give an object an owner. It is off by default, and on in OpenShift."""

from apiserver.admission.plugin import Plugin
from apiserver.attributes import Attributes
from apiserver.meta import Object, errors
from apiserver.meta.requests import RequestInfo


class OwnerReferencesPermissionEnforcement(Plugin):
    """A new owner can get an object deleted, and a blocking reference can hold its owner's deletion up."""

    async def validate(self, attributes: Attributes) -> None:
        if attributes.new is None or (attributes.resource.name, attributes.subresource) == ("pods", "status"):
            return
        references = _references(attributes.new)
        old_references = _references(attributes.old or {})
        if references == old_references:
            return
        if attributes.operation != "CREATE" and not await self._may_delete(attributes):
            why = "cannot set an ownerRef on a resource you can't delete"
            raise errors.forbidden(attributes.resource, attributes.name, why)
        blocked_before = {each.get("uid") for each in old_references if each.get("blockOwnerDeletion")}
        for reference in references:
            if reference.get("blockOwnerDeletion") and reference.get("uid") not in blocked_before:
                await self._check_blocking(attributes, reference)

    async def _may_delete(self, attributes: Attributes) -> bool:
        info = RequestInfo(
            verb="delete",
            path="",
            group=attributes.resource.group,
            resource=attributes.resource.plural,
            subresource=attributes.subresource,
            namespace=attributes.namespace,
            name=attributes.name,
        )
        return await self.context.access.allows(attributes.user, info)

    async def _check_blocking(self, attributes: Attributes, reference: Object) -> None:
        owner = self.context.client.catalog.for_kind(reference.get("apiVersion", ""), reference.get("kind", ""))
        # An owner of an unknown kind takes the right to set any finalizer.
        info = RequestInfo(verb="update", path="", group="*", resource="*", subresource="finalizers", name="*")
        if owner:
            info.group = owner.group
            info.resource = owner.plural
            info.name = reference.get("name", "")
            info.namespace = attributes.namespace if owner.namespaced else ""
        if not await self.context.access.allows(attributes.user, info):
            why = "cannot set blockOwnerDeletion if an ownerReference refers to a resource you can't set finalizers on"
            raise errors.forbidden(attributes.resource, attributes.name, why)


def _references(obj: Object) -> list[Object]:
    return obj.get("metadata", {}).get("ownerReferences") or []
