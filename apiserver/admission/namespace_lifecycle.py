"""Objects are written only in namespaces that exist, and created only in those that are not being deleted."""

from apiserver.admission.namespaces import Namespaces
from apiserver.admission.plugin import Plugin
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import errors
from apiserver.meta.checks import at

IMMORTAL = ("default", "kube-system", "kube-public")


class NamespaceLifecycle(Plugin):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._namespaces = Namespaces(context)

    async def mutate(self, attributes: Attributes) -> None:
        if attributes.operation == "DELETE":
            if attributes.resource.name == "namespaces" and attributes.name in IMMORTAL:
                raise errors.forbidden(attributes.resource, attributes.name, "this namespace may not be deleted")
            return
        # An access review must not give away which namespaces exist.
        if not attributes.namespace or attributes.resource.plural == "localsubjectaccessreviews":
            return
        namespace = await self._namespaces.find(attributes.namespace)
        if namespace is None:
            raise errors.not_found(self.context.client.resource("namespaces"), attributes.namespace)
        if attributes.operation == "CREATE" and at(namespace, "status", "phase") == "Terminating":
            why = f"unable to create new content in namespace {attributes.namespace} because it is being terminated"
            message = f"namespace {attributes.namespace} is being terminated"
            cause = {"reason": "NamespaceTerminating", "message": message, "field": "metadata.namespace"}
            name = attributes.name or at(attributes.new, "metadata", "generateName") or "Unknown"
            raise errors.forbidden(attributes.resource, name, why, [cause])
