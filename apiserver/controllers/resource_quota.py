"""Counts what a namespace uses of each ResourceQuota. Admission only raises `used`, and this lowers it.

Admission charges a write before it is stored, so a count of the objects can miss one that is about to exist. While a
write can be in flight, this subtracts only what it has seen objects free. A full recount waits until the quota has
been left alone for longer than a write can take.
"""

from dataclasses import dataclass, field

from apiserver.apis.shared import quota_usage
from apiserver.apis.shared.device_quota import extended_usage, sync_for_extended_usage
from apiserver.apis.shared.pod.usage import Amounts, add
from apiserver.apis.shared.resource_claims import RESOURCE_CLAIMS
from apiserver.catalog.resources import Resource
from apiserver.client.objects import key_of
from apiserver.client.protocols import Informer, Key, Unsubscribe
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.quantity import Quantity, parse_quantity
from apiserver.turns import give_way

# Upstream's resync period. A recount removes what admission has charged for a write that then failed.
_RESYNC_SECONDS = 300
# A count can miss a write that admission did not charge, so one that changed something is made once more.
_RECOUNT_SECONDS = 1
# The longest time from a charge until its write is stored. On etcd the write may be another server's, and that
# server may be slow or cut off. There it is the minute after which kube-apiserver ends a request.
_EMBEDDED_WRITE_SECONDS = 5
ETCD_WRITE_SECONDS = 60
_UNCOUNTED = ("events",)
_NOTHING = parse_quantity("0")


@dataclass
class _Account:
    # When the quota was last written, on the monotonic clock.
    changed_at: float
    # By resource, the usage that objects have freed and that `used` still includes.
    freed: dict[str, Amounts] = field(default_factory=dict)

    def free(self, resource: str, amounts: Amounts) -> None:
        self.freed[resource] = add(self.freed.get(resource, {}), amounts)


def _by_limited(quota: Object) -> list[str]:
    return list(quota["spec"].get("hard", ()))


