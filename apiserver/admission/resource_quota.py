"""Refuses a write that would exceed a ResourceQuota, and charges one that fits to the quota's status.

As upstream, it only ever adds. Giving back what deleted objects used is the work of a quota controller.
"""

import asyncio
from weakref import WeakValueDictionary

from apiserver.admission.plugin import Plugin
from apiserver.admission.quota_demand import Demand
from apiserver.apis.shared.device_quota import extended_usage, sync_for_extended_usage
from apiserver.apis.shared.resource_claims import RESOURCE_CLAIMS
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.errors import ApiError

_QUOTAS = "resourcequotas"
_UNCOUNTED = ("events", "events.events.k8s.io")
# The updates that can raise what an object uses: by resource, the subresources through which they come.
_GROWING = {"pods": ("", "resize"), "services": ("",), "persistentvolumeclaims": ("", "status")}


class ResourceQuota(Plugin):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.needs = self._quotas = context.informers.informer(_QUOTAS)
        # A lock for each namespace. Without it, concurrent charges would conflict and be retried again and again.
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def validate(self, attributes: Attributes) -> None:
        resource = attributes.resource
        if not attributes.new or not attributes.namespace or not resource.is_stored or resource.name in _UNCOUNTED:
            return
        if attributes.subresource not in (_GROWING.get(resource.name, ()) if attributes.old else ("",)):
            return
        await self._quotas.sync()
        if self._quotas.keys(attributes.namespace):
            async with self._turns.setdefault(attributes.namespace, asyncio.Lock()):
                await self._charge(attributes)

    async def _charge(self, attributes: Attributes) -> None:
        assert attributes.new
        release = self.context.release
        extended = {}
        if attributes.resource.name == RESOURCE_CLAIMS and release.has("DRAExtendedResource"):
            await sync_for_extended_usage(self.context.informers)
            extended = extended_usage(attributes.new, self.context.informers)
        demand = await attributes.compute(Demand, attributes, release, extended)
        await self._quotas.sync()
        # No quota is charged until the write is known to fit all of them.
        quotas = [quota for quota in self._quotas.objects(attributes.namespace) if demand.usage_with(quota)]
        if attributes.dry_run:
            return

        def add_usage(current: Object) -> None:
            if totals := demand.usage_with(current):
                current["status"]["used"].update(totals)

        for quota in quotas:
            try:
                # This is a compare-and-swap that judges the write anew, so several servers cannot overdraw a quota.
                name = quota["metadata"]["name"]
                await self.context.client.change(_QUOTAS, name, attributes.namespace, add_usage, "status")
            except ApiError as error:
                if error.reason != "NotFound":
                    raise
