"""Whether a pod fits on a node. The reasons are worded as kube-scheduler words them, since people search for them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from apiserver.apis.shared.pod import usage
from apiserver.apis.shared.pod.spec import REQUIRED, lasting_containers
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.selectors import Requirement, from_object, matches_labels

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def _labels(obj: Object) -> dict[str, str]:
    labels: dict[str, str] = obj["metadata"].get("labels", {})
    return labels


def _tolerates(spec: Object, taint: Object) -> bool:
    return any(
        each.get("effect") in (None, taint["effect"])
        and each.get("key") in (None, taint["key"])
        and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""))
        for each in spec.get("tolerations", ())
    )


def untolerated(spec: Object, node: Object, effects: tuple[str, ...] = ("NoSchedule", "NoExecute")) -> list[Object]:
    taints = node["spec"].get("taints", ())
    return [taint for taint in taints if taint["effect"] in effects and not _tolerates(spec, taint)]


def selects_node(spec: Object, node: Object) -> bool:
    def holds(term: Object) -> bool:
        facts = {"matchExpressions": _labels(node), "matchFields": {"metadata.name": node["metadata"]["name"]}}
        return bool(term) and all(
            Requirement(each["key"], each["operator"], frozenset(each.get("values", ()))).matches(found)
            for side, found in facts.items()
            for each in term.get(side, ())
        )

    terms = at(spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
    has_labels = spec.get("nodeSelector", {}).items() <= _labels(node).items()
    return has_labels and (terms is None or any(map(holds, terms)))


def _host_ports(pod: Object) -> set[tuple[int, str]]:
    ports = (port for container in lasting_containers(pod["spec"]) for port in container.get("ports", ()))
    return {(port["hostPort"], port["protocol"]) for port in ports if "hostPort" in port}


def _terms(pod: Object, side: str) -> list[Object]:
    return at(pod, "spec", "affinity", side, REQUIRED) or []


@dataclass
class Host:
    """A node, and what is on it."""

    node: Object
    pods: list[Object] = field(default_factory=list)
    requested: usage.Amounts = field(default_factory=dict)
    ports: set[tuple[int, str]] = field(default_factory=set)

    def lacks(self, requests: usage.Amounts) -> Iterator[str]:
        room = {name: found.value for name, found in usage.amounts(self.node["status"].get("allocatable")).items()}
        if len(self.pods) >= room.get("pods", 0):
            yield "Too many pods"
        for name, asked in requests.items():
            if asked.value + (self.requested[name].value if name in self.requested else 0) > room.get(name, 0):
                yield f"Insufficient {name}"


class Placement:
    """Where the pods are. `namespaces` gives each namespace's labels."""

    def __init__(self, nodes: list[Object], pods: list[Object], namespaces: Mapping[str, dict[str, str]]) -> None:
        self.hosts = {node["metadata"]["name"]: Host(node) for node in nodes}
        self._namespaces = namespaces
        self._repelling: list[tuple[Object, Host]] = []
        for pod in pods:
            if host := self.hosts.get(pod["spec"]["nodeName"]):
                self.add(pod, host)

    def add(self, pod: Object, host: Host) -> None:
        host.pods.append(pod)
        host.requested = usage.add(host.requested, usage.of_pod(pod, "requests"))
        host.ports |= _host_ports(pod)
        if _terms(pod, "podAntiAffinity"):
            self._repelling.append((pod, host))

    def obstacles(self, pod: Object) -> dict[str, list[str]]:
        """By node, why the pod cannot go there. A node's first kind of obstacle is the only one given."""
        spec, requests, ports = pod["spec"], usage.of_pod(pod, "requests"), _host_ports(pod)
        zoning = [*self._spreading(pod), *self._attraction(pod), *self._repulsion(pod)]

        def find(host: Host) -> list[str]:
            if host.node["spec"].get("unschedulable") and not _tolerates(spec, _CORDON):
                return ["node(s) were unschedulable"]
            for taint in untolerated(spec, host.node):
                return [f"node(s) had untolerated taint {{{taint['key']}: {taint.get('value', '')}}}"]
            if not selects_node(spec, host.node):
                return ["node(s) didn't match Pod's node affinity/selector"]
            if ports & host.ports:
                return ["node(s) didn't have free ports for the requested pod ports"]
            zoned_out = (why for key, barred, why in zoning if _labels(host.node).get(key) in barred)
            return list(host.lacks(requests)) or [*zoned_out][:1]

        return {name: find(host) for name, host in self.hosts.items()}

    # Each of these rules gives a topology key, the values of it that are barred (None for a node without it), and why.

    def _attraction(self, pod: Object) -> Iterator[tuple[str, set[str | None], str]]:
        for term in _terms(pod, "podAffinity"):
            counts = self._count(term, pod)
            # The first of a group that wants to be together may go anywhere.
            is_first = not any(counts.values()) and self._means(term, pod, pod)
            barred = {zone for zone, count in counts.items() if not count and not is_first}
            yield term["topologyKey"], {None, *barred}, "node(s) didn't match pod affinity rules"

    def _repulsion(self, pod: Object) -> Iterator[tuple[str, set[str | None], str]]:
        for term in _terms(pod, "podAntiAffinity"):
            taken: set[str | None] = {zone for zone, count in self._count(term, pod).items() if count}
            yield term["topologyKey"], taken, "node(s) didn't match pod anti-affinity rules"
        for other, host in self._repelling:
            for term in _terms(other, "podAntiAffinity"):
                zone = _labels(host.node).get(term["topologyKey"])
                if zone is not None and self._means(term, other, pod):
                    yield term["topologyKey"], {zone}, "node(s) didn't satisfy existing pods anti-affinity rules"

    def _spreading(self, pod: Object) -> Iterator[tuple[str, set[str | None], str]]:
        for rule in pod["spec"].get("topologySpreadConstraints", ()):
            if rule["whenUnsatisfiable"] == "DoNotSchedule":
                suited = [host for host in self.hosts.values() if selects_node(pod["spec"], host.node)]
                counts = self._count(rule, pod, suited)
                most = min(counts.values(), default=0) + rule["maxSkew"] - self._means(rule, pod, pod)
                barred = {zone for zone, count in counts.items() if count > most}
                yield rule["topologyKey"], {None, *barred}, "node(s) didn't match pod topology spread constraints"

    def _count(self, term: Object, pod: Object, hosts: list[Host] | None = None) -> dict[str, int]:
        """By zone, how many pods a term means."""
        counts: dict[str, int] = {}
        for host in self.hosts.values() if hosts is None else hosts:
            if (zone := _labels(host.node).get(term["topologyKey"])) is not None:
                counts[zone] = counts.get(zone, 0) + sum(self._means(term, pod, other) for other in host.pods)
        return counts

    def _means(self, term: Object, holder: Object, other: Object) -> bool:
        namespace = other["metadata"]["namespace"]
        if "namespaceSelector" in term:
            is_selected = matches_labels(from_object(term["namespaceSelector"]), self._namespaces.get(namespace))
            in_scope = is_selected or namespace in term.get("namespaces", ())
        else:
            in_scope = namespace in term.get("namespaces", [holder["metadata"]["namespace"]])
        return (
            in_scope and "labelSelector" in term and matches_labels(from_object(term["labelSelector"]), _labels(other))
        )
