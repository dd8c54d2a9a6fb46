"""Topology spread constraints: a pod's own, or the defaults for a pod that belongs to a workload or a Service."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from apiserver.apis.shared import placement
from apiserver.client.objects import controller_of
from apiserver.client.protocols import Informers
from apiserver.client.selection import by_selector, selecting
from apiserver.codec import json
from apiserver.meta import Object
from apiserver.meta.selectors import LabelSelector, from_object
from apiserver.scheduler.framework import MAX_SCORE, Candidate, Change, Plugin, Rejection
from apiserver.scheduler.node_info import NodeInfo
from apiserver.scheduler.plugins.node_rules import affinity_signature
from apiserver.scheduler.pod_info import PodInfo, PodSelector
from apiserver.scheduler.snapshot import Snapshot
from apiserver.scheduler.tallies import DomainCounts

_REASON = "node(s) didn't match pod topology spread constraints"
_SKEWED = Rejection((_REASON,), Change.POD_ADDED | Change.POD_REMOVED, True)
_UNLABELLED = Rejection((f"{_REASON} (missing required label)",))
_DEFAULT_SKEWS = {placement.HOSTNAME: 3, placement.ZONE: 5}
_OWNERS = {
    ("v1", "ReplicationController"): "replicationcontrollers",
    ("apps/v1", "ReplicaSet"): "replicasets.apps",
    ("apps/v1", "StatefulSet"): "statefulsets.apps",
}


class Constraint(NamedTuple):
    selector: PodSelector | None
    topology_key: str
    max_skew: int
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False


class _Counted(NamedTuple):
    constraint: Constraint
    counts: DomainCounts
    domains: int
    # 1 if the pod itself would be counted.
    own: int


class _Spread(Plugin):
    def __init__(
        self, pod: PodInfo, snapshot: Snapshot, constraints: list[Constraint], *, needs_all_keys: bool = True
    ) -> None:
        self._snapshot = snapshot
        self._spec = pod.spec
        self._needed_keys = frozenset(each.topology_key for each in constraints if needs_all_keys)
        self._constraints: list[_Counted] = []
        self.counted = []
        for constraint in constraints:
            key = constraint.topology_key
            # Upstream counts no pods for a selector that is empty.
            tally = snapshot.tally(constraint.selector if constraint.selector and constraint.selector.labels else None)
            eligible, domains = self._eligible(constraint)
            own = int(snapshot.selects(constraint.selector, pod))
            self._constraints.append(_Counted(constraint, tally.by(key, snapshot.layout, eligible), domains, own))
            self.counted.append((tally, key))

    def _eligible(self, constraint: Constraint) -> tuple[frozenset[str], int]:
        """The nodes whose pods count, and the number of their domains."""

        def is_eligible(node: NodeInfo) -> bool:
            if constraint.honors_affinity and not placement.selects_node(self._spec, node.node):
                return False
            if constraint.honors_taints and placement.untolerated(self._spec, node.node):
                return False
            return self._has_needed_keys(node)

        def find() -> tuple[frozenset[str], int]:
            nodes = list(filter(is_eligible, self._snapshot.nodes.values()))
            domains = {node.labels.get(constraint.topology_key) for node in nodes}
            return frozenset(node.name for node in nodes), len(domains)

        affinity = constraint.honors_affinity and affinity_signature(self._spec)
        tolerations = constraint.honors_taints and json.encode(self._spec.get("tolerations"))
        return self._snapshot.derived((constraint.topology_key, self._needed_keys, affinity, tolerations), find)

    def _has_needed_keys(self, node: NodeInfo) -> bool:
        return self._needed_keys <= node.labels.keys()


class RequiredSpread(_Spread):
    """The constraints that say DoNotSchedule."""

    @property
    def likeness(self) -> Hashable:
        return tuple((each.constraint, each.own) for each in self._constraints)

    def surroundings(self, node: NodeInfo) -> Hashable:
        return tuple((counts.at(node), counts.lowest(domains)) for _, counts, domains, _ in self._constraints)

    def filter(self, node: NodeInfo) -> Rejection | None:
        for constraint, counts, domains, own in self._constraints:
            if constraint.topology_key not in node.labels:
                return _UNLABELLED
            lowest = counts.lowest(domains) if domains >= constraint.min_domains else 0
            if counts.at(node) + own - lowest > constraint.max_skew:
                return _SKEWED
        return None


class PreferredSpread(_Spread):
    """The constraints that say ScheduleAnyway."""

    weight = 2

    @property
    def likeness(self) -> Hashable:
        return ()

    def scores(self, candidates: Sequence[Candidate]) -> list[int]:
        labelled = [candidate for candidate in candidates if self._has_needed_keys(candidate.node)]
        crowding = dict.fromkeys((candidate.node for candidate in labelled), 0.0)
        for constraint, counts, _, _ in self._constraints:
            # A pod weighs more where there are many domains to choose from.
            pod_weight = math.log(self._count_domains(labelled, constraint.topology_key) + 2)
            for node in crowding:
                if constraint.topology_key in node.labels:
                    crowding[node] += counts.at(node) * pod_weight + constraint.max_skew - 1
        rounded = {node: round(value) for node, value in crowding.items()}
        least = min(rounded.values(), default=0)
        most = max(rounded.values(), default=0)
        scores = dict.fromkeys(rounded, MAX_SCORE)
        if most:
            scores = {node: MAX_SCORE * (most + least - value) // most for node, value in rounded.items()}
        return [scores.get(candidate.node, 0) for candidate in candidates]

    def _count_domains(self, candidates: Sequence[Candidate], topology_key: str) -> int:
        shared = set()
        alone = 0
        for node, size in candidates:
            domain = self._snapshot.shared_domain(node, topology_key)
            if domain is True:
                alone += size
            else:
                shared.add(domain)
        return alone + len(shared)


class Siblings:
    """Finds the selector of the pods that a pod is spread from by default: those of its Services and its owner."""

    def __init__(self, informers: Informers) -> None:
        self._services = informers.informer("services").index(by_selector)
        self._owners = {kind: informers.informer(resource) for kind, resource in _OWNERS.items()}

    def selector(self, pod: PodInfo) -> LabelSelector:
        labels: dict[str, str] = {}
        for service in selecting(self._services, pod.pod):
            labels |= service["spec"]["selector"]
        of_services = from_object({"matchLabels": labels}) if labels else ()
        reference = controller_of(pod.pod)
        informer = self._owners.get((reference.get("apiVersion", ""), reference.get("kind", "")))
        owner = informer.get(reference["name"], pod.namespace) if informer else None
        if not owner:
            return of_services
        selector = owner["spec"]["selector"]
        if reference["kind"] == "ReplicationController":
            selector = {"matchLabels": selector}
        return (*from_object(selector), *of_services)


def plugins_for(pod: PodInfo, snapshot: Snapshot, siblings: Siblings) -> Iterator[Plugin]:
    rules = pod.spec.get("topologySpreadConstraints", ())
    for action, make in (("DoNotSchedule", RequiredSpread), ("ScheduleAnyway", PreferredSpread)):
        if constraints := [_constraint(rule, pod) for rule in rules if rule["whenUnsatisfiable"] == action]:
            yield make(pod, snapshot, constraints)
    if not rules and (labels := siblings.selector(pod)):
        selector = _selector(labels, pod)
        defaults = [Constraint(selector, key, skew) for key, skew in _DEFAULT_SKEWS.items()]
        yield PreferredSpread(pod, snapshot, defaults, needs_all_keys=False)


def _selector(labels: LabelSelector, pod: PodInfo) -> PodSelector:
    return PodSelector(labels, frozenset([pod.namespace]), counts_terminating=False)


def _constraint(rule: Object, pod: PodInfo) -> Constraint:
    selector = None
    if "labelSelector" in rule:
        own = {key: pod.labels[key] for key in rule.get("matchLabelKeys", ()) if key in pod.labels}
        selector = _selector((*from_object(rule["labelSelector"]), *from_object({"matchLabels": own})), pod)
    return Constraint(
        selector,
        rule["topologyKey"],
        rule["maxSkew"],
        min_domains=rule.get("minDomains", 1),
        honors_affinity=rule.get("nodeAffinityPolicy") != "Ignore",
        honors_taints=rule.get("nodeTaintsPolicy") == "Honor",
    )
