"""One attempt to find a pod its node: the plugins filter the nodes, and score those that are left."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

from apiserver.scheduler.framework import Candidate, Change, Plugin, Rejection
from apiserver.scheduler.node_info import NodeInfo
from apiserver.scheduler.plugins import node_rules, resources
from apiserver.scheduler.pod_info import PodInfo
from apiserver.scheduler.ranking import Rank, Ranking, Standing
from apiserver.scheduler.snapshot import Snapshot

_NOT_NAMED = Rejection(("node(s) didn't satisfy plugin(s) [NodeAffinity]",))
# So few nodes are judged one by one, which is cheaper than ranking all for a pod that may be the only one of its kind.
_FEW_NODES = 4
# Each node's verdict without regard to counted pods, after the `fit_changed_at` for which it holds.
# Workloads that are ranked apart share these, if their pods ask the same of a node.
_JudgedAlone = dict[NodeInfo, tuple[int, Standing | Rejection]]


class Cycle:
    def __init__(self, pod: PodInfo, snapshot: Snapshot, plugins: Sequence[Plugin]) -> None:
        self.pod = pod
        self.snapshot = snapshot
        self.plugins = plugins
        # After `choose` has found no node: how many were refused, and why.
        self.rejections: Counter[Rejection] = Counter()
        self._named = node_rules.named_nodes(pod.spec)
        self._local = [plugin for plugin in plugins if not plugin.counted]
        self._counting = [plugin for plugin in plugins if plugin.counted]
        self._counted = [pair for plugin in self._counting for pair in plugin.counted]
        self._topology_keys = tuple(dict.fromkeys(key for _, key in self._counted))

    @property
    def likeness(self) -> Hashable:
        """A key that is equal for pods which fit on the same nodes. None if the pod cannot be grouped with others."""
        parts: list[tuple[Hashable, Hashable]] = [(type(plugin), plugin.likeness) for plugin in self.plugins]
        return None if any(each is None for _, each in parts) else tuple(part for part in parts if part[1] != ())

    @property
    def signature(self) -> Hashable:
        """The cache key for the results of the plugins that look at one node only.

        None if any of them has no signature.
        """
        signatures = tuple(plugin.signature for plugin in self._local)
        return None if None in signatures else signatures

    def counting_filters(self) -> list[Plugin]:
        """The plugins that may refuse a node for the pods on other nodes."""
        return [plugin for plugin in self._counting if plugin.likeness != ()]

    def is_refused_by_itself(self, node: NodeInfo) -> bool:
        """Whether the pod is filtered out for a reason that only a change of this node, or of its pods, can remove."""
        rejection = self.filter(node)
        if rejection is None or rejection.cured_by & ~Change.POD_REMOVED:
            return False
        if _first_rejection(self._local, node):
            return True
        keys = (key for plugin in self.counting_filters() for _, key in plugin.counted)
        return all(isinstance(self.snapshot.shared_domain(node, key), bool) for key in keys)

    def possible_nodes(self) -> Collection[NodeInfo]:
        """The nodes that are worth filtering. No other can pass."""
        nodes = self.snapshot.nodes
        if self._named is not None:
            return [nodes[name] for name in self._named if name in nodes]
        return self.snapshot.nodes_that_may_match(node_rules.demanded_node_labels(self.pod.spec))

    def filter(self, node: NodeInfo) -> Rejection | None:
        return _first_rejection(self.plugins, node)

    def choose(self, preferred: str = "") -> NodeInfo | None:
        """`preferred` names a node on which room has been made or kept for the pod. It is taken if the pod fits."""
        node = self.snapshot.nodes.get(preferred)
        if node and not self.filter(node):
            return node
        possible = self.possible_nodes()
        is_narrow = len(possible) <= _FEW_NODES and len(possible) < len(self.snapshot.nodes)
        if self._named is not None or is_narrow:
            self.rejections = +Counter({_NOT_NAMED: len(self.snapshot.nodes) - len(possible)})
            best = self._best(Candidate(node, 1) for node in possible)
            if best or self._named is not None:
                return best
        return self._best(self._ranked_candidates())

    def _ranked_candidates(self) -> Iterable[Candidate]:
        """A node that holds counted pods differs from its group, unless the ranking goes by those counts too.

        While there are few such nodes they are judged apart, and the ranking is shared with other workloads.
        """
        tallies = [tally for tally, _ in self._counted]
        is_shared = sum(len(tally.by_node) for tally in tallies) <= math.isqrt(len(self.snapshot.nodes))
        signature = self.signature
        counts = () if is_shared else tuple((tally.identity, key) for tally, key in self._counted)
        if signature is None:
            ranking = Ranking()
            alone: _JudgedAlone = {}
        else:
            ranking = self.snapshot.derived((Ranking, signature, self._topology_keys, counts), Ranking)
            alone = self.snapshot.derived((Standing, signature, self._topology_keys), dict)
        ranking.catch_up(self.snapshot, lambda node: self._judge(node, alone, by_counts=not is_shared))
        self.rejections = +ranking.rejections
        return ranking.candidates({node for tally in tallies for node in tally.by_node} if is_shared else ())

    def _judge(self, node: NodeInfo, alone: _JudgedAlone, *, by_counts: bool) -> Standing | Rejection:
        if node not in alone or alone[node][0] != node.fit_changed_at:
            alone[node] = (node.fit_changed_at, self._judge_alone(node))
        verdict = alone[node][1]
        if not by_counts or isinstance(verdict, Rejection):
            return verdict
        # In a domain of one node, the domain's count is the node's own.
        counts = [tally.by_node[node] for tally, key in self._counted if self.snapshot.shared_domain(node, key) is True]
        return Standing((verdict.group, *counts), verdict.rank)

    def _judge_alone(self, node: NodeInfo) -> Standing | Rejection:
        if rejection := _first_rejection(self._local, node):
            return rejection
        group: list[Hashable] = [plugin.score(node) for plugin in self._local if plugin.weight]
        group += [self.snapshot.shared_domain(node, key) for key in self._topology_keys]
        return Standing(tuple(group), self._rank(node, resources.score(self.pod, node)))

    def _best(self, candidates: Iterable[Candidate]) -> NodeInfo | None:
        feasible = []
        for candidate in candidates:
            if rejection := self.filter(candidate.node):
                self.rejections[rejection] += candidate.size
            else:
                feasible.append(candidate)
        if len(feasible) < 2:
            return feasible[0].node if feasible else None
        totals = {node: resources.score(self.pod, node) for node, _ in feasible}
        for plugin in self.plugins:
            if plugin.weight:
                for candidate, score in zip(feasible, plugin.scores(feasible), strict=True):
                    totals[candidate.node] += plugin.weight * score
        return min(totals, key=lambda node: self._rank(node, totals[node]))

    @staticmethod
    def _rank(node: NodeInfo, score: int) -> Rank:
        """Upstream breaks a tie at random. Here the node with fewer pods wins, so that a test can be repeated."""
        return -score, len(node.pods), node.order


def _first_rejection(plugins: Sequence[Plugin], node: NodeInfo) -> Rejection | None:
    for plugin in plugins:
        if rejection := plugin.filter(node):
            return rejection
    return None


def explain(rejections: Mapping[Rejection, int]) -> str:
    """As in "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) were unschedulable."."""
    by_reason: Counter[str] = Counter()
    for rejection, nodes in rejections.items():
        for reason in rejection.reasons:
            by_reason[reason] += nodes
    reasons = sorted(f"{nodes} {reason}" for reason, nodes in by_reason.items() if nodes)
    return f"0/{sum(rejections.values())} nodes are available: {', '.join(reasons)}."
