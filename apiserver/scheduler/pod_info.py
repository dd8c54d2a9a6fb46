"""What the scheduler needs to know of a pod, worked out once."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from apiserver.apis.shared.pod import usage
from apiserver.apis.shared.pod.spec import PREFERRED, REQUIRED, STATUS_LISTS, is_sidecar, lasting_containers
from apiserver.client.indexes import claim_names
from apiserver.client.objects import is_deleting, key_of, labels_of
from apiserver.meta import Object
from apiserver.meta.memo import remembered
from apiserver.meta.selectors import LabelSelector, from_object

# CPU in thousandths, and everything else in whole units.
Resources = dict[str, int]
ANY_ADDRESS = "0.0.0.0"
# What a container that requests nothing counts as in a score, so that such pods spread out too.
_NOMINAL = {"cpu": 100, "memory": 200 * 2**20}
_REQUESTING = ("containers", "initContainers", "resources", "overhead")


class PodSelector(NamedTuple):
    """Pods by their labels, in the namespaces that are either named or selected."""

    labels: LabelSelector
    namespaces: frozenset[str]
    namespace_labels: LabelSelector | None = None
    counts_terminating: bool = True


class AffinityTerm(NamedTuple):
    # None matches no pod.
    selector: PodSelector | None
    topology_key: str
    is_required: bool
    # Negative for anti-affinity. A required term has 1 or -1.
    weight: int


class HostPort(NamedTuple):
    address: str
    protocol: str
    number: int


class PodInfo:
    __slots__ = ("claims", "is_terminating", "key", "labels", "nominal", "pod", "ports", "requests", "terms")

    def __init__(self, pod: Object) -> None:
        self.pod = pod
        self.key = key_of(pod)
        self.labels = labels_of(pod)
        self.is_terminating = is_deleting(pod)
        self.requests = requests_of(pod)
        self.nominal = _nominal_requests(pod["spec"], self.requests)
        self.ports = tuple(_host_ports(pod["spec"]))
        self.terms = tuple(_affinity_terms(pod))
        self.claims = tuple(dict.fromkeys(claim_names(pod)))

    @property
    def namespace(self) -> str:
        return self.key[0]

    @property
    def spec(self) -> Object:
        spec: Object = self.pod["spec"]
        return spec

    @property
    def priority(self) -> int:
        return int(self.spec.get("priority", 0))

    def still_describes(self, pod: Object) -> bool:
        """For a later version of the pod. Most changes are to its status alone."""
        return is_deleting(pod) == self.is_terminating and self.takes_the_same_as(pod)

    def takes_the_same_as(self, pod: Object) -> bool:
        """Whether a later version of the pod has the same requests, and the same labels for others' affinity."""
        if labels_of(pod) != self.labels:
            return False
        may_be_resized = pod["metadata"].get("generation") != 1
        return not may_be_resized or requests_of(pod) == self.requests


def in_units(amounts: usage.Amounts) -> Resources:
    return {name: math.ceil(found.value * 1000 if name == "cpu" else found.value) for name, found in amounts.items()}


def requests_of(pod: Object) -> Resources:
    """It may be shared, and must not be changed."""
    spec = pod["spec"]
    # A pod's status counts only once it tells of containers. Until then, all pods of a template ask for the same.
    if pod["status"].keys().isdisjoint(STATUS_LISTS):
        return _requests_before_start({name: spec[name] for name in _REQUESTING if name in spec})
    return _requests(pod)


@remembered
def _requests_before_start(spec: Object) -> Resources:
    return _requests({"spec": spec, "status": {}})


def _requests(pod: Object) -> Resources:
    return {name: units for name, units in in_units(usage.of_pod(pod, "requests")).items() if units}


def _nominal_requests(spec: Object, requests: Mapping[str, int]) -> Resources:
    nominal = {}
    for name, assumed in _NOMINAL.items():
        silent = sum(name not in container["resources"].get("requests", ()) for container in spec["containers"])
        if name in spec.get("resources", {}).get("requests", ()):
            silent = 0
        nominal[name] = requests.get(name, 0) + silent * assumed
    return nominal


def _host_ports(spec: Object) -> Iterator[HostPort]:
    ending = {container["name"] for container in spec.get("initContainers", ()) if not is_sidecar(container)}
    for container in lasting_containers(spec):
        for port in container.get("ports", ()):
            if "hostPort" in port and container["name"] not in ending:
                yield HostPort(port.get("hostIP", ANY_ADDRESS), port["protocol"], port["hostPort"])


def _affinity_terms(pod: Object) -> Iterator[AffinityTerm]:
    namespace = pod["metadata"]["namespace"]
    for side, sign in (("podAffinity", 1), ("podAntiAffinity", -1)):
        rules = pod["spec"].get("affinity", {}).get(side, {})
        for term in rules.get(REQUIRED, ()):
            yield AffinityTerm(_selector(term, namespace), term["topologyKey"], True, sign)
        for weighted in rules.get(PREFERRED, ()):
            term = weighted["podAffinityTerm"]
            yield AffinityTerm(_selector(term, namespace), term["topologyKey"], False, sign * weighted["weight"])


def _selector(term: Object, own_namespace: str) -> PodSelector | None:
    if "labelSelector" not in term:
        return None
    labels = from_object(term["labelSelector"])
    named = frozenset(term.get("namespaces", ()))
    if "namespaceSelector" in term:
        return PodSelector(labels, named, from_object(term["namespaceSelector"]))
    return PodSelector(labels, named or frozenset([own_namespace]))
