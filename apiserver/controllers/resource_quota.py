"""Counts what a namespace uses of each ResourceQuota. Admission only ever adds to that count; this gives back."""

import asyncio

from apiserver.apis.shared import quota_usage
from apiserver.apis.shared.pod.usage import Amounts, add
from apiserver.client.objects import key_of
from apiserver.client.protocols import Informer, Unsubscribe
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object

# Upstream's. It gives back what admission has charged for a write that then failed.
_RESYNC_SECONDS = 300
# A count can miss a write that admission had already let through, so one that changed something is made once more.
_RECOUNT_SECONDS = 1
_OBJECTS_IN_ONE_TURN = 200
_UNCOUNTED = ("events",)


class ResourceQuotaController(Controller):
    resource = "resourcequotas"
    component = "resourcequota-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # Only the resources that some quota limits are followed.
        self._followed: dict[str, tuple[Informer, Unsubscribe]] = {}
        self.subscriptions.append(self.informers.subscribe_to_resources(self._queue_all))

    async def stop(self) -> None:
        self.subscriptions += [unsubscribe for _, unsubscribe in self._followed.values()]
        await super().stop()

    def on_change(self, old: Object | None, new: Object | None) -> None:
        """Admission's charges change only `used`, and need no count."""
        if new and (old is None or old["spec"] != new["spec"] or not _is_counted(new)):
            self.queue.add(key_of(new))

    def _queue_all(self) -> None:
        for quota in self.informer.objects():
            self.queue.add(key_of(quota))

    async def reconcile(self, obj: Object) -> None:
        hard = obj["spec"].get("hard", {})
        used: dict[str, str] = {}
        for resource in self.informers.stored_resources():
            names = [name for name in hard if quota_usage.is_tracked(resource.name, name)]
            if names and resource.namespaced and resource.name not in _UNCOUNTED:
                total = await self._count(obj, resource.name)
                used |= {name: str(total.get(name, 0)) for name in names}
        # What nothing here can count, such as a resource that is not served, keeps the figure that it has.
        earlier = {name: amount for name, amount in obj["status"].get("used", {}).items() if name in hard}
        stored = await self.client.update_status(self.resource, obj, {"hard": hard, "used": {**earlier, **used}})
        self.queue.requeue_after(key_of(obj), _RESYNC_SECONDS if stored is obj else _RECOUNT_SECONDS)

    async def _count(self, quota: Object, resource: str) -> Amounts:
        informer = self._follow(resource)
        await informer.sync()
        is_scoped = "scopes" in quota["spec"] or "scopeSelector" in quota["spec"]
        total: Amounts = {}
        if is_scoped and resource not in quota_usage.MEASURED:
            return total
        now = self.clock.now()
        for count, obj in enumerate(informer.objects(quota["metadata"]["namespace"]), 1):
            if quota_usage.is_in_scope(quota, obj):
                total = add(total, quota_usage.usage_of(resource, obj, now))
            if count % _OBJECTS_IN_ONE_TURN == 0:
                await asyncio.sleep(0)
        return total

    def _follow(self, resource: str) -> Informer:
        def on_use_change(old: Object | None, new: Object | None) -> None:
            if old is None or not (quotas := self.informer.keys(key_of(old)[0])):
                return
            if new is None or self._may_use_less(resource, old, new):
                for key in quotas:
                    self.queue.add(key)

        if resource in quota_usage.MEASURED:
            informer = self.informers.informer(resource)
        else:
            informer = self.informers.metadata_informer(resource)
        followed, unsubscribe = self._followed.get(resource, (None, lambda: None))
        if followed is not informer:
            unsubscribe()
            self._followed[resource] = (informer, informer.subscribe(on_use_change))
        return informer

    def _may_use_less(self, resource: str, old: Object, new: Object) -> bool:
        """A change of the spec may also take an object out of a quota's scope."""
        now = self.clock.now()
        before = quota_usage.usage_of(resource, old, now)
        is_binding = resource == "pods" and "nodeName" not in old["spec"] and "nodeName" in new["spec"]
        return before != quota_usage.usage_of(resource, new, now) or (
            old.get("spec") != new.get("spec") and not is_binding
        )


def _is_counted(quota: Object) -> bool:
    return bool(quota["status"].get("hard") == quota["spec"].get("hard") and "used" in quota["status"])


CONTROLLERS = (ResourceQuotaController,)
