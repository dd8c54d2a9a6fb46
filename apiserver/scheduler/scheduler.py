"""The scheduler's loop: takes the most important waiting pod, and binds it, preempts for it or says why it waits."""

import logging
import math
from collections.abc import Hashable, Iterable

from apiserver.client.disruption import disrupt
from apiserver.client.events import NORMAL, WARNING
from apiserver.client.objects import key_of, labels_of
from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.conditions import with_condition
from apiserver.meta.errors import ApiError
from apiserver.scheduler.cycle import Cycle, explain
from apiserver.scheduler.devices.inventory import Inventory
from apiserver.scheduler.framework import Change, NotReadyError, Rejection, SchedulingError, UnschedulableError
from apiserver.scheduler.late_queue import LateQueue
from apiserver.scheduler.node_info import NodeInfo
from apiserver.scheduler.observer import SCHEDULER_NAME, Observer, is_waiting
from apiserver.scheduler.plugins.dynamic_resources import DynamicResources
from apiserver.scheduler.pod_info import PodInfo
from apiserver.scheduler.preemption import PREEMPTED, Plan, Preemption
from apiserver.scheduler.profile import Profile
from apiserver.scheduler.queue import SchedulingQueue
from apiserver.scheduler.snapshot import Snapshot
from apiserver.turns import give_way

log = logging.getLogger(__name__)
# The work queue has this one key. The order of the pods is the scheduling queue's.
_ALL_PODS = ("", "")
_BUDGETS = "poddisruptionbudgets.policy"


