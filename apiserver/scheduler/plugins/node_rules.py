"""The rules that look only at how a node is described: cordons, taints and node affinity."""

from collections.abc import Sequence

from apiserver.apis.shared import placement
from apiserver.apis.shared.pod.spec import PREFERRED, REQUIRED
from apiserver.codec import json
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.selectors import LabelSelector, from_object
from apiserver.scheduler.framework import MAX_SCORE, Candidate, Plugin, Rejection
from apiserver.scheduler.node_info import NodeInfo
from apiserver.scheduler.pod_info import PodInfo

_CORDON = {"key": placement.UNSCHEDULABLE_TAINT, "effect": "NoSchedule"}
_CORDONED = Rejection(("node(s) were unschedulable",))
_TAINTED = Rejection(("node(s) had untolerated taint(s)",))
_NOT_SELECTED = Rejection(("node(s) didn't match Pod's node affinity/selector",))


class TaintToleration(Plugin):
    """A cordon counts as a taint."""

    weight = 3

    def __init__(self, pod: PodInfo) -> None:
        self._spec = pod.spec
        self.signature = json.encode(pod.spec.get("tolerations"))

    def filter(self, node: NodeInfo) -> Rejection | None:
        if node.node["spec"].get("unschedulable") and not placement.is_tolerated(self._spec, _CORDON):
            return _CORDONED
        return _TAINTED if placement.untolerated(self._spec, node.node) else None

    def score(self, node: NodeInfo) -> int:
        return len(placement.untolerated(self._spec, node.node, ("PreferNoSchedule",)))

    def scores(self, candidates: Sequence[Candidate]) -> list[int]:
        return [MAX_SCORE - score for score in super().scores(candidates)]


class NodeAffinity(Plugin):
    weight = 2

    def __init__(self, pod: PodInfo) -> None:
        self._spec = pod.spec
        self._preferred = at(pod.spec, "affinity", "nodeAffinity", PREFERRED) or ()
        self.signature = affinity_signature(pod.spec)

    @staticmethod
    def applies_to(pod: PodInfo) -> bool:
        return "nodeSelector" in pod.spec or "nodeAffinity" in pod.spec.get("affinity", ())

    def filter(self, node: NodeInfo) -> Rejection | None:
        return None if placement.selects_node(self._spec, node.node) else _NOT_SELECTED

    def score(self, node: NodeInfo) -> int:
        met = (wish for wish in self._preferred if placement.matches_node_term(wish["preference"], node.node))
        return sum(wish["weight"] for wish in met)


def affinity_signature(spec: Object) -> bytes:
    return json.encode([spec.get("nodeSelector"), at(spec, "affinity", "nodeAffinity")])


def _required_terms(spec: Object) -> list[Object]:
    return at(spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms") or []


def named_nodes(spec: Object) -> set[str] | None:
    """The only nodes that a pod can go to, if its affinity names them, as that of a DaemonSet's pod does."""
    terms = _required_terms(spec)
    names: set[str] = set()
    for term in terms:
        choices = [set(field["values"]) for field in term.get("matchFields", ()) if field["operator"] == "In"]
        if not choices:
            return None
        names |= set.intersection(*choices)
    return names if terms else None


def demanded_node_labels(spec: Object) -> LabelSelector:
    """Requirements that every node which the pod selects must meet."""
    terms = _required_terms(spec)
    expressions = terms[0].get("matchExpressions", ()) if len(terms) == 1 else ()
    return from_object({"matchLabels": spec.get("nodeSelector", {}), "matchExpressions": expressions})
