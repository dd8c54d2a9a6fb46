"""Keeps one of a DaemonSet's pods on every node that suits it."""

from apiserver.apis.shared.pod.spec import REQUIRED, is_finished, is_ready
from apiserver.cacher.records import Record
from apiserver.context import Context
from apiserver.controllers.cluster import annotation, is_deleting, key_of
from apiserver.controllers.nodes.fitting import selects_node, untolerated
from apiserver.controllers.workloads.owning import PODS, label, pod_from, share
from apiserver.controllers.workloads.revisions import HASH, Revising
from apiserver.meta import Object
from apiserver.meta.checks import at

# The troubles of a node that do not keep a daemon off it.
_TOLERATED = {
    **dict.fromkeys(("not-ready", "unreachable"), "NoExecute"),
    **dict.fromkeys(("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"), "NoSchedule"),
}


def _daemon(obj: Object, hash_: str) -> Object:
    generation = annotation(obj, "deprecated.daemonset.template.generation")
    pod = pod_from(obj["spec"]["template"], obj, {HASH: hash_, "pod-template-generation": generation})
    troubles = _TOLERATED | ({"network-unavailable": "NoSchedule"} if pod["spec"].get("hostNetwork") else {})
    tolerations = pod["spec"].setdefault("tolerations", [])
    for trouble, effect in troubles.items():
        toleration = {"key": f"node.kubernetes.io/{trouble}", "operator": "Exists", "effect": effect}
        if toleration not in tolerations:
            tolerations.append(toleration)
    return pod


def _pinned(pod: Object, node: str) -> Object:
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})[REQUIRED] = {"nodeSelectorTerms": [term]}
    return pod


def _node_of(pod: Object) -> str:
    terms = at(pod, "spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms") or ()
    pins = (name for term in terms for field in term.get("matchFields", ()) for name in field.get("values", ()))
    return str(pod["spec"].get("nodeName") or next(pins, ""))


class DaemonSets(Revising):
    resource, kind, hash_label = "daemonsets.apps", "DaemonSet", HASH

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.follows["nodes"] = self._notice_node

    def _notice_node(self, record: Record) -> None:
        self.queue_namespace("")

    async def reconcile(self, obj: Object) -> None:
        if is_deleting(obj):
            return
        history = await self.history(obj)
        hash_ = label(history[-1], HASH)
        spec, claimed = _daemon(obj, hash_)["spec"], await self.claim(obj, PODS)
        selected = [node for node in await self.cluster.objects("nodes") if selects_node(spec, node)]
        bearable = {key_of(node)[1] for node in selected if not untolerated(spec, node, ("NoExecute",))}
        wanted: dict[str, list[Object]] = {key_of(node)[1]: [] for node in selected if not untolerated(spec, node)}
        misplaced = set()
        for pod in claimed:
            node = _node_of(pod)
            if node in wanted:
                wanted[node].append(pod)
            else:
                misplaced.add(node)
            if not is_deleting(pod) and (node not in bearable or is_finished(pod)):
                await self.cluster.remove(PODS, pod)
        await self._report(obj, wanted, len(misplaced), hash_)
        await self._step(obj, wanted, hash_)
        used = {label(pod, HASH) for pod in claimed}
        await self.trim(obj, [each for each in history[:-1] if label(each, HASH) not in used])

    async def _step(self, obj: Object, wanted: dict[str, list[Object]], hash_: str) -> None:
        rolling = at(obj, "spec", "updateStrategy", "rollingUpdate") or {}
        is_rolling = obj["spec"]["updateStrategy"]["type"] == "RollingUpdate"
        surge = share(rolling.get("maxSurge", 0), len(wanted), round_up=True)
        room = surge or share(rolling.get("maxUnavailable", 1), len(wanted), round_up=True)
        outdated = []
        for node, pods in wanted.items():
            staying = [pod for pod in pods if not is_deleting(pod)]
            new = [pod for pod in staying if label(pod, HASH) == hash_ or not is_rolling]
            old = [pod for pod in staying if pod not in new]
            is_served = bool(new) and self.is_available(obj, new[0])
            if not pods:
                await self.create_for(obj, PODS, _pinned(_daemon(obj, hash_), node))
            for pod in [*new[1:], *(pod for pod in old if is_served or not self.is_available(obj, pod))]:
                await self.cluster.remove(PODS, pod)
            if old and not new and self.is_available(obj, old[0]):
                outdated.append((node, old[0]))
            elif not is_served:
                room -= 1
        for node, pod in outdated[: max(room, 0)]:
            if surge:
                await self.create_for(obj, PODS, _pinned(_daemon(obj, hash_), node))
            else:
                await self.cluster.remove(PODS, pod)

    async def _report(self, obj: Object, wanted: dict[str, list[Object]], misplaced: int, hash_: str) -> None:
        oldest = [min(pods, key=lambda pod: pod["metadata"]["creationTimestamp"]) for pods in wanted.values() if pods]
        available = sum(self.is_available(obj, pod) for pod in oldest)
        status = {
            **obj["status"],
            "observedGeneration": obj["metadata"].get("generation", 0),
            "desiredNumberScheduled": len(wanted),
            "currentNumberScheduled": len(oldest),
            "numberMisscheduled": misplaced,
            "numberReady": sum(map(is_ready, oldest)),
            "updatedNumberScheduled": sum(label(pod, HASH) == hash_ for pod in oldest),
            "numberAvailable": available,
            "numberUnavailable": len(wanted) - available,
        }
        await self.cluster.set_status(self.resource, obj, status)


CONTROLLERS = (DaemonSets,)
