"""Keeps each claim's Unused condition, whose time tells since when no pod has needed the claim."""

from apiserver.apis.shared.pod.spec import is_finished
from apiserver.client.indexes import by_claim, claim_names
from apiserver.client.objects import is_deleting, key_of
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.conditions import with_condition
from apiserver.meta.well_known import CLAIMS

_UNUSED = {"status": "True", "reason": "NoPodsUsingPVC", "message": "No pods are currently referencing this PVC"}
_USED = {"status": "False", "reason": "PodUsingPVC", "message": "A pod is currently referencing this PVC"}


class UnusedClaims(Controller):
    component = "persistentvolumeclaim-protection-controller"

    def __init__(self, context: Context) -> None:
        is_on = context.release.has("PersistentVolumeClaimUnusedSinceTime")
        self.resource = CLAIMS if is_on else ""
        super().__init__(context)
        if is_on:
            self._users = self.watch("pods", self._on_pod).index(by_claim)

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        if pod := new or old:
            for name in claim_names(pod):
                self.queue.add((pod["metadata"]["namespace"], name))

    async def reconcile(self, obj: Object) -> None:
        if is_deleting(obj):
            return
        is_used = not all(map(is_finished, self._users.objects("/".join(key_of(obj)))))
        wanted = {"type": "Unused", "lastProbeTime": None, **(_USED if is_used else _UNUSED)}
        conditions = with_condition(obj["status"].get("conditions", []), wanted, self.clock.now())
        await self.client.update_status(CLAIMS, obj, {**obj["status"], "conditions": conditions})
