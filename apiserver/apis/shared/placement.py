"""Which nodes a pod may be on: taints, tolerations and node affinity.

The scheduler, the DaemonSet controller, taint eviction and the kubelet must agree on these.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from apiserver.apis.shared.pod.spec import REQUIRED
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.selectors import Requirement

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"

NOT_READY_TAINT = "node.kubernetes.io/not-ready"
UNREACHABLE_TAINT = "node.kubernetes.io/unreachable"
UNSCHEDULABLE_TAINT = "node.kubernetes.io/unschedulable"


def tolerations_for(spec: Object, taints: Sequence[Object]) -> list[Object | None]:
    """For each taint, the first of a pod spec's tolerations that matches it."""
    tolerations: list[Object] = spec.get("tolerations", []) if taints else []
    # By key, effect and value, with None for "any". Both lists can be long, so they are not compared pair by pair.
    positions: dict[tuple[str | None, ...], int] = {}
    for position, toleration in enumerate(tolerations):
        value = None if toleration.get("operator") == "Exists" else toleration.get("value", "")
        positions.setdefault((toleration.get("key"), toleration.get("effect"), value), position)
    found = []
    for taint in taints:
        forms = product((taint["key"], None), (taint["effect"], None), (taint.get("value", ""), None))
        matching = [positions[form] for form in forms if form in positions]
        found.append(tolerations[min(matching)] if matching else None)
    return found


def is_tolerated(spec: Object, taint: Object) -> bool:
    return tolerations_for(spec, [taint]) != [None]


def untolerated(spec: Object, node: Object, effects: tuple[str, ...] = ("NoSchedule", "NoExecute")) -> list[Object]:
    """The node's taints with one of these effects that a pod spec does not tolerate."""
    taints = [taint for taint in node["spec"].get("taints", ()) if taint["effect"] in effects]
    if not taints:
        return []
    return [taint for taint, match in zip(taints, tolerations_for(spec, taints), strict=True) if match is None]


def _all_hold(requirements: Iterable[Object], facts: Mapping[str, str]) -> bool:
    return all(
        Requirement(each["key"], each["operator"], frozenset(each.get("values", ()))).matches(facts)
        for each in requirements
    )


def matches_node_term(term: Object, node: Object) -> bool:
    """An empty term matches no node."""
    expressions = term.get("matchExpressions", ())
    fields = term.get("matchFields", ())
    if not expressions and not fields:
        return False
    metadata = node["metadata"]
    return _all_hold(expressions, metadata.get("labels", {})) and _all_hold(fields, {"metadata.name": metadata["name"]})


def matches_node_selector(selector: Object | None, node: Object) -> bool:
    """For a NodeSelector, as in a pod's affinity, a volume or a device. Without one, every node matches."""
    return selector is None or any(matches_node_term(term, node) for term in selector.get("nodeSelectorTerms") or ())


def selects_node(spec: Object, node: Object) -> bool:
    """Whether a node meets a pod spec's `nodeSelector` and its required node affinity."""
    has_labels = spec.get("nodeSelector", {}).items() <= node["metadata"].get("labels", {}).items()
    return has_labels and matches_node_selector(at(spec, "affinity", "nodeAffinity", REQUIRED), node)
