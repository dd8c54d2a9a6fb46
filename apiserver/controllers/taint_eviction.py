"""Deletes the pods that do not tolerate a NoExecute taint of their node, or tolerate it no longer."""

import math

from apiserver.apis.shared.placement import NOT_READY_TAINT, UNREACHABLE_TAINT, tolerations_for
from apiserver.client.disruption import disrupt
from apiserver.client.indexes import by_node
from apiserver.client.objects import is_deleting, key_of
from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.times import epoch_seconds

_REASON = "TaintManagerEviction"


class TaintEviction(Controller):
    resource = "pods"
    component = "taint-eviction-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._by_node = self.informer.index(by_node)
        # For each node that has NoExecute taints, since when it has had each, by key.
        self._tainted_since: dict[str, dict[str, float]] = {}
        self._doomed: set[Key] = set()
        self._nodes = self.watch("nodes", self._on_node)

    def on_change(self, old: Object | None, new: Object | None) -> None:
        pod = new or old
        if pod and (pod["spec"].get("nodeName") in self._tainted_since or key_of(pod) in self._doomed):
            self.queue.add(key_of(pod))

    def _on_node(self, old: Object | None, new: Object | None) -> None:
        node = new or old
        if node is None or _no_execute(old) == _no_execute(new):
            return
        name = node["metadata"]["name"]
        known = self._tainted_since.pop(name, {})
        if taints := _no_execute(new):
            self._tainted_since[name] = {each["key"]: known.get(each["key"], self._start_of(each)) for each in taints}
        for key in self._by_node.keys(name):
            self.queue.add(key)

    def _start_of(self, taint: Object) -> float:
        """A taint counts from when it is seen. The node lifecycle controller's may have been due during a jump."""
        if taint["key"] in (NOT_READY_TAINT, UNREACHABLE_TAINT) and taint.get("timeAdded"):
            return min(epoch_seconds(taint["timeAdded"]), self.clock.now())
        return self.clock.now()

    async def forget(self, key: Key) -> None:
        self._doomed.discard(key)

    async def reconcile(self, obj: Object) -> None:
        key = key_of(obj)
        if is_deleting(obj):
            return
        deadline = self._deadline(obj)
        if deadline <= self.clock.now():
            self.events.normal(obj, _REASON, f"Marking for deletion Pod {'/'.join(key)}")
            message = "Taint manager: deleting due to NoExecute taint"
            await disrupt(self.client, obj, "DeletionByTaintManager", message, self.clock.now())
        elif deadline < math.inf:
            self._doomed.add(key)
            self.queue.requeue_at(key, deadline)
        elif key in self._doomed:
            self._doomed.remove(key)
            self.events.normal(obj, _REASON, f"Cancelling deletion of Pod {'/'.join(key)}")

    def _deadline(self, pod: Object) -> float:
        node_name = pod["spec"].get("nodeName", "")
        arrived = condition(pod, "PodScheduled").get("lastTransitionTime") or pod["metadata"]["creationTimestamp"]
        deadline = math.inf
        taints = _no_execute(self._nodes.get(node_name))
        # As upstream, the first toleration that matches holds, even if a later one is for longer.
        for taint, toleration in zip(taints, tolerations_for(pod["spec"], taints), strict=True):
            if toleration is None:
                return -math.inf
            since = self._tainted_since.get(node_name, {}).get(taint["key"], self.clock.now())
            start = max(since, epoch_seconds(arrived))
            deadline = min(deadline, start + toleration.get("tolerationSeconds", math.inf))
        return deadline


def _no_execute(node: Object | None) -> list[Object]:
    taints = node["spec"].get("taints", ()) if node else ()
    return [taint for taint in taints if taint["effect"] == "NoExecute"]


CONTROLLERS = (TaintEviction,)
