"""Turns each change in the cluster into a change of the snapshot, and wakes the pods that it may help."""

from functools import partial

from apiserver.apis.shared.devices import DEVICE_CLASSES, TAINT_RULES, results_of
from apiserver.apis.shared.pod.spec import is_finished
from apiserver.apis.shared.resource_claims import RESOURCE_CLAIMS, by_resource_claim
from apiserver.apis.shared.volume_binding import STORAGE_CLASSES, claim_id
from apiserver.client.indexes import by_claim
from apiserver.client.objects import controller_of, is_deleting, key_of, labels_of
from apiserver.client.protocols import Handler, Informer
from apiserver.meta import Object
from apiserver.meta.well_known import CLAIMS, RESOURCE_SLICES, VOLUMES
from apiserver.scheduler.devices import extended
from apiserver.scheduler.devices.inventory import Inventory
from apiserver.scheduler.framework import Change
from apiserver.scheduler.late_queue import LateQueue
from apiserver.scheduler.plugins.volume_binding import CAPACITIES, CSI_DRIVERS, CSI_NODES
from apiserver.scheduler.pod_info import PodInfo
from apiserver.scheduler.queue import SchedulingQueue
from apiserver.scheduler.snapshot import Snapshot

SCHEDULER_NAME = "default-scheduler"


