"""Empties a namespace that is being deleted, and then removes its finalizer."""

from collections import Counter

import msgspec

from apiserver.client.objects import is_deleting, key_of
from apiserver.client.protocols import Informer, Key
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

# Each condition's reason when it holds, and when it does not.
_REASONS = {
    "NamespaceDeletionDiscoveryFailure": ("DiscoveryFailed", "ResourcesDiscovered"),
    "NamespaceDeletionGroupVersionParsingFailure": ("GroupVersionParsingFailed", "ParsedGroupVersions"),
    "NamespaceDeletionContentFailure": ("ContentDeletionFailed", "ContentDeleted"),
    "NamespaceContentRemaining": ("SomeResourcesRemain", "ContentRemoved"),
    "NamespaceFinalizersRemaining": ("SomeFinalizersRemain", "ContentHasNoFinalizers"),
}


class _Remains(msgspec.Struct):
    """What blocks a namespace's deletion."""

    # As upstream, no condition reports pods, or objects that wait for them.
    has_pods: bool = False
    failures: list[ApiError] = []
    resources: Counter[str] = msgspec.field(default_factory=Counter)
    finalizers: Counter[str] = msgspec.field(default_factory=Counter)

    def messages(self) -> dict[str, str]:
        """By the type of each condition that holds."""
        messages = {}
        if self.failures:
            messages["NamespaceDeletionContentFailure"] = "; ".join(error.message for error in self.failures)
        if self.resources:
            messages["NamespaceContentRemaining"] = "Some resources are remaining: " + _tally(self.resources, "has")
        if self.finalizers:
            messages["NamespaceFinalizersRemaining"] = "finalizers remaining: " + _tally(self.finalizers, "in")
        return messages


def _tally(counts: Counter[str], verb: str) -> str:
    return ", ".join(f"{name} {verb} {count} resource instances" for name, count in sorted(counts.items()))


def _hold_of(obj: Object | None) -> object:
    """The parts of an object that decide how long its deletion takes."""
    return obj and (obj["metadata"].get("finalizers"), obj["metadata"].get("deletionTimestamp"))


class NamespaceController(Controller):
    resource = "namespaces"
    component = "namespace-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._emptying: set[str] = set()
        self._everything: EveryResource | None = None

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if is_deleting(new or old or {}):
            super().on_change(old, new)

    def _on_content_change(self, resource: str, old: Object | None, new: Object | None) -> None:
        """A stuck namespace is looked at again only when something that may hold it has changed."""
        namespace, _ = key_of(new or old or {})
        if namespace in self._emptying and _hold_of(old) != _hold_of(new):
            self.queue.add(("", namespace))
        elif resource == "nodes" and new is None:
            self._queue_emptying()

    def _queue_emptying(self) -> None:
        for name in self._emptying:
            self.queue.add(("", name))

    async def forget(self, key: Key) -> None:
        self._emptying.discard(key[1])

    async def reconcile(self, obj: Object) -> None:
        name = obj["metadata"]["name"]
        finalizers = obj["spec"].get("finalizers", ())
        if not is_deleting(obj) or NAMESPACE_CONTENT not in finalizers:
            self._emptying.discard(name)
            return
        self._emptying.add(name)
        remains = await self._empty(name)
        if remains.has_pods or remains.failures or remains.resources:
            await self._report(obj, remains.messages())
            # No watch event says that a webhook has stopped rejecting the deletes, so the queue retries.
            if remains.failures:
                raise remains.failures[0]
        else:
            rest = [finalizer for finalizer in finalizers if finalizer != NAMESPACE_CONTENT]
            await self.client.update(self.resource, {**obj, "spec": {"finalizers": rest}}, "finalize")

    def _content_informers(self) -> dict[str, Informer]:
        # Most servers never delete a namespace, and their writes need not pay for this handler.
        if self._everything is None:
            self._everything = EveryResource(self.informers, self._on_content_change, lambda _: self._queue_emptying())
            self.subscriptions.append(self._everything.stop)
        return self._everything.informers

    async def _empty(self, namespace: str) -> _Remains:
        remains = _Remains()
        informers = self._content_informers()
        # Pods go first, so that none outlives the policies that confine it.
        in_order = dict.fromkeys(("pods", *(resource.name for resource in self.informers.stored_resources())))
        for name in filter(informers.__contains__, in_order):
            try:
                resource = self.client.resource(name)
                left = await self._delete_all(name, informers[name], namespace) if resource.namespaced else []
            except ApiError as error:
                remains.failures.append(error)
                continue
            if left and name == "pods" and self.context.release.has("OrderedNamespaceDeletion"):
                remains.has_pods = True
                break
            for obj in left:
                remains.resources[f"{resource.plural}.{resource.group}"] += 1
                remains.finalizers.update(obj["metadata"].get("finalizers", ()))
        return remains

    async def _delete_all(self, resource: str, informer: Informer, namespace: str) -> list[Object]:
        """Returns what is left."""
        await informer.sync()
        if not informer.keys(namespace):
            return []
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
        if is_deleting(pod):
            grace_ends = epoch_seconds(pod["metadata"]["deletionTimestamp"])
            if grace_ends <= self.clock.now():
                return True
            self.queue.requeue_at(("", namespace), grace_ends)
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
