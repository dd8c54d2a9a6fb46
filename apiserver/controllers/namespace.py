"""Empties a namespace that is being deleted, and then lets it go."""

from collections import Counter
from dataclasses import dataclass, field

from apiserver.client.objects import is_deleting, key_of
from apiserver.client.protocols import Key
from apiserver.client.writes import remove
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.controllers.every_resource import EveryResource
from apiserver.meta import Object
from apiserver.meta.conditions import with_condition
from apiserver.meta.errors import ApiError
from apiserver.meta.metadata import NAMESPACE_CONTENT
from apiserver.meta.times import epoch_seconds
from apiserver.turns import give_way

# For what ends with no change to tell of it: a grace period, or a webhook that refuses a deletion.
_RECHECK_SECONDS = 1.0
# Each condition's reason when it holds, and when it does not.
_REASONS = {
    "NamespaceDeletionDiscoveryFailure": ("DiscoveryFailed", "ResourcesDiscovered"),
    "NamespaceDeletionGroupVersionParsingFailure": ("GroupVersionParsingFailed", "ParsedGroupVersions"),
    "NamespaceDeletionContentFailure": ("ContentDeletionFailed", "ContentDeleted"),
    "NamespaceContentRemaining": ("SomeResourcesRemain", "ContentRemoved"),
    "NamespaceFinalizersRemaining": ("SomeFinalizersRemain", "ContentHasNoFinalizers"),
}


@dataclass
class _Remains:
    """What keeps a namespace from going."""

    # As upstream, no condition tells of pods, or of what waits for them.
    has_pods: bool = False
    failures: list[str] = field(default_factory=list)
    resources: Counter[str] = field(default_factory=Counter)
    finalizers: Counter[str] = field(default_factory=Counter)

    def messages(self) -> dict[str, str]:
        """By the type of each condition that holds."""
        messages = {}
        if self.failures:
            messages["NamespaceDeletionContentFailure"] = "; ".join(self.failures)
        if self.resources:
            messages["NamespaceContentRemaining"] = "Some resources are remaining: " + _tally(self.resources, "has")
        if self.finalizers:
            messages["NamespaceFinalizersRemaining"] = "finalizers remaining: " + _tally(self.finalizers, "in")
        return messages


def _tally(counts: Counter[str], verb: str) -> str:
    return ", ".join(f"{name} {verb} {count} resource instances" for name, count in sorted(counts.items()))


class NamespaceController(Controller):
    resource = "namespaces"
    component = "namespace-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._emptying: set[str] = set()
        self._follows_content = False

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if is_deleting(new or old or {}):
            super().on_change(old, new)

    def _on_content_change(self, resource: str, old: Object | None, new: Object | None) -> None:
        if old and not new and key_of(old)[0] in self._emptying:
            self.queue.add(("", key_of(old)[0]))

    async def forget(self, key: Key) -> None:
        self._emptying.discard(key[1])

    async def reconcile(self, obj: Object) -> None:
        name = obj["metadata"]["name"]
        finalizers = obj["spec"].get("finalizers", ())
        if not is_deleting(obj) or NAMESPACE_CONTENT not in finalizers:
            self._emptying.discard(name)
            return
        self._emptying.add(name)
        if not self._follows_content:
            # Most servers never delete a namespace, and their writes need not pay for this handler.
            self.subscriptions.append(EveryResource(self.informers, self._on_content_change).stop)
            self._follows_content = True
        remains = await self._empty(name)
        if remains.has_pods or remains.failures or remains.resources:
            self.queue.requeue_after(key_of(obj), _RECHECK_SECONDS)
            await self._report(obj, remains.messages())
        else:
            rest = [finalizer for finalizer in finalizers if finalizer != NAMESPACE_CONTENT]
            await self.client.update(self.resource, {**obj, "spec": {"finalizers": rest}}, "finalize")

    async def _empty(self, namespace: str) -> _Remains:
        remains = _Remains()
        resources = [resource for resource in self.informers.stored_resources() if resource.namespaced]
        # Pods go first, so that none outlives the policies that confine it.
        for resource in sorted(resources, key=lambda resource: resource.name != "pods"):
            try:
                left = await self._delete_all(resource.name, namespace)
            except ApiError as error:
                remains.failures.append(error.message)
                continue
            if left and resource.name == "pods":
                remains.has_pods = True
                break
            for obj in left:
                remains.resources[f"{resource.plural}.{resource.group}"] += 1
                remains.finalizers.update(obj["metadata"].get("finalizers", ()))
        return remains

    async def _delete_all(self, resource: str, namespace: str) -> list[Object]:
        """Returns what is left."""
        informer = self.informers.metadata_informer(resource)
        await informer.sync()
        for obj in informer.objects(namespace):
            if resource == "pods" and await self._is_abandoned(obj):
                await remove(self.client, resource, obj, grace_seconds=0)
            elif not is_deleting(obj):
                await remove(self.client, resource, obj)
            await give_way()
        await informer.sync()
        return informer.objects(namespace)

    async def _is_abandoned(self, cached: Object) -> bool:
        """No kubelet will confirm a pod's end: its node does not exist, or has let the grace period pass."""
        namespace, name = key_of(cached)
        pod = await self.client.recent("pods", name, namespace)
        if not pod or "nodeName" not in pod["spec"] or pod["metadata"].get("deletionGracePeriodSeconds") == 0:
            return False
        if is_deleting(pod) and epoch_seconds(pod["metadata"]["deletionTimestamp"]) <= self.clock.now():
            return True
        return not await self.client.recent("nodes", pod["spec"]["nodeName"])

    async def _report(self, namespace: Object, messages: dict[str, str]) -> None:
        conditions = namespace["status"].get("conditions", [])
        for type_, (holds, does_not_hold) in _REASONS.items():
            if type_ in messages:
                wanted = {"type": type_, "status": "True", "reason": holds, "message": messages[type_]}
            else:
                wanted = {"type": type_, "status": "False", "reason": does_not_hold}
            conditions = with_condition(conditions, wanted, self.clock.now())
        await self.client.update_status(self.resource, namespace, {**namespace["status"], "conditions": conditions})


CONTROLLERS = (NamespaceController,)
