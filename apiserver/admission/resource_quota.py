"""Refuses a write that would exceed a ResourceQuota, and charges one that fits to the quota's status.

As upstream, it only ever adds. Giving back what deleted objects used is the work of a quota controller.
"""

import asyncio
from functools import partial
from weakref import WeakValueDictionary

from apiserver.admission.plugin import Plugin
from apiserver.admission.refusal import refusal
from apiserver.attributes import Attributes
from apiserver.codec import json
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.quantity import Quantity, parse_quantity

_QUOTAS = "resourcequotas"
_UNCOUNTED = ("events", "events.events.k8s.io")
# The updates that can raise what an object uses: by resource, the subresources through which they come.
_GROWING = {"pods": ("", "resize"), "services": ("",), "persistentvolumeclaims": ("", "status")}


class ResourceQuota(Plugin):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._quotas = context.informers.informer(_QUOTAS)
        # By namespace. Charges that raced would each have to be made again for every one that won.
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
        await self._quotas.sync()
        quotas = json.deep_copy(self._quotas.objects(attributes.namespace))
        # None is charged until all have agreed.
        charged = [quota["metadata"]["name"] for quota in quotas if _add_usage(attributes, quota)]
        if attributes.dry_run:
            return
        for name in charged:
            try:
                # This is a compare-and-swap that judges the write anew, so several servers cannot overdraw a quota.
                charge = partial(_add_usage, attributes)
                await self.context.client.change(_QUOTAS, name, attributes.namespace, charge, "status")
            except ApiError as error:
                if error.reason != "NotFound":
                    raise


def _spelled(amounts: dict[str, Quantity], names: list[str]) -> str:
    return ",".join(f"{name}={amounts[name]}" for name in names)


def _add_usage(attributes: Attributes, quota: Object) -> bool:
    """Adds to the quota's status what the write needs of it. False if that is nothing."""
    # Most servers never see a quota, and this plugin sees every write.
    from apiserver.apis.shared import quota_usage
    from apiserver.apis.shared.pod.usage import add

    resource, obj, old = attributes.resource.name, attributes.new, attributes.old
    name, status = quota["metadata"]["name"], quota["status"]
    assert obj
    tracked = [each for each in status.get("hard", ()) if quota_usage.is_tracked(resource, each)]
    if not tracked or not quota_usage.is_in_scope(quota, obj):
        return False
    was_counted = old is not None and quota_usage.is_in_scope(quota, old)
    if was_counted and (resource, attributes.subresource) == ("pods", ""):
        return False
    if resource == "pods" and (unstated := quota_usage.unstated(obj["spec"], tracked)):
        raise refusal(attributes, f"failed quota: {name}: must specify {'; '.join(unstated)}")
    if unknown := sorted(set(tracked) - status.get("used", {}).keys()):
        raise refusal(attributes, f"status unknown for quota: {name}, resources: {','.join(unknown)}")
    before = quota_usage.usage_of(resource, old, attributes.now) if old and was_counted else {}
    after = add(
        quota_usage.usage_of(resource, obj, attributes.now),
        {each: Quantity(-had.value, had.notation) for each, had in before.items()},
    )
    wanted = {each: after[each] for each in tracked if each in after and after[each].value > 0}
    used, hard = ({each: parse_quantity(status[part][each]) for each in wanted} for part in ("used", "hard"))
    total = add(used, wanted)
    if over := sorted(each for each in wanted if total[each].value > hard[each].value):
        figures = f"requested: {_spelled(wanted, over)}, used: {_spelled(used, over)}, limited: {_spelled(hard, over)}"
        raise refusal(attributes, f"exceeded quota: {name}, {figures}")
    status["used"].update({each: str(amount) for each, amount in total.items()})
    return bool(wanted)
