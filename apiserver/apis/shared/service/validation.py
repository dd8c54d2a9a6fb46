"""What a Service must look like once its addresses and node ports are filled in, and what draws a warning."""

from collections.abc import Callable, Iterator
from functools import partial
from ipaddress import ip_address, ip_interface

from apiserver.apis.shared.service import spec as facts
from apiserver.apis.shared.service.families import cluster_ips, stack_changes
from apiserver.meta import Object, addresses, names
from apiserver.meta.checks import all_of, at, between, each, fields, holds, one_of, unique
from apiserver.meta.features import by_gate, minor_version
from apiserver.meta.problems import Problems, duplicate, forbidden, invalid, missing, quote, under

_TOPOLOGY_MODE = "service.kubernetes.io/topology-mode"
_TOPOLOGY_HINTS = "service.kubernetes.io/topology-aware-hints"
_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"
_ONLY_BALANCERS = "may only be used when `type` is 'LoadBalancer'"
_LONGEST_AFFINITY = 24 * 60 * 60


def named_if_several(ports: list[Object]) -> Problems:
    return [missing(f"[{i}].name") for i, port in enumerate(ports) if len(ports) > 1 and "name" not in port]


def _distinct_numbers(ports: list[Object]) -> Problems:
    for number, field in (("nodePort", ".nodePort"), ("port", "")):
        seen = set()
        for index, port in enumerate(ports):
            identity = (port.get(number), port["protocol"])
            if number in port and identity in seen:
                yield duplicate(f"[{index}]{field}", port[number])
            seen.add(identity)


def _fits_type(spec: Object) -> Problems:
    if facts.has_cluster_ip(spec):
        yield from cluster_ips(spec)
        if "ports" not in spec and not facts.is_headless(spec):
            yield missing("ports")
    else:
        for name in ("clusterIPs", "ipFamilies", "ipFamilyPolicy"):
            if name in spec:
                yield forbidden(name, "may not be set for ExternalName services")
        host = spec.get("externalName", "").removesuffix(".")
        yield from under("externalName", names.dns_subdomain(host) if host else [missing("")])
    if facts.may_have_node_ports(spec) and facts.is_headless(spec):
        yield invalid("clusterIPs[0]", facts.HEADLESS, f"may not be set to 'None' for {spec['type']} services")
    if spec["type"] == facts.CLUSTER_IP:
        for index, port in enumerate(spec.get("ports", ())):
            if "nodePort" in port:
                yield forbidden(f"ports[{index}].nodePort", "may not be used when `type` is 'ClusterIP'")
    if not facts.is_load_balancer(spec) and "allocateLoadBalancerNodePorts" in spec:
        yield forbidden("allocateLoadBalancerNodePorts", _ONLY_BALANCERS)


def _balancer_class(spec: Object) -> Problems:
    if "loadBalancerClass" not in spec:
        return ()
    if not facts.is_load_balancer(spec):
        return [forbidden("loadBalancerClass", _ONLY_BALANCERS)]
    return under("loadBalancerClass", names.qualified_name(spec["loadBalancerClass"]))


def _outside_traffic(spec: Object) -> Problems:
    policy = spec.get("externalTrafficPolicy")
    port = spec.get("healthCheckNodePort")
    if facts.is_reachable_from_outside(spec):
        yield from under("externalTrafficPolicy", _traffic_policy(policy))
    elif policy:
        yield invalid("externalTrafficPolicy", policy, "may only be set for externally-accessible services")
    if facts.has_health_check(spec):
        yield from under("healthCheckNodePort", addresses.port_number(port) if port else [missing("")])
    elif port:
        yield invalid("healthCheckNodePort", port, "may only be set for a LoadBalancer whose traffic policy is 'Local'")


def _source_ranges(service: Object) -> Problems:
    """They are given in the spec or, failing that, in an annotation. Spaces around each are allowed."""
    spec = service["spec"]
    annotated = at(service, "metadata", "annotations", _SOURCE_RANGES)
    if listed := spec.get("loadBalancerSourceRanges"):
        path = "spec.LoadBalancerSourceRanges"
    elif annotated is not None:
        path = f"metadata.annotations[{_SOURCE_RANGES}]"
    else:
        return
    if not facts.is_load_balancer(spec):
        yield forbidden(path, _ONLY_BALANCERS)
    ranges = listed or (annotated.split(",") if annotated.strip() else ())
    yield from under(path, each(addresses.cidr, indexed=bool(listed))([text.strip() for text in ranges]))


def _topology_annotations_agree(service: Object) -> Problems:
    annotations = service["metadata"].get("annotations", {})
    mode = annotations.get(_TOPOLOGY_MODE)
    if mode is not None and annotations.get(_TOPOLOGY_HINTS, mode) != mode:
        yield invalid(f"metadata.annotations[{_TOPOLOGY_MODE}]", mode, f"must match {_TOPOLOGY_HINTS}")


