"""Empties a namespace that is being deleted, and then lets it go."""

from collections import Counter

from apiserver.apis.core.namespaces import CONTENT_FINALIZER
from apiserver.cacher.cacher import Cacher
from apiserver.cacher.history import Event
from apiserver.cacher.records import Record
from apiserver.controllers.cluster import Key, is_deleting, may_be_deleting, record_key, with_condition
from apiserver.controllers.controller import Controller
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.times import epoch_seconds
from apiserver.registry.strategy import Context

# For what ends with no change to tell of it: a grace period, or a change that a paused cacher misses.
_RECHECK_SECONDS = 1.0
# Each condition's reason when it holds, and when it does not.
_CONDITIONS = {
    "NamespaceDeletionContentFailure": ("ContentDeletionFailed", "ContentDeleted"),
    "NamespaceContentRemaining": ("SomeResourcesRemain", "ContentRemoved"),
    "NamespaceFinalizersRemaining": ("SomeFinalizersRemain", "ContentHasNoFinalizers"),
}


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in sorted(counts.items()) if count)


class NamespaceDeletion(Controller):
    resource = "namespaces"
    hears_all = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._emptying: set[str] = set()

    def notice(self, record: Record) -> None:
        if may_be_deleting(record):
            super().notice(record)

    def observe(self, cacher: Cacher, event: Event) -> None:
        if cacher.name == self.resource:
            super().observe(cacher, event)
        elif self._emptying and event.old and not event.new and record_key(event.old)[0] in self._emptying:
            self.queue(("", record_key(event.old)[0]))

    async def forget(self, key: Key) -> None:
        self._emptying.discard(key[1])

    async def reconcile(self, obj: Object) -> None:
        name, finalizers = obj["metadata"]["name"], obj["spec"].get("finalizers", ())
        if not is_deleting(obj) or CONTENT_FINALIZER not in finalizers:
            self._emptying.discard(name)
            return
        self._emptying.add(name)
        remaining: Counter[str] = Counter()
        holding: Counter[str] = Counter()
        failures = []
        for resource in self._resources():
            try:
                left = await self._empty(resource, name)
            except ApiError as error:
                failures.append(error.message)
                continue
            remaining[resource] = len(left)
            holding.update(finalizer for each in left for finalizer in each["metadata"].get("finalizers", ()))
            # Pods go first, so that none outlives the policies that confine it.
            if remaining["pods"]:
                break
        if failures or remaining.total():
            self.queue_after(("", name), _RECHECK_SECONDS)
            await self._report(obj, "; ".join(failures), _tally(remaining), _tally(holding))
        else:
            rest = [finalizer for finalizer in finalizers if finalizer != CONTENT_FINALIZER]
            await self.cluster.update(self.resource, {**obj, "spec": {"finalizers": rest}}, "finalize")

    def _resources(self) -> list[str]:
        catalog = self.cluster.registry.catalog
        by_key_prefix = {
            each.key_prefix: each.name for each in reversed(list(catalog)) if each.namespaced and each.is_stored
        }
        return sorted(by_key_prefix.values(), key=lambda resource: resource != "pods")

    async def _empty(self, resource: str, namespace: str) -> list[Object]:
        """Returns what is left."""
        found = await self.cluster.objects(resource, namespace)
        for obj in found:
            if resource == "pods" and await self._is_abandoned(obj):
                await self.cluster.remove(resource, obj, grace_seconds=0)
            elif not is_deleting(obj):
                await self.cluster.remove(resource, obj)
        return await self.cluster.objects(resource, namespace) if found else []

    async def _is_abandoned(self, pod: Object) -> bool:
        """No kubelet will confirm its end: its node does not exist, or has let the grace period pass."""
        metadata, node = pod["metadata"], pod["spec"].get("nodeName")
        if not node or metadata.get("deletionGracePeriodSeconds") == 0:
            return False
        is_overdue = is_deleting(pod) and epoch_seconds(metadata["deletionTimestamp"]) <= self.clock.now()
        return is_overdue or not await self.cluster.recent("nodes", node)

    async def _report(self, namespace: Object, *messages: str) -> None:
        conditions = namespace["status"].get("conditions", [])
        for (name, reasons), message in zip(_CONDITIONS.items(), messages, strict=True):
            wanted = {"type": name, "status": str(bool(message)), "reason": reasons[not message], "message": message}
            conditions = with_condition(conditions, wanted, self.clock.now())
        await self.cluster.set_status(self.resource, namespace, {**namespace["status"], "conditions": conditions})


CONTROLLERS = (NamespaceDeletion,)
