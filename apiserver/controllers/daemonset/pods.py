"""A DaemonSet's pod: what it tolerates, and how it is tied to its node."""

from apiserver.apis.shared.pod.spec import REQUIRED
from apiserver.client.objects import annotation
from apiserver.controllers.shared.history import REVISION_LABEL
from apiserver.controllers.shared.pods import pod_from
from apiserver.meta import Object
from apiserver.meta.checks import at

# The troubles of a node that do not keep a daemon off it.
_TOLERATED = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}

GENERATION_LABEL = "pod-template-generation"


def daemon_pod(daemon_set: Object, hash_: str) -> Object:
    generation = annotation(daemon_set, "deprecated.daemonset.template.generation")
    labels = {REVISION_LABEL: hash_, GENERATION_LABEL: generation}
    pod = pod_from(daemon_set["spec"]["template"], daemon_set, labels)
    troubles = dict(_TOLERATED)
    if pod["spec"].get("hostNetwork"):
        troubles["network-unavailable"] = "NoSchedule"
    tolerations = pod["spec"].setdefault("tolerations", [])
    for trouble, effect in troubles.items():
        _tolerate(tolerations, {"key": f"node.kubernetes.io/{trouble}", "operator": "Exists", "effect": effect})
    return pod


def _tolerate(tolerations: list[Object], wanted: Object) -> None:
    """It takes the place of one that differs only in its tolerationSeconds."""
    for index, toleration in enumerate(tolerations):
        if wanted.items() <= toleration.items():
            tolerations[index] = wanted
            return
    tolerations.append(wanted)


def pinned(pod: Object, node: str) -> Object:
    """The scheduler binds the pod, so it is given an affinity for the one node."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    affinity = pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
    affinity[REQUIRED] = {"nodeSelectorTerms": [term]}
    return pod


def node_of(pod: Object) -> str:
    """Where a pod is, or is pinned to. Empty for an adopted pod that is neither."""
    if name := pod["spec"].get("nodeName"):
        return str(name)
    for term in at(pod, "spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms") or ():
        for field in term.get("matchFields", ()):
            if field["operator"] == "In":
                return str(field["values"][0])
    return ""