_traffic_policy = one_of(*facts.TRAFFIC_POLICIES)
_affinity_config = fields(sessionAffinityConfig=fields(clientIP=fields(timeoutSeconds=between(1, _LONGEST_AFFINITY))))
_port = fields(
    name=names.dns_label,
    port=addresses.port_number,
    protocol=addresses.protocol,
    targetPort=addresses.port_number_or_name,
    appProtocol=names.qualified_name,
)
_spec = fields(
    _fits_type,
    _balancer_class,
    _outside_traffic,
    lambda spec: _affinity_config(spec) if spec["sessionAffinity"] == "ClientIP" else (),
    type=one_of(*facts.TYPES),
    ports=all_of(each(_port), named_if_several, unique("name"), _distinct_numbers),
    selector=names.labels,
    sessionAffinity=one_of("ClientIP", "None"),
    externalIPs=each(addresses.routable_ip),
    internalTrafficPolicy=_traffic_policy,
    trafficDistribution=by_gate(
        "PreferSameTrafficDistribution",
        on=one_of("PreferClose", "PreferSameZone", "PreferSameNode"),
        off=one_of("PreferClose"),
    ),
)
check_service = fields(_source_ranges, _topology_annotations_agree, spec=_spec)


def check_spec_change(spec: Object, old: Object) -> Problems:
    yield from stack_changes(spec, old)
    if facts.is_load_balancer(spec) and facts.is_load_balancer(old) and not facts.same(spec, old, "loadBalancerClass"):
        yield invalid("loadBalancerClass", spec.get("loadBalancerClass"), "may not change once set")
    if (
        facts.has_health_check(spec)
        and facts.has_health_check(old)
        and not facts.same(spec, old, "healthCheckNodePort")
    ):
        yield forbidden("healthCheckNodePort", "field is immutable")


_ip_mode = fields(ipMode=one_of("Proxy", "VIP"))


def _mode_goes_with_ip(ingress: Object) -> Problems:
    if "ipMode" not in ingress:
        return [missing("ipMode", "must be specified when `ip` is set")] if "ip" in ingress else ()
    if "ip" not in ingress:
        return [forbidden("ipMode", "may not be specified when `ip` is not set")]
    return _ip_mode(ingress)


not_an_ip = holds(lambda host: addresses.parse_ip(host) is None, "must be a DNS name, not an IP address")
balancer_ingress = fields(ip=addresses.ip, hostname=all_of(names.dns_subdomain, not_an_ip))
_ingresses = each(balancer_ingress, _mode_goes_with_ip)


def check_status(service: Object) -> Problems:
    path = "status.loadBalancer.ingress"
    ingresses = service["status"]["loadBalancer"].get("ingress", ())
    if ingresses and not facts.is_load_balancer(service["spec"]):
        return [forbidden(path, "may only be used when `spec.type` is 'LoadBalancer'")]
    return under(path, _ingresses(ingresses))


def balancer_warnings(obj: Object) -> Iterator[str]:
    for index, ingress in enumerate(obj["status"]["loadBalancer"].get("ingress", ())):
        yield from addresses.ip_warnings(f"status.loadBalancer.ingress[{index}].ip", ingress.get("ip", ""))


def _spelling_warnings(parse: Callable[[str], object], path: str, text: str) -> list[str]:
    """Before 1.33, only Services had warnings about addresses, and by simpler rules."""
    try:
        is_standard = text in ("", facts.HEADLESS) or str(parse(text)) == text or text.startswith("::ffff:")
    except ValueError:
        is_standard = False
    return [] if is_standard else [f"{path}: {quote(text)} is not in standard form, and may be refused in future"]


def service_warnings(service: Object) -> Iterator[str]:
    spec = service["spec"]
    if _TOPOLOGY_HINTS in service["metadata"].get("annotations", ()):
        yield f"annotation {_TOPOLOGY_HINTS} is deprecated: use {_TOPOLOGY_MODE}"
    of_ip: Callable[[str, str], list[str]]
    of_cidr: Callable[[str, str], list[str]]
    of_ip, of_cidr = addresses.ip_warnings, addresses.cidr_warnings
    if minor_version() < 33:
        of_ip, of_cidr = partial(_spelling_warnings, ip_address), partial(_spelling_warnings, ip_interface)
    for name, warn in (("clusterIPs", of_ip), ("externalIPs", of_ip), ("loadBalancerSourceRanges", of_cidr)):
        for index, text in enumerate(spec.get(name, ())):
            yield from warn(f"spec.{name}[{index}]", text)
    if "externalIPs" in spec and minor_version() >= 36:
        yield "spec.externalIPs is deprecated, and some clusters do not implement it"
    if spec.get("trafficDistribution") == "PreferClose" and minor_version() >= 35:
        yield 'spec.trafficDistribution: "PreferClose" is deprecated: use "PreferSameZone"'
    yield from of_ip("spec.loadBalancerIP", spec.get("loadBalancerIP", ""))
    if spec["type"] == facts.CLUSTER_IP and facts.is_headless(spec) and minor_version() >= 34:
        for name in ("loadBalancerIP", "externalIPs", "sessionAffinityConfig"):
            if name in spec:
                yield f"spec.{name.removesuffix('Config')} is ignored for headless services"
    if not facts.has_cluster_ip(spec) and "externalIPs" in spec:
        yield 'spec.externalIPs is ignored when spec.type is "ExternalName"'
    if facts.has_cluster_ip(spec) and "externalName" in spec:
        yield 'spec.externalName is ignored when spec.type is not "ExternalName"'
