"""Turns a node's conditions into taints, and declares a silent node unreachable and its pods unready.

A simulated node is silent only while a test has taken it down, so no jump of the clock makes a healthy one look dead.
A silent node's conditions and taints get the time at which they were due. So one long jump reaches the eviction.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from apiserver.apis.shared.placement import NOT_READY_TAINT, UNREACHABLE_TAINT, UNSCHEDULABLE_TAINT
from apiserver.apis.shared.pod.spec import is_ready
from apiserver.client.indexes import by_node
from apiserver.client.objects import key_of, labels_of
from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.controllers.node_zones import Zones
from apiserver.meta import Object
from apiserver.meta.conditions import condition, with_condition
from apiserver.meta.times import timestamp
from apiserver.meta.well_known import LEASES, NODE_LEASE_NAMESPACE, SIMULATED

# The controller manager's figures. The second is for a node that has never reported.
_GRACE_SECONDS = 50
_STARTUP_GRACE_SECONDS = 60
_REPORTED_BY_KUBELET = ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure")
# By a condition's type and status.
_NO_SCHEDULE = {
    ("Ready", "False"): NOT_READY_TAINT,
    ("Ready", "Unknown"): UNREACHABLE_TAINT,
    ("MemoryPressure", "True"): "node.kubernetes.io/memory-pressure",
    ("DiskPressure", "True"): "node.kubernetes.io/disk-pressure",
    ("PIDPressure", "True"): "node.kubernetes.io/pid-pressure",
    ("NetworkUnavailable", "True"): "node.kubernetes.io/network-unavailable",
}
# By the status of Ready.
_NO_EXECUTE = {"False": NOT_READY_TAINT, "Unknown": UNREACHABLE_TAINT}
_OWN_TAINTS = {
    *((key, "NoSchedule") for key in (*_NO_SCHEDULE.values(), UNSCHEDULABLE_TAINT)),
    *((key, "NoExecute") for key in _NO_EXECUTE.values()),
}


class NodeLifecycle(Controller):
    resource = "nodes"
    component = "node-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # A Node that a test has made as mere data is left alone, unless this controller was asked for.
        self._judges_every_node = context.config.asks_for("node-lifecycle")
        self._machines = context.machines
        self._leases = self.watch(LEASES, self._on_lease)
        self._pods = self.informers.informer("pods").index(by_node)
        self._zones = Zones(self._queue_node)
        # These go by a node's name.
        self._heard_at: dict[str, float] = {}
        self._down_since: dict[str, float] = {}
        self._unready_since: dict[str, float] = {}
        self._with_pods_to_mark: set[str] = set()
        # The nodes whose verdict is being written, and those that wait for all of them before they get a taint.
        self._being_declared: set[str] = set()
        self._awaiting_verdicts: set[str] = set()
        self.subscriptions.append(self._machines.subscribe_to_outages(self._on_outage))

    def on_change(self, old: Object | None, new: Object | None) -> None:
        node = new or old
        assert node
        name = node["metadata"]["name"]
        now = self.clock.now()
        self._queue_node(name)
        self._zones.update(name, new if new and self._is_judged(new) else None, now)
        if new is None:
            self._announce(node, "RemovingNode", f"Removing Node {name} from Controller")
            return
        if old is None:
            self._announce(node, "RegisteredNode", f"Registered Node {name} in Controller")
        if old is None or _heartbeat(old) != _heartbeat(new):
            self._heard_at[name] = now
        if _readiness(new) in _NO_EXECUTE:
            self._unready_since.setdefault(name, now)
        else:
            self._unready_since.pop(name, None)

    def _on_lease(self, old: Object | None, new: Object | None) -> None:
        namespace, name = key_of(new) if new else ("", "")
        node = self.informer.get(name) if namespace == NODE_LEASE_NAMESPACE else None
        if node and SIMULATED not in labels_of(node):
            self._heard_at[name] = self.clock.now()
            self._zones.update(name, node, self.clock.now())
            self._queue_node(name)

    def _on_outage(self, name: str) -> None:
        if self._machines.is_down(name):
            self._down_since.setdefault(name, self.clock.now())
        else:
            self._down_since.pop(name, None)
        self._queue_node(name)

    def _queue_node(self, name: str) -> None:
        self.queue.add(("", name))

    def _announce(self, node: Object, reason: str, what: str) -> None:
        """Only if this controller was asked for, since nodes' Events go to `default` and mix with a test's own."""
        if self._judges_every_node:
            self.events.normal(node, reason, f"Node {node['metadata']['name']} event: {what}")

    def _has_lease(self, node: Object) -> bool:
        return self._leases.get(node["metadata"]["name"], NODE_LEASE_NAMESPACE) is not None

    def _is_judged(self, node: Object) -> bool:
        return self._judges_every_node or SIMULATED in labels_of(node) or self._has_lease(node)

    async def forget(self, key: Key) -> None:
        _, name = key
        self._heard_at.pop(name, None)
        self._unready_since.pop(name, None)
        self._with_pods_to_mark.discard(name)

    async def reconcile(self, obj: Object) -> None:
        if not self._is_judged(obj):
            return
        name = obj["metadata"]["name"]
        due = self._time_of_verdict(obj)
        if due is not None and due > self.clock.now():
            self.queue.requeue_at(key_of(obj), due)
        elif due is not None and _readiness(obj) != "Unknown":
            # The write queues the node again.
            with self._declaring(name):
                await self._declare_unknown(obj, due)
            return
        if _readiness(obj) == "True":
            # A verdict that could not be written may have left its time behind.
            self._unready_since.pop(name, None)
        elif self._being_declared:
            # Zones must first know of all the others that fell silent with this one.
            self._awaiting_verdicts.add(name)
            return
        await self._mark_pods(obj)
        await self._taint(obj)

    @contextmanager
    def _declaring(self, name: str) -> Iterator[None]:
        self._being_declared.add(name)
        try:
            yield
        finally:
            self._being_declared.remove(name)
            while self._awaiting_verdicts and not self._being_declared:
                self._queue_node(self._awaiting_verdicts.pop())

    def _time_of_verdict(self, node: Object) -> float | None:
        name = node["metadata"]["name"]
        if SIMULATED not in labels_of(node):
            grace = _GRACE_SECONDS if _readiness(node) else _STARTUP_GRACE_SECONDS
            return self._heard_at.setdefault(name, self.clock.now()) + grace
        if self._machines.is_down(name):
            return self._down_since.setdefault(name, self.clock.now()) + _GRACE_SECONDS
        return None

    async def _declare_unknown(self, node: Object, due: float) -> None:
        name = node["metadata"]["name"]
        # A real kubelet knows nothing of a jump of the clock, so its time until eviction counts from now.
        has_real_kubelet = SIMULATED not in labels_of(node) and self._has_lease(node)
        moment = self.clock.now() if has_real_kubelet else due
        conditions = node["status"].get("conditions", [])
        for type_ in _REPORTED_BY_KUBELET:
            conditions = with_condition(conditions, _unknown(node, type_), moment)
        self._unready_since.setdefault(name, moment)
        await self.client.update_status(self.resource, node, {**node["status"], "conditions": conditions})
        if _readiness(node) == "True":
            self.events.normal(node, "NodeNotReady", f"Node {name} status is now: NodeNotReady")
            self._with_pods_to_mark.add(name)

    async def _mark_pods(self, node: Object) -> None:
        """Marks the node's pods as not ready, once. A kubelet that reports NotReady still updates its pods itself."""
        name = node["metadata"]["name"]
        if name in self._with_pods_to_mark and _readiness(node) == "Unknown":
            for pod in filter(is_ready, self._pods.objects(name)):
                unready = {**condition(pod, "Ready"), "status": "False"}
                unready["lastTransitionTime"] = condition(node, "Ready")["lastTransitionTime"]
                conditions = with_condition(pod["status"]["conditions"], unready, self.clock.now())
                await self.client.update_status("pods", pod, {**pod["status"], "conditions": conditions})
                self.events.warning(pod, "NodeNotReady", "Node is not ready")
        self._with_pods_to_mark.discard(name)

    async def _taint(self, node: Object) -> None:
        taints = node["spec"].get("taints", [])
        wanted = {(key, "NoSchedule"): timestamp(self.clock.now()) for key in _no_schedule_keys(node)}
        if since := self._evicting_since(node):
            wanted[_NO_EXECUTE[_readiness(node)], "NoExecute"] = since
        kept = [taint for taint in taints if _identity(taint) in wanted or _identity(taint) not in _OWN_TAINTS]
        present = set(map(_identity, kept))
        added = [
            {"key": key, "effect": effect, "timeAdded": since}
            for (key, effect), since in wanted.items()
            if (key, effect) not in present
        ]
        if added or kept != taints:
            await self.client.update(self.resource, {**node, "spec": {**node["spec"], "taints": kept + added}})

    def _evicting_since(self, node: Object) -> str | None:
        """The time for the node's NoExecute taint, if it is to have one now."""
        name = node["metadata"]["name"]
        if _readiness(node) not in _NO_EXECUTE or self._zones.is_all_down:
            return None
        now = self.clock.now()
        for taint in node["spec"].get("taints", ()):
            if taint["effect"] == "NoExecute" and _identity(taint) in _OWN_TAINTS:
                return str(taint.get("timeAdded") or timestamp(now))
        turn = self._zones.turn_of(name, self._unready_since.get(name, now))
        if turn is None:
            return None
        if turn > now:
            self.queue.requeue_at(key_of(node), turn)
            return None
        return timestamp(turn)


