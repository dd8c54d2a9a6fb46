"""Deletes the pods that no kubelet will: those of nodes that are gone or out of service, and old finished ones."""

import heapq

from apiserver.apis.shared.pod.spec import is_finished, is_ready
from apiserver.client.disruption import disrupted
from apiserver.client.indexes import by_node
from apiserver.client.objects import is_deleting, key_of, needs_final_delete
from apiserver.client.protocols import Key
from apiserver.client.writes import remove
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.times import epoch_seconds

# The controller manager's figures.
_PERIOD_SECONDS = 20
_QUARANTINE_SECONDS = 40
MOST_FINISHED = 12_500
_BURST = 200
_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
_FINISHED = "finished"
# The key under which the surplus of finished pods is looked at.
_SURPLUS = ("", "")


def _if_finished(pod: Object) -> list[str]:
    return [_FINISHED] if is_finished(pod) and not is_deleting(pod) else []


class PodGarbageCollector(Controller):
    resource = "pods"
    component = "pod-garbage-collector"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # A test may name a node that never was, as mere data. Such pods stay, unless this controller was asked for.
        self._expects_every_node = context.config.asks_for("pod-garbage-collector")
        self._by_node = self.informer.index(by_node)
        self._finished = self.informer.index(_if_finished)
        self._missing_since: dict[str, float] = {}
        self._nodes = self.watch("nodes", self._on_node)

    def on_change(self, old: Object | None, new: Object | None) -> None:
        pod = new or old
        assert pod
        node_name = pod["spec"].get("nodeName", "")
        if new is None:
            if not self._by_node.keys(node_name):
                self._missing_since.pop(node_name, None)
            return
        if node_name and self._expects_every_node and self._nodes.get(node_name) is None:
            self._missing_since.setdefault(node_name, self.clock.now())
        if is_deleting(pod) or node_name in self._missing_since:
            self.queue.add(key_of(pod))
        if len(self._finished.keys(_FINISHED)) > MOST_FINISHED:
            self.queue.requeue_after(_SURPLUS, _PERIOD_SECONDS)

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        node = new or old
        assert node
        name = node["metadata"]["name"]
        pods = self._by_node.keys(name)
        if new:
            self._missing_since.pop(name, None)
        elif pods:
            self._missing_since[name] = self.clock.now()
        if new is None or _is_out_of_service(new):
            for key in pods:
                self.queue.add(key)

    async def handle(self, key: Key) -> None:
        if key == _SURPLUS:
            await self._delete_surplus()
        else:
            await super().handle(key)

    async def reconcile(self, obj: Object) -> None:
        now = self.clock.now()
        node_name = obj["spec"].get("nodeName", "")
        node = self._nodes.get(node_name)
        status = obj["status"]
        if node_name in self._missing_since and node is None:
            due = self._missing_since[node_name] + _QUARANTINE_SECONDS
            status = disrupted(obj, "DeletionByPodGC", "PodGC: node no longer exists", now)
        elif is_deleting(obj) and not node_name:
            due = epoch_seconds(obj["metadata"]["deletionTimestamp"]) + _PERIOD_SECONDS
        elif is_deleting(obj) and node and _is_out_of_service(node):
            due = now
        else:
            return
        if due > now:
            self.queue.requeue_at(key_of(obj), due)
            return
        if not is_finished(obj):
            await self.client.update_status(self.resource, obj, {**status, "phase": "Failed"})
        if not is_deleting(obj) or needs_final_delete(obj):
            await remove(self.client, self.resource, obj, grace_seconds=0)

    async def _delete_surplus(self) -> None:
        pods = self._finished.objects(_FINISHED)
        surplus = len(pods) - MOST_FINISHED
        for pod in heapq.nsmallest(min(surplus, _BURST), pods, key=_worth):
            await remove(self.client, self.resource, pod, grace_seconds=0)
        if surplus > _BURST:
            self.queue.add(_SURPLUS)


def _is_out_of_service(node: Object) -> bool:
    is_tainted = any(taint["key"] == _OUT_OF_SERVICE for taint in node["spec"].get("taints", ()))
    return is_tainted and not is_ready(node)


def _worth(pod: Object) -> tuple[bool, str]:
    """Evicted pods go first, and then the oldest."""
    return pod["status"].get("reason") != "Evicted", pod["metadata"]["creationTimestamp"]


CONTROLLERS = (PodGarbageCollector,)
