"""Finds the node on which a pod would fit at the least cost in pods of lower priority."""

import math
from collections import Counter, OrderedDict
from collections.abc import Hashable
from typing import NamedTuple

from apiserver.client.objects import key_of
from apiserver.client.protocols import Informer, Key
from apiserver.client.selection import by_selector, selecting
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.selectors import from_object
from apiserver.meta.times import epoch_seconds
from apiserver.scheduler.cycle import Cycle, explain
from apiserver.scheduler.framework import Plugin, Rejection
from apiserver.scheduler.node_info import NodeInfo
from apiserver.scheduler.pod_info import PodInfo, PodSelector
from apiserver.scheduler.ranking import Ranking, Standing
from apiserver.scheduler.snapshot import Snapshot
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


class _Trials:
    """Caches what preemption would cost on each node, for the pods of one `likeness`, until the nodes change."""

    def __init__(self, cycle: Cycle) -> None:
        self.ranking = Ranking()
        self.untried = OrderedDict.fromkeys(cycle.possible_nodes())
        self._generation = cycle.snapshot.generation
        self._surroundings: dict[NodeInfo, Hashable] = {}

    def forget_changed(self, cycle: Cycle) -> None:
        changed = list(cycle.snapshot.changed_since(self._generation))
        self._generation = cycle.snapshot.generation
        if filters := cycle.counting_filters():
            changed += (node for node, known in self._surroundings.items() if known != _surroundings(filters, node))
        for node in changed:
            self.ranking.put(node, None)
            self._surroundings.pop(node, None)
            self.untried[node] = None

    def record(self, cycle: Cycle, node: NodeInfo, outcome: Plan | Rejection | None) -> None:
        self.ranking.put(node, Standing(None, outcome.cost()) if isinstance(outcome, Plan) else outcome)
        self._surroundings[node] = _surroundings(cycle.counting_filters(), node)


def _surroundings(filters: list[Plugin], node: NodeInfo) -> Hashable:
    return tuple(plugin.surroundings(node) for plugin in filters)


class Preemption:
    """A node is tried again only when it has changed, so the next pod of a workload costs a few trials."""

    def __init__(self, snapshot: Snapshot, budgets: Informer) -> None:
        self._snapshot = snapshot
        self._budgets = budgets.index(by_selector)
        self._has_trials = False

    def on_budget(self, old: Object | None, new: Object | None) -> None:
        """Only a node with more of a budget's pods than may be disrupted has a plan that depends on it."""
        if not self._has_trials or (old and new and _terms(old) == _terms(new)):
            return
        for budget in filter(None, (old, new)):
            if labels := from_object(budget["spec"].get("selector", {})):
                covered = self._snapshot.tally(PodSelector(labels, frozenset([budget["metadata"]["namespace"]])))
                for node, pods in covered.by_node.items():
                    if pods > _allowed(budget):
                        self._snapshot.mark_changed(node.name)

    async def find_plan(self, cycle: Cycle, nominated: str) -> Plan | Refusal:
        """For a cycle that has found no node. `nominated` is where the pod has preempted before, if anywhere."""
        pod = cycle.pod
        if pod.spec.get("preemptionPolicy") == "Never":
            return Refusal("not eligible due to preemptionPolicy=Never.", keeps_nomination=True)
        if _awaits_victims(cycle, nominated):
            return Refusal("not eligible due to a terminating pod on the nominated node.", keeps_nomination=True)

        hopeful = sum(nodes for rejection, nodes in cycle.rejections.items() if rejection.preemption_helps)
        outcomes = Counter({_NO_VICTIMS: hopeful, _NOT_HELPFUL: len(self._snapshot.nodes) - hopeful})
        if not hopeful or min(self._snapshot.priorities, default=pod.priority) >= pod.priority:
            return Refusal(explain(outcomes))

        trials = self._trials_for(cycle)
        if plan := await self._cheapest(cycle, trials):
            return plan
        outcomes[_NO_VICTIMS] -= trials.ranking.rejections.total()
        return Refusal(explain(outcomes + trials.ranking.rejections))

    def _trials_for(self, cycle: Cycle) -> _Trials:
        signature, likeness = cycle.signature, cycle.likeness
        if signature is None or likeness is None:
            return _Trials(cycle)
        self._has_trials = True
        trials = self._snapshot.derived((_Trials, signature, likeness), lambda: _Trials(cycle))
        trials.forget_changed(cycle)
        return trials

    async def _cheapest(self, cycle: Cycle, trials: _Trials) -> Plan | None:
        found = 0
        while trials.untried:
            # The snapshot may change between two nodes, as upstream's does while it deletes the victims.
            await give_way()
            node = next(iter(trials.untried))
            outcome = self._try_node(cycle, node)
            del trials.untried[node]
            trials.record(cycle, node, outcome)
            if isinstance(outcome, Plan):
                found += 1
                if found >= _ENOUGH_PLANS and not outcome.broken_budgets:
                    break
        while best := next(trials.ranking.candidates(()), None):
            outcome = self._try_node(cycle, best.node)
            if isinstance(outcome, Plan):
                return outcome
            trials.record(cycle, best.node, outcome)
        return None

    def _try_node(self, cycle: Cycle, node: NodeInfo) -> Plan | Rejection | None:
        """Takes every pod of lower priority off the node, and then puts back as many as can stay."""
        rejection = cycle.filter(node) if node.node else None
        if not rejection or not rejection.preemption_helps:
            return None
        lower = sorted((other for other in node.pods.values() if other.priority < cycle.pod.priority), key=_importance)
        if not lower:
            return None
        with self._snapshot.without(lower, node):
            if rejection := cycle.filter(node):
                return rejection
            protected = self._protected_by_budgets(lower)
            victims = []
            for other in sorted(lower, key=lambda other: other not in protected):
                self._snapshot.add_pod(other, node.name)
                if cycle.filter(node):
                    self._snapshot.remove_pod(other.key)
                    victims.append(other)
            return Plan(node, sorted(victims, key=_importance), len(protected.intersection(victims)))

    def _protected_by_budgets(self, pods: list[PodInfo]) -> set[PodInfo]:
        """The pods whose loss would break a budget, if those before them were lost too."""
        protected = set()
        lost: Counter[Key] = Counter()
        for pod in pods:
            for budget in selecting(self._budgets, pod.pod):
                # Upstream's scheduler takes an empty selector to cover nothing, unlike its eviction.
                if budget["spec"]["selector"] and pod.key[1] not in budget["status"].get("disruptedPods", ()):
                    lost[key_of(budget)] += 1
                    if lost[key_of(budget)] > _allowed(budget):
                        protected.add(pod)
        return protected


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


def _started(pod: PodInfo) -> float:
    """A pod that has not started counts as the newest."""
    started = pod.pod["status"].get("startTime")
    return epoch_seconds(started) if started else math.inf


def _importance(pod: PodInfo) -> tuple[int, float, Key]:
    return -pod.priority, _started(pod), pod.key


def _allowed(budget: Object) -> int:
    return int(budget["status"].get("disruptionsAllowed", 0))


def _terms(budget: Object) -> object:
    """All that preemption reads of a budget."""
    return budget["spec"].get("selector"), _allowed(budget), budget["status"].get("disruptedPods")
