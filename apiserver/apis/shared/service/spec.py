"""What a Service's spec implies, its defaults, and what an update keeps or drops on the client's behalf."""

from apiserver.meta import Object
from apiserver.meta.checks import at

HEADLESS = "None"
CLUSTER_IP = "ClusterIP"
NODE_PORT = "NodePort"
LOAD_BALANCER = "LoadBalancer"
EXTERNAL_NAME = "ExternalName"
TYPES = (CLUSTER_IP, NODE_PORT, LOAD_BALANCER, EXTERNAL_NAME)
TRAFFIC_POLICIES = ("Cluster", "Local")
_AFFINITY_SECONDS = 3 * 60 * 60


def has_cluster_ip(spec: Object) -> bool:
    return bool(spec["type"] != EXTERNAL_NAME)


def is_headless(spec: Object) -> bool:
    return spec.get("clusterIPs") == [HEADLESS]


def is_load_balancer(spec: Object) -> bool:
    return bool(spec["type"] == LOAD_BALANCER)


def may_have_node_ports(spec: Object) -> bool:
    return spec["type"] in (NODE_PORT, LOAD_BALANCER)


def is_given_node_ports(spec: Object) -> bool:
    return spec["type"] == NODE_PORT or (is_load_balancer(spec) and spec["allocateLoadBalancerNodePorts"])


def has_health_check(spec: Object) -> bool:
    return is_load_balancer(spec) and spec.get("externalTrafficPolicy") == "Local"


def is_reachable_from_outside(spec: Object) -> bool:
    return may_have_node_ports(spec) or (spec["type"] == CLUSTER_IP and "externalIPs" in spec)


def node_ports(spec: Object) -> set[int]:
    return {port["nodePort"] for port in spec.get("ports", ()) if "nodePort" in port}


def same(spec: Object, old: Object, *names: str) -> bool:
    return all(spec.get(name) == old.get(name) for name in names)


def default_service(service: Object) -> None:
    spec = service["spec"]
    spec.setdefault("type", CLUSTER_IP)
    affinity = spec.setdefault("sessionAffinity", "None")
    if affinity == "None":
        spec.pop("sessionAffinityConfig", None)
    elif affinity == "ClientIP" and at(spec, "sessionAffinityConfig", "clientIP", "timeoutSeconds") is None:
        spec["sessionAffinityConfig"] = {"clientIP": {"timeoutSeconds": _AFFINITY_SECONDS}}
    for port in spec.get("ports", ()):
        port["targetPort"] = port["targetPort"] or port["port"]
    if is_reachable_from_outside(spec):
        spec.setdefault("externalTrafficPolicy", "Cluster")
    if spec["type"] in (CLUSTER_IP, NODE_PORT, LOAD_BALANCER):
        spec.setdefault("internalTrafficPolicy", "Cluster")
    if is_load_balancer(spec):
        spec.setdefault("allocateLoadBalancerNodePorts", True)
        for ingress in service["status"]["loadBalancer"].get("ingress", ()):
            if "ip" in ingress:
                ingress.setdefault("ipMode", "VIP")


def drop_internal_policy_of_external_name(spec: Object) -> None:
    if not has_cluster_ip(spec) and spec.get("internalTrafficPolicy") in TRAFFIC_POLICIES:
        del spec["internalTrafficPolicy"]


def keep_allocated(spec: Object, old: Object) -> None:
    """A manifest that never named an address or a node port can be sent again, and keeps those it was given."""
    if has_cluster_ip(old) and has_cluster_ip(spec) and "clusterIP" in old:
        spec.setdefault("clusterIP", old["clusterIP"])
        spec.setdefault("clusterIPs", list(old.get("clusterIPs", [old["clusterIP"]])))
    if is_given_node_ports(old) and is_given_node_ports(spec):
        named = node_ports(spec)
        by_name = {port.get("name"): port.get("nodePort") for port in old.get("ports", ())}
        for port in spec.get("ports", ()):
            if (number := by_name.get(port.get("name"))) and number not in named:
                port.setdefault("nodePort", number)
    if has_health_check(old) and has_health_check(spec) and "healthCheckNodePort" in old:
        spec.setdefault("healthCheckNodePort", old["healthCheckNodePort"])


def follow_cluster_ip(spec: Object, old: Object) -> None:
    """Keeps `clusterIPs` in step for a client that knows only `clusterIP`. `old` is empty for a create."""
    if same(spec, old, "clusterIP"):
        if "clusterIPs" in old:
            spec.setdefault("clusterIPs", list(old["clusterIPs"]))
    elif same(spec, old, "clusterIPs"):
        spec.pop("clusterIPs", None)
        if "clusterIP" in spec:
            spec["clusterIPs"] = [spec["clusterIP"]]


# Fields that only some Services may have. Those of one row go together.
_CONDITIONAL_FIELDS = (
    (has_cluster_ip, ("clusterIP", "clusterIPs")),
    (has_cluster_ip, ("ipFamilies",)),
    (has_cluster_ip, ("ipFamilyPolicy",)),
    (has_health_check, ("healthCheckNodePort",)),
    (is_load_balancer, ("allocateLoadBalancerNodePorts",)),
    (is_load_balancer, ("loadBalancerClass",)),
    (is_reachable_from_outside, ("externalTrafficPolicy",)),
)


def drop_what_no_longer_applies(service: Object, old: Object) -> None:
    """After a change of type, fields that the client left untouched are dropped. Changed ones are refused later."""
    spec = service["spec"]
    before = old["spec"]
    for applies, names in _CONDITIONAL_FIELDS:
        if applies(before) and not applies(spec) and same(spec, before, *names):
            for name in names:
                spec.pop(name, None)
    if may_have_node_ports(before) and not may_have_node_ports(spec) and node_ports(spec) <= node_ports(before):
        for port in spec.get("ports", ()):
            port.pop("nodePort", None)
    if not is_load_balancer(spec):
        service["status"] = {**service["status"], "loadBalancer": {}}