def _readiness(node: Object) -> str:
    return str(condition(node, "Ready").get("status", ""))


def _heartbeat(node: Object) -> object:
    """A value that changes when the node's status is reported, or when somebody replaces a Ready of Unknown."""
    ready = condition(node, "Ready")
    return ready.get("lastHeartbeatTime"), _readiness(node) == "Unknown"


def _identity(taint: Object) -> tuple[str, str]:
    return taint["key"], taint["effect"]


def _no_schedule_keys(node: Object) -> list[str]:
    reported = ((each["type"], each["status"]) for each in node["status"].get("conditions", ()))
    keys = [_NO_SCHEDULE[each] for each in reported if each in _NO_SCHEDULE]
    return [*keys, UNSCHEDULABLE_TAINT] if node["spec"].get("unschedulable") else keys


def _unknown(node: Object, type_: str) -> Object:
    verdict = {"type": type_, "status": "Unknown"}
    if reported := condition(node, type_):
        why = {"reason": "NodeStatusUnknown", "message": "Kubelet stopped posting node status."}
        return {**verdict, **why, "lastHeartbeatTime": reported.get("lastHeartbeatTime")}
    why = {"reason": "NodeStatusNeverUpdated", "message": "Kubelet never posted node status."}
    return {**verdict, **why, "lastHeartbeatTime": node["metadata"]["creationTimestamp"]}


CONTROLLERS = (NodeLifecycle,)
