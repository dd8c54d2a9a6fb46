"""Keeps each node's state for a DaemonSet up to date, and creates and deletes the pods that it calls for."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from apiserver.apis.shared.pod.spec import is_finished
from apiserver.client.objects import is_deleting, key_of, labels_of
from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.controller import BURST
from apiserver.controllers.daemonset.nodes import NodeJudge, Nodes, NodeState
from apiserver.controllers.daemonset.pods import daemon_pod, node_of, pinned
from apiserver.controllers.shared.groups import Groups
from apiserver.controllers.shared.history import REVISION_LABEL, History
from apiserver.controllers.shared.pod_owner import PodOwner
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.turns import give_way

_AVAILABLE = "available"
# Upstream's wait before it replaces one more failed pod on a node. It doubles each time.
_FIRST_BACKOFF_SECONDS = 1
_LONGEST_BACKOFF_SECONDS = 900
_STATUS_COUNTS = {
    "desiredNumberScheduled": Nodes.DESIRED,
    "currentNumberScheduled": Nodes.SCHEDULED,
    "numberMisscheduled": Nodes.MISSCHEDULED,
    "numberReady": Nodes.READY,
    "numberAvailable": Nodes.AVAILABLE,
    "updatedNumberScheduled": Nodes.UPDATED,
}


@dataclass
class _Backoff:
    seconds: float = 0
    ends: float = 0


@dataclass
class _Coverage:
    """For one spec of a DaemonSet: which nodes should run its pod, and which do."""

    basis: object
    judge: NodeJudge
    # The names of the nodes that have to be judged again.
    changed: dict[str, None]
    nodes: Groups[NodeState] = field(default_factory=Groups)
    backoffs: dict[str, _Backoff] = field(default_factory=dict)


class DaemonSetController(PodOwner):
    resource = "daemonsets.apps"
    component = "daemonset-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._history = History(self, REVISION_LABEL)
        self._coverages: dict[Key, _Coverage] = {}
        self._nodes = self.watch("nodes", self._on_node_change)

    def _on_node_change(self, old: Object | None, new: Object | None) -> None:
        if old and new and labels_of(old) == labels_of(new) and old["spec"].get("taints") == new["spec"].get("taints"):
            return
        if node := new or old:
            for key, coverage in self._coverages.items():
                coverage.changed[node["metadata"]["name"]] = None
                self.queue.add(key)

    async def forget(self, key: Key) -> None:
        await super().forget(key)
        self._history.forget(key)
        self._coverages.pop(key, None)

    def classify(self, owner: Object, pod: Object) -> Iterator[Hashable]:
        self.on_pod_leave(owner, pod)
        yield "revision", labels_of(pod).get(REVISION_LABEL)
        # A pod that has terminated and is being deleted does not block its replacement.
        if is_deleting(pod) and is_finished(pod):
            return
        yield "node", node_of(pod)
        if self.is_available(owner, pod):
            yield _AVAILABLE

    def on_pod_leave(self, owner: Object, pod: Object) -> None:
        if node := node_of(pod):
            self._coverages[key_of(owner)].changed[node] = None

    async def reconcile(self, obj: Object) -> None:
        if is_deleting(obj):
            return
        history = await self._history.revisions(obj)
        coverage = self._coverage_of(obj, labels_of(history[-1]).get(REVISION_LABEL, ""))
        pods = await self._judge_nodes(obj, coverage)
        try:
            await self._step(obj, coverage)
        except ApiError:
            await self._report(obj, coverage)
            raise
        await self._report(obj, coverage)
        unused = [each for each in history[:-1] if not pods.count(("revision", labels_of(each).get(REVISION_LABEL)))]
        await self._history.trim(obj, unused)

    def _coverage_of(self, obj: Object, hash_: str) -> _Coverage:
        key = key_of(obj)
        basis = (obj["metadata"]["uid"], obj["metadata"].get("generation"), hash_)
        if key not in self._coverages or self._coverages[key].basis != basis:
            every_node = {node["metadata"]["name"]: None for node in self._nodes.objects()}
            self._coverages[key] = _Coverage(basis, NodeJudge(obj, hash_), every_node)
        return self._coverages[key]

    async def _judge_nodes(self, obj: Object, coverage: _Coverage) -> Groups[Object]:
        """Returns the pods."""
        pods = await self.claim_pods(obj, coverage.basis)
        for name in list(coverage.changed):
            await give_way()
            del coverage.changed[name]
            state = coverage.judge.judge(self._nodes.get(name), pods["node", name].values(), pods[_AVAILABLE])
            if state.groups:
                coverage.nodes.put(name, state, state.groups)
            else:
                coverage.nodes.discard(name)
                coverage.backoffs.pop(name, None)
        return pods

    async def _step(self, obj: Object, coverage: _Coverage) -> None:
        nodes = coverage.nodes
        judge = coverage.judge
        room = judge.most_in_transition(nodes.count(Nodes.DESIRED)) - nodes.count(Nodes.IN_TRANSITION)
        next_in_turn = dict(islice(nodes[Nodes.OUTDATED].items(), max(0, min(room, BURST))))
        surplus = (pod for state in nodes[Nodes.HAS_SURPLUS].values() for pod in state.surplus)
        await self.delete_pods(obj, chain(surplus, self._finished_pods(obj, coverage)))
        lacking = list(islice(nodes[Nodes.NEEDS_POD], BURST))
        if judge.surges:
            lacking += next_in_turn
        else:
            await self.delete_pods(obj, (pod for state in next_in_turn.values() for pod in state.outdated))
        room = self.room_for_pods(obj, len(lacking), nodes.count(Nodes.DESIRED))
        await self.create_pods(obj, (pinned(daemon_pod(obj, judge.hash), node) for node in lacking[:room]))

    def _finished_pods(self, obj: Object, coverage: _Coverage) -> Iterator[Object]:
        """The finished pods whose back-off is over.

        Without one, a node that rejects each pod would cause a hot loop.
        """
        now = self.clock.now()
        for node, state in coverage.nodes[Nodes.HAS_FINISHED].items():
            backoff = coverage.backoffs.setdefault(node, _Backoff())
            if now < backoff.ends:
                self.queue.requeue_at(key_of(obj), backoff.ends)
                continue
            if now > backoff.ends + _LONGEST_BACKOFF_SECONDS:
                backoff.seconds = 0
            backoff.seconds = min(2 * backoff.seconds or _FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS)
            backoff.ends = now + backoff.seconds
            for pod in state.finished:
                where = f"daemon pod {'/'.join(key_of(pod))} on node {node}"
                if pod["status"]["phase"] == "Failed":
                    self.events.warning(obj, "FailedDaemonPod", f"Found failed {where}, will try to kill it")
                else:
                    self.events.normal(obj, "SucceededDaemonPod", f"Found succeeded {where}, will try to delete it")
                yield pod

    async def _report(self, obj: Object, coverage: _Coverage) -> None:
        status = {**obj["status"], **{name: coverage.nodes.count(group) for name, group in _STATUS_COUNTS.items()}}
        status["numberUnavailable"] = status["desiredNumberScheduled"] - status["numberAvailable"]
        status["observedGeneration"] = obj["metadata"].get("generation", 0)
        await self.client.update_status(self.resource, obj, status)
