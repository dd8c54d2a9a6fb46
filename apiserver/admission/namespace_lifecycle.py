"""Objects are written only in namespaces that exist, and created only in those that are not being deleted."""

from apiserver.admission.plugin import Plugin
from apiserver.meta import errors
from apiserver.meta.checks import at
from apiserver.registry.calls import Attempt

IMMORTAL = ("default", "kube-system", "kube-public")
# A namespace's one selectable field of its own.
_PHASE = -1


class NamespaceLifecycle(Plugin):
    async def mutate(self, attempt: Attempt) -> None:
        call, client = attempt.call, self.context.client
        if attempt.operation == "DELETE":
            if call.resource.name == "namespaces" and call.name in IMMORTAL:
                raise errors.forbidden(call.resource, call.name, "this namespace may not be deleted")
            return
        # An access review must not give away which namespaces exist.
        if not call.namespace or call.resource.plural == "localsubjectaccessreviews":
            return
        namespace = await client.recent_record("namespaces", call.namespace)
        if namespace is None:
            raise errors.not_found(client.registry.find("namespaces").resource, call.namespace)
        if attempt.operation == "CREATE" and namespace.fields[_PHASE] == "Terminating":
            why = f"unable to create new content in namespace {call.namespace} because it is being terminated"
            message = f"namespace {call.namespace} is being terminated"
            cause = {"reason": "NamespaceTerminating", "message": message, "field": "metadata.namespace"}
            name = attempt.name or at(attempt.new, "metadata", "generateName") or "Unknown"
            raise errors.forbidden(call.resource, name, why, [cause])
