"""Finds the node on which a pod would fit at the least cost in pods of lower priority."""

import math
from collections import Counter
from typing import NamedTuple

from apiserver.client.protocols import Informer
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.selectors import from_object, matches_labels
from apiserver.meta.times import epoch_seconds
from apiserver.scheduler.cycle import Cycle, explain
from apiserver.scheduler.framework import Rejection
from apiserver.scheduler.node_info import NodeInfo
from apiserver.scheduler.pod_info import PodInfo
from apiserver.turns import give_way

PREEMPTED = "PreemptionByScheduler"
_NOT_HELPFUL = Rejection(("Preemption is not helpful for scheduling",))
_NO_VICTIMS = Rejection(("No preemption victims found for incoming pod",))
# As upstream, the search ends at this many nodes that would do, if one of them breaks no budget.
_ENOUGH_PLANS = 100


class Plan(NamedTuple):
    node: NodeInfo
    # The most important first.
    victims: list[PodInfo]
    broken_budgets: int

    def cost(self) -> tuple[object, ...]:
        """Upstream's order of preference, which ends with the node whose victims have run for the shortest time."""
        first = self.victims[0]
        # The offset makes each further victim cost something, whatever its priority.
        total = sum(victim.priority + 2**31 for victim in self.victims)
        return self.broken_budgets, first.priority, total, len(self.victims), -_started(first), self.node.order


class Refusal(NamedTuple):
    message: str
    keeps_nomination: bool = False


async def find_plan(cycle: Cycle, nominated: str, budgets: Informer) -> Plan | Refusal:
    """For a cycle that has found no node. `nominated` is where the pod has preempted before, if anywhere."""
    pod = cycle.pod
    if pod.spec.get("preemptionPolicy") == "Never":
        return Refusal("not eligible due to preemptionPolicy=Never.", keeps_nomination=True)
    if _awaits_victims(cycle, nominated):
        return Refusal("not eligible due to a terminating pod on the nominated node.", keeps_nomination=True)

    hopeful = sum(nodes for rejection, nodes in cycle.rejections.items() if rejection.preemption_helps)
    outcomes = Counter({_NO_VICTIMS: hopeful, _NOT_HELPFUL: len(cycle.snapshot.nodes) - hopeful})
    if not hopeful or min(cycle.snapshot.priorities, default=pod.priority) >= pod.priority:
        return Refusal(explain(outcomes))

    plans: list[Plan] = []
    for node in list(cycle.possible_nodes()):
        # The snapshot may change between two nodes, as upstream's does while it deletes the victims.
        await give_way()
        outcome = _try_node(cycle, node, budgets) if node.node else None
        if isinstance(outcome, Rejection):
            outcomes[_NO_VICTIMS] -= 1
            outcomes[outcome] += 1
        elif outcome:
            plans.append(outcome)
            if len(plans) >= _ENOUGH_PLANS and not outcome.broken_budgets:
                break
    return min(plans, key=Plan.cost) if plans else Refusal(explain(outcomes))


def _awaits_victims(cycle: Cycle, nominated: str) -> bool:
    node = cycle.snapshot.nodes.get(nominated)
    if node is None:
        return False
    rejection = cycle.filter(node)
    if rejection and not rejection.preemption_helps:
        return False
    return any(other.priority < cycle.pod.priority and _is_being_preempted(other) for other in node.pods.values())


def _is_being_preempted(pod: PodInfo) -> bool:
    return pod.is_terminating and condition(pod.pod, "DisruptionTarget").get("reason") == PREEMPTED


def _try_node(cycle: Cycle, node: NodeInfo, budgets: Informer) -> Plan | Rejection | None:
    """Takes every pod of lower priority off the node, and then puts back as many as can stay."""
    rejection = cycle.filter(node)
    if not rejection or not rejection.preemption_helps:
        return None
    lower = [other for other in node.pods.values() if other.priority < cycle.pod.priority]
    if not lower:
        return None
    snapshot = cycle.snapshot
    lower.sort(key=_importance)
    try:
        for other in lower:
            snapshot.remove_pod(other.key)
        if rejection := cycle.filter(node):
            return rejection
        protected = _protected_by_budgets(lower, budgets)
        victims = []
        for other in sorted(lower, key=lambda other: other not in protected):
            snapshot.add_pod(other, node.name)
            if cycle.filter(node):
                snapshot.remove_pod(other.key)
                victims.append(other)
        return Plan(node, sorted(victims, key=_importance), len(protected.intersection(victims)))
    finally:
        for other in lower:
            if other.key not in node.pods:
                snapshot.add_pod(other, node.name)


def _started(pod: PodInfo) -> float:
    """A pod that has not started counts as the newest."""
    started = pod.pod["status"].get("startTime")
    return epoch_seconds(started) if started else math.inf


def _importance(pod: PodInfo) -> tuple[int, float]:
    return -pod.priority, _started(pod)


def _protected_by_budgets(pods: list[PodInfo], budgets: Informer) -> set[PodInfo]:
    """The pods whose loss would break a budget, if those before them were lost too."""
    protected = set()
    for namespace in {pod.namespace for pod in pods}:
        for budget in budgets.objects(namespace):
            covered = [pod for pod in pods if pod.namespace == namespace and _is_covered(pod, budget)]
            protected.update(covered[budget["status"].get("disruptionsAllowed", 0) :])
    return protected


def _is_covered(pod: PodInfo, budget: Object) -> bool:
    """Upstream's scheduler takes an empty selector to cover nothing, unlike its eviction."""
    selector = from_object(budget["spec"].get("selector", {}))
    is_counted_already = pod.key[1] in budget["status"].get("disruptedPods", ())
    return bool(selector) and not is_counted_already and matches_labels(selector, pod.labels)
