"""Refuses a write that would exceed a ResourceQuota, and charges one that fits to the quota's status.

As upstream, it only ever adds. Giving back what deleted objects used is the work of a quota controller.
"""

from functools import partial

from apiserver.admission.plugin import Plugin
from apiserver.admission.refusal import refusal
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.quantity import Quantity, parse_quantity
from apiserver.registry.calls import Attempt
from apiserver.registry.strategy import Context

_QUOTAS = "resourcequotas"
_UNCOUNTED = ("events", "events.events.k8s.io")
# The updates that can raise what an object uses: by resource, the subresources through which they come.
_GROWING = {"pods": ("", "resize"), "services": ("",), "persistentvolumeclaims": ("", "status")}


class ResourceQuota(Plugin):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # Every charge changes a quota, so only the names of the namespaces are worth keeping.
        self._governed = context.client.derived(_QUOTAS, lambda found: {q["metadata"]["namespace"] for q in found})

    async def validate(self, attempt: Attempt) -> None:
        call, resource = attempt.call, attempt.call.resource
        if not attempt.new or not call.namespace or not resource.is_stored or resource.name in _UNCOUNTED:
            return
        if call.subresource not in (_GROWING.get(resource.name, ()) if attempt.old else ("",)):
            return
        if call.namespace in await self._governed.current():
            await self._charge(attempt)

    async def _charge(self, attempt: Attempt) -> None:
        call, client, now = attempt.call, self.context.client, self.context.clock.now()
        quotas = await client.select(_QUOTAS, call.namespace, recent=True)
        # None is charged until all have agreed.
        charged = [quota["metadata"]["name"] for quota in quotas if _add_usage(attempt, now, quota)]
        for name in () if call.dry_run else charged:
            try:
                await client.change(_QUOTAS, name, call.namespace, partial(_add_usage, attempt, now), "status")
            except ApiError as error:
                if error.reason != "NotFound":
                    raise


def _spelled(amounts: dict[str, Quantity], names: list[str]) -> str:
    return ",".join(f"{name}={amounts[name]}" for name in names)


def _add_usage(attempt: Attempt, now: float, quota: Object) -> bool:
    """Adds to the quota's status what the write needs of it. False if that is nothing."""
    # Most servers never see a quota, and this plugin sees every write.
    from apiserver.apis.core import quota_usage
    from apiserver.apis.shared.pod.usage import add

    resource, obj, old = attempt.call.resource.name, attempt.new, attempt.old
    name, status = quota["metadata"]["name"], quota["status"]
    assert obj
    tracked = [each for each in status.get("hard", ()) if quota_usage.is_tracked(resource, each)]
    if not tracked or not quota_usage.is_in_scope(quota, obj):
        return False
    was_counted = old is not None and quota_usage.is_in_scope(quota, old)
    if was_counted and (resource, attempt.call.subresource) == ("pods", ""):
        return False
    if resource == "pods" and (unstated := quota_usage.unstated(obj["spec"], tracked)):
        raise refusal(attempt, f"failed quota: {name}: must specify {'; '.join(unstated)}")
    if unknown := sorted(set(tracked) - status.get("used", {}).keys()):
        raise refusal(attempt, f"status unknown for quota: {name}, resources: {','.join(unknown)}")
    before = quota_usage.usage_of(resource, old, now) if old and was_counted else {}
    after = add(
        quota_usage.usage_of(resource, obj, now),
        {each: Quantity(-had.value, had.notation) for each, had in before.items()},
    )
    wanted = {each: after[each] for each in tracked if each in after and after[each].value > 0}
    used, hard = ({each: parse_quantity(status[part][each]) for each in wanted} for part in ("used", "hard"))
    total = add(used, wanted)
    if over := sorted(each for each in wanted if total[each].value > hard[each].value):
        figures = f"requested: {_spelled(wanted, over)}, used: {_spelled(used, over)}, limited: {_spelled(hard, over)}"
        raise refusal(attempt, f"exceeded quota: {name}, {figures}")
    status["used"].update({each: str(amount) for each, amount in total.items()})
    return bool(wanted)
