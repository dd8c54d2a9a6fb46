"""What one node needs for a DaemonSet, and how it counts in the status and in a rolling update."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from apiserver.apis.shared.placement import selects_node, untolerated
from apiserver.apis.shared.pod.spec import is_finished, is_ready
from apiserver.client.objects import is_deleting, labels_of
from apiserver.controllers.daemonset.pods import GENERATION_LABEL, daemon_pod
from apiserver.controllers.shared.history import REVISION_LABEL
from apiserver.controllers.shared.numbers import share
from apiserver.meta import Object
from apiserver.meta.checks import at


class Nodes(Enum):
    """Groups of nodes."""

    DESIRED = auto()
    SCHEDULED = auto()
    MISSCHEDULED = auto()
    READY = auto()
    AVAILABLE = auto()
    UPDATED = auto()
    NEEDS_POD = auto()
    HAS_SURPLUS = auto()
    HAS_FINISHED = auto()
    # It has an old pod that works, and waits for its turn in the rolling update.
    OUTDATED = auto()
    # It counts against maxUnavailable, or against maxSurge.
    IN_TRANSITION = auto()


@dataclass
class NodeState:
    groups: set[Nodes] = field(default_factory=set)
    # The pods to delete at once, those that have ended, and the one that a rolling update is to replace.
    surplus: list[Object] = field(default_factory=list)
    finished: list[Object] = field(default_factory=list)
    outdated: list[Object] = field(default_factory=list)

    def add_if(self, holds: object, group: Nodes) -> None:
        if holds:
            self.groups.add(group)


class NodeJudge:
    """For one spec of a DaemonSet."""

    def __init__(self, daemon_set: Object, hash_: str) -> None:
        self.hash = hash_
        self._spec = daemon_pod(daemon_set, hash_)["spec"]
        self._is_rolling = daemon_set["spec"]["updateStrategy"]["type"] == "RollingUpdate"
        self._limits = at(daemon_set, "spec", "updateStrategy", "rollingUpdate") or {}
        self.surges = self._is_rolling and share(self._limits.get("maxSurge", 0), 1, round_up=True) > 0

    def most_in_transition(self, desired: int) -> int:
        limit = self._limits.get("maxSurge" if self.surges else "maxUnavailable", 1)
        return max(1, share(limit, desired, round_up=True))

    def judge(self, node: Object | None, pods: Iterable[Object], available: Container[str]) -> NodeState:
        """`node` is None if it is gone. `available` has the names of the pods that are."""
        oldest_first = sorted(pods, key=_seniority)
        staying = [pod for pod in oldest_first if not is_deleting(pod)]
        state = NodeState()
        may_stay = node is not None and self._suits(node, ("NoExecute",))
        is_desired = node is not None and self._suits(node, ("NoExecute", "NoSchedule"))
        if is_desired:
            self._count(state, oldest_first, available)
        state.add_if(node and not is_desired and oldest_first, Nodes.MISSCHEDULED)
        if may_stay:
            state.finished = [pod for pod in staying if is_finished(pod)]
            running = [pod for pod in staying if not is_finished(pod)]
            if self.surges:
                self._plan_surge(state, running, available, is_desired)
            elif is_desired or running:
                self._plan_replacement(state, running, available)
                state.add_if(not oldest_first, Nodes.NEEDS_POD)
        else:
            state.surplus = staying
        state.add_if(state.surplus, Nodes.HAS_SURPLUS)
        state.add_if(state.finished, Nodes.HAS_FINISHED)
        state.add_if(state.outdated, Nodes.OUTDATED)
        return state

    def _suits(self, node: Object, effects: tuple[str, ...]) -> bool:
        if self._spec.get("nodeName") not in (None, node["metadata"]["name"]):
            return False
        return selects_node(self._spec, node) and not untolerated(self._spec, node, effects)

    def _is_updated(self, pod: Object) -> bool:
        return labels_of(pod).get(REVISION_LABEL) == self.hash

    def _count(self, state: NodeState, pods: list[Object], available: Container[str]) -> None:
        """A node's oldest pod stands for it."""
        state.groups.add(Nodes.DESIRED)
        if pods:
            state.groups.add(Nodes.SCHEDULED)
            state.add_if(is_ready(pods[0]), Nodes.READY)
            state.add_if(_name(pods[0]) in available, Nodes.AVAILABLE)
            state.add_if(self._is_updated(pods[0]), Nodes.UPDATED)

    def _plan_replacement(self, state: NodeState, running: list[Object], available: Container[str]) -> None:
        """The old pod goes before the new one comes. One that does not work need not wait for its turn."""
        state.surplus = running[1:]
        works = bool(running) and _name(running[0]) in available
        state.add_if(not works, Nodes.IN_TRANSITION)
        if not running or not self._is_rolling or self._is_updated(running[0]):
            return
        if works:
            state.outdated.append(running[0])
        else:
            state.surplus.append(running[0])

    def _plan_surge(self, state: NodeState, running: list[Object], available: Container[str], is_desired: bool) -> None:
        """The old pod goes once the new one works. One that does not work need not wait for its turn."""
        new = [pod for pod in running if self._is_updated(pod)]
        old = [pod for pod in running if not self._is_updated(pod)]
        state.surplus = [*new[1:], *old[1:]]
        if not old:
            state.add_if(is_desired and not new and not state.finished, Nodes.NEEDS_POD)
        elif new and _name(new[0]) not in available and is_ready(old[0]):
            state.groups.add(Nodes.IN_TRANSITION)
        elif new or not is_desired:
            state.surplus.append(old[0])
        elif _name(old[0]) in available:
            state.outdated.append(old[0])
        else:
            state.groups.add(Nodes.NEEDS_POD)


def _name(pod: Object) -> str:
    return str(pod["metadata"]["name"])


def _seniority(pod: Object) -> tuple[bool, str, int, str, str]:
    # Here a pod and its replacement are often created in one second. On a real cluster the replacement is the younger.
    generation = labels_of(pod).get(GENERATION_LABEL, "")
    return "nodeName" not in pod["spec"], pod["metadata"]["creationTimestamp"], len(generation), generation, _name(pod)