class Observer:
    def __init__(
        self, pods: Informer, snapshot: Snapshot, inventory: Inventory, queue: SchedulingQueue | LateQueue
    ) -> None:
        self._inventory = inventory
        self._snapshot = snapshot
        self._queue = queue
        self._pods_by_claim = pods.index(by_claim)
        self._pods_by_resource_claim = pods.index(by_resource_claim)

    def handlers(self) -> dict[str, Handler]:
        """By resource."""
        return {
            "namespaces": self._on_namespace,
            "nodes": self._on_node,
            "pods": self._on_pod,
            CLAIMS: self._on_claim,
            VOLUMES: self._on_volume,
            RESOURCE_CLAIMS: self._on_resource_claim,
            **dict.fromkeys((STORAGE_CLASSES, CSI_DRIVERS, CSI_NODES, CAPACITIES), partial(self._on, Change.STORAGE)),
            DEVICE_CLASSES: self._on_device_class,
            RESOURCE_SLICES: self._on_slice,
            **({TAINT_RULES: self._on_taint_rule} if self._inventory.release.serves(TAINT_RULES) else {}),
        }

    def _on(self, change: Change, old: Object | None, new: Object | None) -> None:
        self._queue.notice(change)

    def _on_namespace(self, old: Object | None, new: Object | None) -> None:
        if old and new and labels_of(old) != labels_of(new):
            self._snapshot.relabel_namespace()
            self._queue.notice(Change.NODES)

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        node = new or old
        if node and _description(old) != _description(new):
            self._snapshot.set_node(node["metadata"]["name"], new)
            self._queue.notice(Change.NODES, node["metadata"]["name"])

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        pod = new or old
        assert pod
        key = key_of(pod)
        if new and is_waiting(new):
            self._on_waiting_pod(old, new)
            return
        self._queue.remove(key)
        self._snapshot.withdraw_nomination(key)
        known = self._snapshot.pod(key)
        is_placed = new is not None and "nodeName" in new["spec"] and not is_finished(new)
        was_placed = old is not None and "nodeName" in old["spec"]
        if known and is_placed and was_placed and known.still_describes(pod):
            # Preemption prefers the victims that started last.
            if known.pod["status"].get("startTime") != pod["status"].get("startTime"):
                self._snapshot.note_start(key)
            known.pod = pod
            return
        left = self._snapshot.node_of(key)
        self._snapshot.remove_pod(key)
        # A pod that begins to terminate keeps its room. It only stops counting for spread, which POD_ADDED covers.
        keeps_room = known and is_placed and left == pod["spec"]["nodeName"] and known.takes_the_same_as(pod)
        if known and not keeps_room:
            self._queue.notice(Change.POD_REMOVED, left)
        nominated = _nominated_node(old)
        if nominated and not (is_placed and nominated == pod["spec"]["nodeName"]):
            self._queue.notice(Change.POD_REMOVED, nominated)
        if is_placed:
            self._snapshot.add_pod(PodInfo(pod), pod["spec"]["nodeName"])
            self._queue.notice(Change.POD_ADDED)

    def _on_waiting_pod(self, old: Object | None, new: Object) -> None:
        key = key_of(new)
        before, nominated = _nominated_node(old), _nominated_node(new)
        if before and before != nominated:
            self._snapshot.withdraw_nomination(key)
            self._queue.notice(Change.POD_REMOVED, before)
        # A pod that waits for its volumes or devices is counted on its node already.
        if nominated and not self._snapshot.node_of(key):
            self._snapshot.nominate(PodInfo(new), nominated)
        # The scheduler's own report on a pod is no reason to try it again.
        if old is None or not is_waiting(old) or _demands(old) != _demands(new):
            self._queue.add(key, new["spec"].get("priority", 0))

    def _on_claim(self, old: Object | None, new: Object | None) -> None:
        if claim := new or old:
            for key in self._pods_by_claim.keys(claim_id(claim)):
                self._queue.activate(key)

    def _on_volume(self, old: Object | None, new: Object | None) -> None:
        if new and (old is None or old["spec"] != new["spec"] or labels_of(old) != labels_of(new)):
            self._queue.notice(Change.STORAGE)
        # A pod may be waiting for this very volume to be bound to its claim.
        if old and (reference := old["spec"].get("claimRef")):
            for key in self._pods_by_claim.keys(f"{reference.get('namespace')}/{reference.get('name')}"):
                self._queue.activate(key)

    def _on_resource_claim(self, old: Object | None, new: Object | None) -> None:
        if claim := new or old:
            for key in self._pods_by_resource_claim.keys(claim_id(claim)):
                self._queue.activate(key)
            if extended.by_pod(claim):
                self._queue.activate((claim["metadata"]["namespace"], controller_of(claim).get("name", "")))
        if results_of(old) != results_of(new):
            self._inventory.count(old, -1)
            self._inventory.count(new, 1)
            if results_of(old):
                self._queue.notice(Change.DEVICES)

    def _on_slice(self, old: Object | None, new: Object | None) -> None:
        if (resource_slice := new or old) and _spec(old) != _spec(new):
            self._inventory.slice_changed(resource_slice)
            self._queue.notice(Change.DEVICES)

    def _on_taint_rule(self, old: Object | None, new: Object | None) -> None:
        if _spec(old) != _spec(new):
            self._inventory.rules_changed()
            self._queue.notice(Change.DEVICES)

    def _on_device_class(self, old: Object | None, new: Object | None) -> None:
        if _spec(old) != _spec(new):
            self._inventory.classes_changed()
            # A class may give every node an extended resource.
            self._queue.notice(Change.NODES if self._inventory.release.has("DRAExtendedResource") else Change.DEVICES)


def is_waiting(pod: Object) -> bool:
    """Whether a pod is for this scheduler to place now."""
    spec = pod["spec"]
    if "nodeName" in spec or "schedulingGates" in spec or spec.get("schedulerName") != SCHEDULER_NAME:
        return False
    return not is_deleting(pod) and not is_finished(pod)


def _nominated_node(pod: Object | None) -> str:
    return pod["status"].get("nominatedNodeName", "") if pod and is_waiting(pod) else ""


def _spec(obj: Object | None) -> object:
    return obj and obj["spec"]


def _description(node: Object | None) -> object:
    """All that the plugins read of a node. A heartbeat changes none of it."""
    return node and (labels_of(node), node["spec"], node["status"].get("allocatable"))


def _demands(pod: Object) -> object:
    return pod["spec"], labels_of(pod), pod["status"].get("resourceClaimStatuses")
