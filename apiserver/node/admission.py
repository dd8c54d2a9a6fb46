"""What a kubelet refuses to run, whatever the API has accepted."""

import re
from collections.abc import Sequence
from functools import lru_cache

from apiserver.apis.shared.placement import selects_node, untolerated
from apiserver.apis.shared.pod import usage
from apiserver.apis.shared.pod.spec import lasting_containers
from apiserver.client.objects import labels_of
from apiserver.meta import Object
from apiserver.node.downward import full_hostname
from apiserver.node.machine import pod_reference
from apiserver.node.reports import Refused
from apiserver.node.sources import ConfigError

_HOST = r"(?:[A-Za-z0-9.-]+|\[[0-9a-fA-F:]+\])(?::\d+)?"
_COMPONENT = r"[a-z0-9]++(?:(?:[.]|__?|-++)[a-z0-9]++)*+"
_IMAGE = re.compile(
    rf"(?:(?=[^/]*[.:]|localhost/){_HOST}/)?{_COMPONENT}(?:/{_COMPONENT})*+(?::\w[\w.-]{{0,127}})?"
    r"(?:@[A-Za-z][\w+.-]*:[0-9a-fA-F]{32,})?",
    re.ASCII,
)
# Any other must be allowed in the kubelet's configuration.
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


def unsupported(pod: Object, node: Object) -> Refused | None:
    """Why the node cannot run a pod at all. No scheduler looks at these."""
    spec = pod["spec"]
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
    """Why a pod that came past the scheduler, by naming its node, does not fit beside the others there."""
    spec = pod["spec"]
    if resource := _lacking_resource(spec, node, neighbours):
        return Refused(f"OutOf{resource}", f"Node didn't have enough resource: {resource}")
    if not selects_node(spec, node):
        return Refused("NodeAffinity", "Predicate NodeAffinity failed: the node does not match the pod's selector")
    if (ports := _host_ports(pod)) and any(ports & _host_ports(other) for other in neighbours):
        return Refused("NodePorts", "Predicate NodePorts failed: another pod on the node has one of its host ports")
    if untolerated(spec, node, ("NoExecute",)):
        return Refused("TaintToleration", "Predicate TaintToleration failed: the pod does not tolerate a taint")
    return None


def pending_resize(pod: Object, node: Object, neighbours: Sequence[Object]) -> Refused | None:
    """Why a running pod cannot have the resources that its spec now asks for."""
    if resource := _lacking_resource(pod["spec"], node, ()):
        return Refused("Infeasible", f"Node didn't have enough capacity: {resource}")
    if resource := _lacking_resource(pod["spec"], node, neighbours):
        return Refused("Deferred", f"Node didn't have enough resource: {resource}")
    return None


def check_user(pod: Object, container: Object) -> None:
    """Raises ConfigError. Which user an image would run as cannot be known."""
    security = security_context(pod, container)
    if security.get("runAsNonRoot") and security.get("runAsUser") == 0:
        where = f'pod: "{pod_reference(pod)}", container: {container["name"]}'
        raise ConfigError(f"container's runAsUser breaks non-root policy ({where})")


def security_context(pod: Object, container: Object) -> Object:
    return {**pod["spec"].get("securityContext", {}), **container.get("securityContext", {})}


def _lacking_resource(spec: Object, node: Object, neighbours: Sequence[Object]) -> str:
    allocatable = usage.amounts(node["status"].get("allocatable"))
    if "pods" in allocatable and len(neighbours) >= allocatable["pods"].value:
        return "pods"
    wanted = usage.of_spec(spec, "requests")
    if not wanted:
        return ""
    total = usage.add(wanted, *(usage.of_pod(other, "requests") for other in neighbours))
    for resource, quantity in wanted.items():
        # An extended resource that the node does not list may be one of the whole cluster.
        if resource in allocatable:
            is_lacking = total[resource].value > allocatable[resource].value
        else:
            is_lacking = resource.startswith("hugepages-")
        if quantity.value and is_lacking:
            return resource
    return ""


@lru_cache(maxsize=256)
def is_image_name(image: str) -> bool:
    return _IMAGE.fullmatch(image) is not None


def _host_ports(pod: Object) -> set[tuple[str, int, str]]:
    ports = (port for container in lasting_containers(pod["spec"]) for port in container.get("ports", ()))
    return {(port.get("hostIP", ""), port["hostPort"], port["protocol"]) for port in ports if port.get("hostPort")}
