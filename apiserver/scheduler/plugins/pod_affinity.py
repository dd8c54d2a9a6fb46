"""Affinity and anti-affinity between pods: the pod's own terms, and those of placed pods that select it."""

from collections.abc import Hashable, Sequence

from apiserver.scheduler.framework import MAX_SCORE, Candidate, Change, Plugin, Rejection
from apiserver.scheduler.limits import refuse_too_many_terms_about_pod
from apiserver.scheduler.node_info import NodeInfo
from apiserver.scheduler.pod_info import AffinityTerm, PodInfo
from apiserver.scheduler.snapshot import Snapshot
from apiserver.scheduler.tallies import DomainCounts, Tally

# The last pod of a group going away helps too: the pod may then be the first of a new one.
_ALONE = Rejection(("node(s) didn't match pod affinity rules",), Change.POD_ADDED | Change.POD_REMOVED)
_AVOIDS = Rejection(("node(s) didn't match pod anti-affinity rules",), Change.POD_REMOVED, True)
_REPELLED = Rejection(("node(s) didn't satisfy existing pods anti-affinity rules",), Change.POD_REMOVED, True)


class InterPodAffinity(Plugin):
    """If `counted` is empty, it neither filters nor scores."""

    weight = 2

    def __init__(self, pod: PodInfo, snapshot: Snapshot) -> None:
        self._layout = snapshot.layout
        self.counted: list[tuple[Tally, str]] = []
        self._needed: list[DomainCounts] = []
        self._avoided: list[DomainCounts] = []
        self._repelling: list[DomainCounts] = []
        self._weighted: list[tuple[int, DomainCounts]] = []

        # A "companion" is a pod that satisfies this one's affinity. All required terms must select it at once.
        needs = [term for term in pod.terms if term.is_required and term.weight > 0]
        self._is_own_companion = all(snapshot.selects(term.selector, pod) for term in needs)
        if needs:
            companions = snapshot.tally(*(term.selector for term in needs))
            self._needed = [self._count(companions, term) for term in needs]
        for term in pod.terms:
            if not term.is_required:
                self._weighted.append((term.weight, self._count(snapshot.tally(term.selector), term)))
            elif term.weight < 0:
                self._avoided.append(self._count(snapshot.tally(term.selector), term))
        others_terms = snapshot.terms_about(pod)
        refuse_too_many_terms_about_pod(len(others_terms), len(snapshot.nodes))
        for term, holders in others_terms:
            if term.is_required and term.weight < 0:
                self._repelling.append(self._count(holders, term))
            else:
                self._weighted.append((term.weight, self._count(holders, term)))
        # The pod's labels matter only by the terms that select it. A StatefulSet's pods each have a label of their own.
        own = tuple(term for term in pod.terms if term.is_required)
        repelling = frozenset(term for term, _ in others_terms if term.is_required and term.weight < 0)
        self._likeness = (own, repelling, pod.namespace, self._is_own_companion) if own or repelling else ()

    @property
    def likeness(self) -> Hashable:
        return self._likeness

    def surroundings(self, node: NodeInfo) -> Hashable:
        # Companions in one domain may all be taken off one node, and the pod is then the first of its group.
        needed = tuple((counts.at(node), min(len(counts.by_domain), 2)) for counts in self._needed)
        return needed, sum(counts.at(node) for counts in (*self._avoided, *self._repelling))

    def _count(self, tally: Tally, term: AffinityTerm) -> DomainCounts:
        self.counted.append((tally, term.topology_key))
        return tally.by(term.topology_key, self._layout)

    def filter(self, node: NodeInfo) -> Rejection | None:
        if not self._has_companions(node):
            return _ALONE
        if any(counts.at(node) for counts in self._avoided):
            return _AVOIDS
        if any(counts.at(node) for counts in self._repelling):
            return _REPELLED
        return None

    def _has_companions(self, node: NodeInfo) -> bool:
        if all(counts.at(node) for counts in self._needed):
            return True
        # The first of a group that wants to be together may go to any node that has the labels.
        is_first = self._is_own_companion and not any(counts.by_domain for counts in self._needed)
        return is_first and all(counts.topology_key in node.labels for counts in self._needed)

    def scores(self, candidates: Sequence[Candidate]) -> list[int]:
        raw = [sum(weight * counts.at(node) for weight, counts in self._weighted) for node, _ in candidates]
        lowest = min(raw)
        span = max(raw) - lowest or 1
        return [MAX_SCORE * (each - lowest) // span for each in raw]