class Scheduler(Controller):
    component = SCHEDULER_NAME
    field_manager = "kube-scheduler"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._pods = self.informers.informer("pods")
        self._namespaces = self.informers.informer("namespaces")
        self._snapshot = Snapshot(self._namespace_labels)
        inventory = Inventory(self.informers, context.release, self._snapshot.mark_changed)
        self._profile = Profile(context, self._snapshot, inventory)
        self._preemption = Preemption(self._snapshot, self.informers.informer(_BUDGETS))
        self.watch(_BUDGETS, self._preemption.on_budget)
        self._waiting = SchedulingQueue(self.clock, lambda: self.queue.add_now(_ALL_PODS))
        late = LateQueue(self._waiting, context.latency, self.component, self._still_waiting)
        observer = Observer(self._pods, self._snapshot, inventory, late if context.config.latency else self._waiting)
        for resource, handler in observer.handlers().items():
            self.watch(resource, handler)

    async def stop(self) -> None:
        await super().stop()
        self._waiting.stop()

    async def handle(self, key: Key) -> None:
        while pod_key := self._waiting.pop():
            if pod := self._still_waiting(pod_key):
                await self._attempt(pod)
            self._snapshot.drop_unused_tallies()
            await give_way()
            # The snapshot then has the pod that was just bound, so upstream's cache of assumed pods is not needed.
            await self.informers.sync()

    def _still_waiting(self, key: Key) -> Object | None:
        namespace, name = key
        pod = self._pods.get(name, namespace)
        return pod if pod and is_waiting(pod) else None

    def _namespace_labels(self, name: str) -> dict[str, str]:
        namespace = self._namespaces.get(name)
        return labels_of(namespace) if namespace else {}

    async def _attempt(self, pod: Object) -> None:
        key = key_of(pod)
        try:
            await self._schedule(PodInfo(pod))
        except Exception as error:
            self._waiting.back_off(key)
            if not isinstance(error, ApiError):
                self.context.supervisor.report(f"{self.component} on {key!r}", error)
            await self._report_error(pod, error)

    async def _schedule(self, pod: PodInfo) -> None:
        nominated = pod.pod["status"].get("nominatedNodeName", "")
        kept = self._snapshot.node_of(pod.key)
        # A pod does not compete with the room that is kept for it.
        self._snapshot.withdraw_nomination(pod.key)
        self._snapshot.remove_pod(pod.key)
        try:
            if not self._snapshot.nodes:
                self._park(pod, None, [])
                await self._report(pod.pod, "no nodes available to schedule pods")
                return
            cycle = Cycle(pod, self._snapshot, list(self._profile.plugins_for(pod)))
            node = cycle.choose(preferred=kept or nominated)
            if await self._search_devices(cycle, has_node=node is not None):
                if kept and self._still_waiting(pod.key):
                    self._snapshot.add_pod(pod, kept)
            elif node:
                await self._bind(cycle, node)
            else:
                await self._make_room(cycle, nominated)
        except NotReadyError:
            self._park(pod, None, [])
        except SchedulingError as error:
            self._park(pod, None, [error.rejection])
            await self._report(pod.pod, str(error), "SchedulerError")
        except UnschedulableError as error:
            self._park(pod, None, [error.rejection])
            await self._report(pod.pod, f"0/{len(self._snapshot.nodes)} nodes are available: {error}.")
        finally:
            if kept and self._snapshot.node_of(pod.key) != kept:
                self._waiting.notice(Change.POD_REMOVED, kept)
            self._restore_nomination(pod)

    async def _search_devices(self, cycle: Cycle, *, has_node: bool) -> bool:
        """Runs the searches that the cycle's verdicts are waiting for. If there were any, the pod is tried again."""
        devices = _devices_of(cycle)
        if devices and await devices.searches.run_new():
            self._waiting.activate(cycle.pod.key)
        elif devices and not has_node and await devices.searches.run_unfinished():
            self._waiting.send_to_back(cycle.pod.key)
        else:
            return False
        return True

    def _restore_nomination(self, pod: PodInfo) -> None:
        current = self._still_waiting(pod.key)
        if current and "nominatedNodeName" in current["status"] and not self._snapshot.node_of(pod.key):
            self._snapshot.nominate(pod, current["status"]["nominatedNodeName"])

    async def _bind(self, cycle: Cycle, node: NodeInfo) -> None:
        pod = cycle.pod
        namespace, name = pod.key
        for plugin in cycle.plugins:
            if not await plugin.reserve(node, self.client):
                await self._keep_room(pod, node, plugin.waits_until)
                return
        metadata = {"namespace": namespace, "name": name, "uid": pod.pod["metadata"]["uid"]}
        binding = {"metadata": metadata, "target": {"kind": "Node", "name": node.name}}
        await self.client.create("pods", binding, "binding")
        message = f"Successfully assigned {namespace}/{name} to {node.name}"
        self.events.record_action(pod.pod, NORMAL, "Scheduled", "Binding", message)

    async def _keep_room(self, pod: PodInfo, node: NodeInfo, until: float) -> None:
        """Counts a pod as on its node while its volumes and devices are made ready, unless it has gone meanwhile."""
        if not self._still_waiting(pod.key):
            return
        self._snapshot.withdraw_nomination(pod.key)
        self._snapshot.add_pod(pod, node.name)
        self._waiting.notice(Change.POD_ADDED)
        self._park(pod, None, [])
        if until < math.inf:
            self._waiting.activate_at(pod.key, until)
        is_told = pod.pod["status"].get("nominatedNodeName") == node.name
        if self.context.release.has("NominatedNodeNameForExpectation") and not is_told:
            await self._set_nominated_node(pod, node.name)

    async def _set_nominated_node(self, pod: PodInfo, node_name: str | None) -> None:
        namespace, name = pod.key
        await self.client.patch(
            "pods", name, namespace, {"status": {"nominatedNodeName": node_name}}, subresource="status"
        )

    async def _make_room(self, cycle: Cycle, nominated: str) -> None:
        pod = cycle.pod
        self._park_refused(cycle, self._snapshot.nodes.get(nominated))
        message = explain(cycle.rejections)
        devices = _devices_of(cycle)
        if devices and await devices.deallocate(self.client):
            await self._report(pod.pod, f"{message} deallocation of ResourceClaim completed")
            return
        outcome = await self._preemption.find_plan(cycle, nominated)
        # Without its victims, a node may have come as far as the filter for devices.
        if await self._search_devices(cycle, has_node=isinstance(outcome, Plan)):
            return
        if isinstance(outcome, Plan):
            self._park_refused(cycle, outcome.node)
            await self._report(pod.pod, message, nominated=outcome.node.name)
            await self._preempt(pod, outcome)
        else:
            about_claims = "still not schedulable" if devices else "no new claims to deallocate"
            message = f"{message} {about_claims}, preemption: {outcome.message}"
            await self._report(pod.pod, message, nominated=nominated if outcome.keeps_nomination else "")

    async def _preempt(self, pod: PodInfo, plan: Plan) -> None:
        reason = f"{SCHEDULER_NAME}: preempting to accommodate a higher priority pod"
        note = f"Preempted by pod {pod.pod['metadata']['uid']} on node {plan.node.name}"
        for victim in plan.victims:
            await disrupt(self.client, victim.pod, PREEMPTED, reason, self.clock.now())
            self.events.record_action(victim.pod, NORMAL, "Preempted", "Preempting", note, related=pod.pod)
        # The room that these were promised may now be gone, so they must look again.
        for nominee in list(plan.node.nominees.values()):
            if nominee.priority < pod.priority:
                await self._set_nominated_node(nominee, None)
                self._waiting.activate(nominee.key)

    def _park_refused(self, cycle: Cycle, nominated: NodeInfo | None) -> None:
        likeness = cycle.likeness
        if likeness is not None and nominated:
            # Nominees are alike for all other nodes. For its own, each needs a change there to be enough to wake it.
            likeness = (likeness, "nominated" if cycle.is_refused_by_itself(nominated) else nominated)
        self._park(cycle.pod, likeness, cycle.rejections, nominated.name if nominated else "")

    def _park(self, pod: PodInfo, likeness: Hashable, rejections: Iterable[Rejection], nominated: str = "") -> None:
        """It comes before any `await`, so that no change which could help the pod is missed."""
        cured_by = Change.NODES
        for rejection in rejections:
            cured_by |= rejection.cured_by
        group = pod.key if likeness is None else (likeness, cured_by, pod.spec.get("preemptionPolicy"))
        self._waiting.park(pod.key, group, cured_by, nominated)

    async def _report_error(self, pod: Object, error: Exception) -> None:
        """A conflict is not reported, since the next attempt sees the change that caused it."""
        if isinstance(error, ApiError) and error.reason in ("Conflict", "NotFound"):
            return
        message = error.message if isinstance(error, ApiError) else str(error)
        try:
            await self._report(pod, message, "SchedulerError", pod["status"].get("nominatedNodeName", ""))
        except ApiError as refusal:
            log.debug("cannot say why the pod %r waits: %s", key_of(pod), refusal.message)

    async def _report(self, pod: Object, message: str, reason: str = "Unschedulable", nominated: str = "") -> None:
        self.events.record_action(pod, WARNING, "FailedScheduling", "Scheduling", message)
        verdict = {
            "type": "PodScheduled",
            "status": "False",
            "reason": reason,
            "message": message,
            "lastProbeTime": None,
            "observedGeneration": pod["metadata"].get("generation", 1),
        }
        status = {name: value for name, value in pod["status"].items() if name != "nominatedNodeName"}
        status["conditions"] = with_condition(status.get("conditions", []), verdict, self.clock.now())
        if nominated:
            status["nominatedNodeName"] = nominated
        await self.client.update_status("pods", pod, status)


def _devices_of(cycle: Cycle) -> DynamicResources | None:
    return next((plugin for plugin in cycle.plugins if isinstance(plugin, DynamicResources)), None)