class ResourceQuotaController(Controller):
    resource = "resourcequotas"
    component = "resourcequota-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._write_seconds = ETCD_WRITE_SECONDS if context.config.etcd else _EMBEDDED_WRITE_SECONDS
        self._accounts: dict[Key, _Account] = {}
        # Only the resources that some quota limits are followed.
        self._followed: dict[str, tuple[Informer, Unsubscribe]] = {}
        self._by_limited = self.informer.index(_by_limited)
        self.subscriptions.append(self.informers.subscribe_to_resources(self._on_resource))

    async def stop(self) -> None:
        self.subscriptions += [unsubscribe for _, unsubscribe in self._followed.values()]
        await super().stop()

    def on_change(self, old: Object | None, new: Object | None) -> None:
        """Admission's charges change only `used`, and need no count."""
        if new is None:
            assert old
            self._accounts.pop(key_of(old), None)
            return
        now = self.clock.monotonic()
        self._accounts.setdefault(key_of(new), _Account(now)).changed_at = now
        if old is None or old["spec"] != new["spec"] or not _is_counted(new):
            self.queue.add(key_of(new))

    def _on_resource(self, resource: Resource) -> None:
        for key in self._by_limited.keys(f"count/{resource.name}"):
            self.queue.add(key)

    async def reconcile(self, obj: Object) -> None:
        key = key_of(obj)
        account = self._accounts[key]
        hard = obj["spec"].get("hard", {})
        # What nothing here can count, such as a resource that is not served, keeps the figure that it has.
        used = {name: amount for name, amount in obj["status"].get("used", {}).items() if name in hard}
        quiet_in = account.changed_at + self._write_seconds - self.clock.monotonic()
        given_back: dict[str, Amounts] = {}
        # Pods and ResourceClaims may both use an extended resource.
        counted: Amounts = {}
        for resource in self.informers.stored_resources():
            await give_way()
            names = [name for name in hard if quota_usage.is_tracked(resource.name, name, self.context.release)]
            if not names or not resource.namespaced or resource.name in _UNCOUNTED:
                continue
            informer = self._follow(resource.name)
            if self._counts_as_extended(resource.name):
                await sync_for_extended_usage(self.informers)
            await informer.sync()
            # No `await` comes between this and the count's listing, so the two agree.
            given_back[resource.name] = account.freed.pop(resource.name, {})
            found = await self._count(obj, resource.name, informer)
            counted = add(counted, {name: found.get(name, _NOTHING) for name in names})
        all_freed = add({}, *given_back.values())
        for name, amount in counted.items():
            await give_way()
            charged = _less(parse_quantity(used.get(name, "0")), all_freed.get(name, _NOTHING))
            is_kept = quiet_in > 0 and charged.value > amount.value
            if is_kept:
                self.queue.requeue_after(key, quiet_in)
            used[name] = str(charged if is_kept else amount)
        try:
            stored = await self.client.update_status(self.resource, obj, {"hard": hard, "used": used})
        except ApiError as error:
            # A write that timed out may have been stored, and nothing may be given back twice.
            if error.reason != "Timeout":
                for name, freed in given_back.items():
                    account.free(name, freed)
            raise
        self.queue.requeue_after(key, _RESYNC_SECONDS if stored is obj else _RECOUNT_SECONDS)

    async def _count(self, quota: Object, resource: str, informer: Informer) -> Amounts:
        total: Amounts = {}
        now = self.clock.now()
        for obj in informer.objects(quota["metadata"]["namespace"]):
            total = add(total, self._usage(quota, resource, obj, now))
            await give_way()
        return total

    def _follow(self, resource: str) -> Informer:
        def on_use_change(old: Object | None, new: Object | None) -> None:
            if old is None:
                return
            for quota in self.informer.objects(key_of(old)[0]):
                self._note_use(quota, resource, old, new)

        if resource in quota_usage.MEASURED:
            informer = self.informers.informer(resource)
        else:
            informer = self.informers.metadata_informer(resource)
        followed, unsubscribe = self._followed.get(resource, (None, lambda: None))
        if followed is not informer:
            unsubscribe()
            self._followed[resource] = (informer, informer.subscribe(on_use_change))
        return informer

    def _note_use(self, quota: Object, resource: str, old: Object | None, new: Object | None) -> None:
        now = self.clock.now()
        before = self._usage(quota, resource, old, now)
        after = self._usage(quota, resource, new, now)
        if before == after:
            return
        key = key_of(quota)
        changes = {name: _less(amount, after.get(name, _NOTHING)) for name, amount in before.items()}
        if account := self._accounts.get(key):
            account.free(resource, {name: change for name, change in changes.items() if change.value > 0})
        self.queue.add(key)

    def _usage(self, quota: Object, resource: str, obj: Object | None, now: float) -> Amounts:
        if obj is None or not _is_in_scope(quota, resource, obj):
            return {}
        used = quota_usage.usage_of(resource, obj, now)
        return used | extended_usage(obj, self.informers) if self._counts_as_extended(resource) else used

    def _counts_as_extended(self, resource: str) -> bool:
        return resource == RESOURCE_CLAIMS and self.context.release.has("DRAExtendedResource")


def _is_in_scope(quota: Object, resource: str, obj: Object) -> bool:
    """Of the resources that are only counted there is no more than metadata, and no scope selects those."""
    is_scoped = "scopes" in quota["spec"] or "scopeSelector" in quota["spec"]
    return not is_scoped or (resource in quota_usage.MEASURED and quota_usage.is_in_scope(quota, obj))


def _less(amount: Quantity, part: Quantity) -> Quantity:
    return Quantity(amount.value - part.value, amount.notation)


def _is_counted(quota: Object) -> bool:
    return bool(quota["status"].get("hard") == quota["spec"].get("hard") and "used" in quota["status"])


CONTROLLERS = (ResourceQuotaController,)
