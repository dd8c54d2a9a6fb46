"""Which nodes a pod may be on: taints, tolerations and node affinity.

The scheduler, the DaemonSet controller, taint eviction and the kubelet must agree on these.
"""

from collections.abc import Iterable, Mapping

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


def tolerates(toleration: Object, taint: Object) -> bool:
    """A toleration without an effect, or without a key, stands for any."""
    if toleration.get("effect") not in (None, taint["effect"]):
        return False
    if toleration.get("key") not in (None, taint["key"]):
        return False
    return toleration.get("operator") == "Exists" or bool(toleration.get("value", "") == taint.get("value", ""))


def is_tolerated(spec: Object, taint: Object) -> bool:
    return any(tolerates(toleration, taint) for toleration in spec.get("tolerations", ()))


def untolerated(spec: Object, node: Object, effects: tuple[str, ...] = ("NoSchedule", "NoExecute")) -> list[Object]:
    """The node's taints with one of these effects that a pod spec does not tolerate."""
    taints = node["spec"].get("taints", ())
    return [taint for taint in taints if taint["effect"] in effects and not is_tolerated(spec, taint)]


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
