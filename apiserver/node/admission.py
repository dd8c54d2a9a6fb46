"""What a kubelet refuses to run, whatever the API has accepted."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from apiserver.apis.shared.placement import selects_node, untolerated
from apiserver.apis.shared.pod import usage
from apiserver.apis.shared.pod.spec import lasting_containers
from apiserver.client.objects import labels_of
from apiserver.config import ImageConfig
from apiserver.meta import Object
from apiserver.node.downward import full_hostname
from apiserver.node.machine import MOST_CONTAINERS, TOO_MANY_CONTAINERS, pod_reference
from apiserver.node.reports import Refused
from apiserver.node.sources import ConfigError

_HOST = r"(?:[A-Za-z0-9.-]+|\[[0-9a-fA-F:]+\])(?::\d+)?"
_COMPONENT = r"[a-z0-9]++(?:(?:[.]|__?|-++)[a-z0-9]++)*+"
_IMAGE = re.compile(
    rf"(?:(?=[^/]*[.:]|localhost/){_HOST}/)?{_COMPONENT}(?:/{_COMPONENT})*+(?::\w[\w.-]{{0,127}})?"
    r"(?:@[A-Za-z][\w+.-]*:[0-9a-fA-F]{32,})?",
    re.ASCII,
)
# A kubelet allows any other sysctl only with --allowed-unsafe-sysctls.
_SAFE_SYSCTLS = {
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
}
_LONGEST_HOST_NAME = 64
_OS_LABEL = "kubernetes.io/os"
_ANY = "0.0.0.0"
# The address, the number and the protocol.
_HostPort = tuple[str, int, str]


class _Shortage(NamedTuple):
    """A resource of which the node has too little for a pod. CPU is in millicores."""

    resource: str
    requested: int
    used: int
    capacity: int

    def __str__(self) -> str:
        return f"{self.resource}, requested: {self.requested}, used: {self.used}, capacity: {self.capacity}"


def unsupported(pod: Object, node: Object) -> Refused | None:
    """Why the node cannot run a pod at all. No scheduler looks at these."""
    spec = pod["spec"]
    if len(lasting_containers(spec)) > MOST_CONTAINERS:
        return TOO_MANY_CONTAINERS
    system = labels_of(node).get(_OS_LABEL, "linux")
    if labels_of(pod).get(_OS_LABEL, system) != system:
        return Refused("PodOSSelectorNodeLabelDoesNotMatch", f"Failed to admit pod as its {_OS_LABEL} is not {system}")
    if "os" in spec and spec["os"]["name"] != system:
        return Refused("PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS")
    for sysctl in spec.get("securityContext", {}).get("sysctls", ()):
        if sysctl["name"].replace("/", ".") not in _SAFE_SYSCTLS:
            return Refused("SysctlForbidden", f'forbidden sysctl: "{sysctl["name"]}" not allowlisted')
    return None


def sandbox_failure(pod: Object) -> str:
    """Why no sandbox can ever be made for the pod, if that is so."""
    name = full_hostname(pod)
    if pod["spec"].get("setHostnameAsFQDN") and len(name) > _LONGEST_HOST_NAME:
        return f"failed to construct FQDN: {name} is too long ({_LONGEST_HOST_NAME} characters is the max)"
    return ""


def rejection(pod: Object, node: Object, neighbours: Sequence[Object]) -> Refused | None:
    """Why a pod does not fit beside the others on its node."""
    spec = pod["spec"]
    if lack := _lacking_resource(spec, node, neighbours):
        return Refused(f"OutOf{lack.resource}", f"Node didn't have enough resource: {lack}")
    if not selects_node(spec, node):
        return Refused("NodeAffinity", "Predicate NodeAffinity failed: the node does not match the pod's selector")
    if (ports := _host_ports(pod)) and any(_ports_conflict(ports, _host_ports(other)) for other in neighbours):
        return Refused("NodePorts", "Predicate NodePorts failed: another pod on the node has one of its host ports")
    if untolerated(spec, node, ("NoExecute",)):
        return Refused("TaintToleration", "Predicate TaintToleration failed: the pod does not tolerate a taint")
    return None


def pending_resize(pod: Object, node: Object, neighbours: Sequence[Object]) -> Refused | None:
    """Why a running pod cannot have the resources that its spec now asks for."""
    if lack := _lacking_resource(pod["spec"], node, ()):
        numbers = f"requested: {lack.requested}, capacity: {lack.capacity}"
        return Refused("Infeasible", f"Node didn't have enough capacity: {lack.resource}, {numbers}")
    if lack := _lacking_resource(pod["spec"], node, neighbours):
        return Refused("Deferred", f"Node didn't have enough resource: {lack}")
    return None


def check_user(pod: Object, container: Object, image: ImageConfig) -> None:
    """Raises ConfigError."""
    security = security_context(pod, container)
    if not security.get("runAsNonRoot") or security.get("runAsUser", image.user) != 0:
        return
    where = f'pod: "{pod_reference(pod)}", container: {container["name"]}'
    if "runAsUser" in security:
        raise ConfigError(f"container's runAsUser breaks non-root policy ({where})")
    raise ConfigError(
        f"container has runAsNonRoot and image will run as root ({where}): "
        "if the real image has another user, give that as `user` in the image map"
    )


def security_context(pod: Object, container: Object) -> Object:
    return {**pod["spec"].get("securityContext", {}), **container.get("securityContext", {})}


def _lacking_resource(spec: Object, node: Object, neighbours: Sequence[Object]) -> _Shortage | None:
    allocatable = usage.amounts(node["status"].get("allocatable"))
    if "pods" in allocatable and len(neighbours) >= allocatable["pods"].value:
        return _Shortage("pods", requested=1, used=len(neighbours), capacity=math.ceil(allocatable["pods"].value))
    wanted = usage.of_spec(spec, "requests")
    if not wanted:
        return None
    total = usage.add(wanted, *(usage.of_pod(other, "requests") for other in neighbours))
    for resource, quantity in wanted.items():
        # An extended resource that the node does not list may be a cluster-level one, which a kubelet ignores.
        if resource in allocatable:
            is_lacking = total[resource].value > allocatable[resource].value
        else:
            is_lacking = resource.startswith("hugepages-")
        if quantity.value and is_lacking:
            scale = 1000 if resource == "cpu" else 1
            capacity = allocatable[resource].value if resource in allocatable else 0
            amounts = (quantity.value, total[resource].value - quantity.value, capacity)
            return _Shortage(resource, *(math.ceil(scale * each) for each in amounts))
    return None


@lru_cache(maxsize=256)
def is_image_name(image: str) -> bool:
    return _IMAGE.fullmatch(image) is not None


def _ports_conflict(ours: set[_HostPort], theirs: set[_HostPort]) -> bool:
    """A port on 0.0.0.0 conflicts with the same port on any `hostIP`."""
    taken = {port[1:] for port in theirs}
    return any(
        port in theirs or (_ANY, *port[1:]) in theirs or (port[0] == _ANY and port[1:] in taken) for port in ours
    )


def _host_ports(pod: Object) -> set[_HostPort]:
    ports = (port for container in lasting_containers(pod["spec"]) for port in container.get("ports", ()))
    return {(port.get("hostIP", _ANY), port["hostPort"], port["protocol"]) for port in ports if port.get("hostPort")}
