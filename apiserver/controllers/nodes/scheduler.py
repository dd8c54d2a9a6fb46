"""Binds each waiting pod to the emptiest node that it fits on."""

import asyncio
from collections import Counter
from contextlib import suppress

from apiserver.apis.shared.pod.spec import UNFINISHED
from apiserver.cacher.records import Record
from apiserver.client.indexes import claim_names
from apiserver.context import Context
from apiserver.controllers.cluster import Key, is_deleting, key_of, record_key, with_condition
from apiserver.controllers.controller import Controller
from apiserver.controllers.nodes.fitting import Placement
from apiserver.meta import Object
from apiserver.meta.errors import ApiError

CLAIMS = "persistentvolumeclaims"


class Scheduler(Controller):
    resource, field_manager = "pods", "kube-scheduler"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.follows |= dict.fromkeys(("nodes", CLAIMS), self.notice)

    def notice(self, record: Record) -> None:
        """One key stands for all waiting pods, since any change may make room for any of them."""
        self.queue(("", ""))

    async def handle(self, key: Key) -> None:
        unbound = await self.cluster.objects(
            "pods", fields=f"spec.nodeName=,spec.schedulerName=default-scheduler,{UNFINISHED}"
        )
        waiting = [pod for pod in unbound if not is_deleting(pod) and "schedulingGates" not in pod["spec"]]
        if not waiting:
            return
        placed = await self.cluster.objects("pods", fields=f"spec.nodeName!=,{UNFINISHED}")
        namespaces = {record_key(record)[1]: record.labels for record in await self.cluster.records("namespaces")}
        placement = Placement(await self.cluster.objects("nodes"), placed, namespaces)
        waiting.sort(key=lambda pod: (-pod["spec"].get("priority", 0), pod["metadata"]["creationTimestamp"]))
        refusals = []
        for pod in waiting:
            try:
                await self._place(pod, placement)
            except ApiError as error:
                refusals.append(error)
            await asyncio.sleep(0)
        if refusals:
            raise refusals[0]

    async def _place(self, pod: Object, placement: Placement) -> None:
        if why := await self._claim_trouble(pod):
            await self._report(pod, len(placement.hosts), why)
            return
        obstacles = placement.obstacles(pod)
        if not (free := [name for name, found in obstacles.items() if not found]):
            counts = Counter(why for found in obstacles.values() for why in found)
            told = ", ".join(sorted(f"{count} {why}" for why, count in counts.items()))
            await self._report(pod, len(obstacles), told)
            return
        node = min(free, key=lambda name: len(placement.hosts[name].pods))
        metadata = {name: pod["metadata"][name] for name in ("namespace", "name", "uid")}
        await self.cluster.act("pods", {"metadata": metadata, "target": {"kind": "Node", "name": node}}, "binding")
        placement.add(pod, placement.hosts[node])

    async def _claim_trouble(self, pod: Object) -> str:
        for name in claim_names(pod):
            if not (claim := await self.cluster.recent(CLAIMS, name, key_of(pod)[0])):
                return f'persistentvolumeclaim "{name}" not found'
            if claim["status"].get("phase") != "Bound":
                return "pod has unbound immediate PersistentVolumeClaims"
        return ""

    async def _report(self, pod: Object, nodes: int, why: str) -> None:
        message = f"0/{nodes} nodes are available: {why}." if nodes else "no nodes available to schedule pods"
        wanted = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        conditions = with_condition(pod["status"].get("conditions", []), wanted, self.clock.now())
        with suppress(ApiError):  # Whatever changed the pod has queued it again.
            if await self.cluster.set_status("pods", pod, {**pod["status"], "conditions": conditions}) is not pod:
                await self.cluster.warn(pod, "FailedScheduling", message)


CONTROLLERS = (Scheduler,)
