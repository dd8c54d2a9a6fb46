"""Hints, which tell proxies to keep traffic in a zone or on a node. These functions add them to ready endpoints."""

import math
from collections import Counter
from fractions import Fraction

from apiserver.apis.shared.placement import ZONE
from apiserver.apis.shared.pod.spec import is_ready
from apiserver.client.objects import annotation, labels_of
from apiserver.meta import Object
from apiserver.meta.quantity import amount

# With balanced hints, no endpoint may get more than this multiple of an even share of the traffic.
_MOST_OVERLOAD = Fraction(6, 5)
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


def zone_of(node: Object | None) -> str:
    return labels_of(node).get(ZONE, "") if node else ""


def prefer_close(service: Object, endpoints: list[Object]) -> None:
    """The hints that spec.trafficDistribution asks for."""
    distribution = service["spec"].get("trafficDistribution")
    if not distribution:
        return
    for endpoint in endpoints:
        hints = {}
        if "zone" in endpoint:
            hints["forZones"] = [{"name": endpoint["zone"]}]
        if distribution == "PreferSameNode" and "nodeName" in endpoint:
            hints["forNodes"] = [{"name": endpoint["nodeName"]}]
        if hints:
            endpoint["hints"] = hints


def wants_balance(service: Object) -> bool:
    older = annotation(service, "service.kubernetes.io/topology-aware-hints")
    return (older or annotation(service, "service.kubernetes.io/topology-mode")) in ("Auto", "auto")


def balance(endpoints: list[Object], nodes: list[Object]) -> str:
    """Gives each zone endpoints in proportion to its CPUs. Returns why that cannot be done, or ""."""
    cpus: dict[str, Fraction] = {}
    for node in nodes:
        if is_ready(node) and labels_of(node).keys().isdisjoint(_CONTROL_PLANE):
            cpu = amount(node["status"].get("allocatable", {}).get("cpu", "0"))
            if not zone_of(node) or not cpu:
                return "Insufficient Node information: allocatable CPU or zone not specified on one or more nodes"
            cpus[zone_of(node)] = cpus.get(zone_of(node), 0) + cpu
    if len(cpus) < 2:
        return "Nodes only ready in one zone"
    shares = {zone: len(endpoints) * cpu / sum(cpus.values()) for zone, cpu in cpus.items()}
    least = {zone: math.ceil(share / _MOST_OVERLOAD) for zone, share in shares.items()}
    if len(endpoints) < len(cpus) or sum(least.values()) > len(endpoints):
        return f"Insufficient number of endpoints ({len(endpoints)} endpoints, {len(cpus)} zones)"
    if any("zone" not in endpoint for endpoint in endpoints):
        return "One or more endpoints do not have a zone specified"
    given = Counter(endpoint["zone"] for endpoint in endpoints)
    for endpoint in endpoints:
        zone = endpoint["zone"]
        neediest = max(cpus, key=lambda each: least[each] - given[each])
        if given[neediest] < least[neediest] and given[zone] > least.get(zone, 0):
            given[zone] -= 1
            given[neediest] += 1
            zone = neediest
        endpoint["hints"] = {"forZones": [{"name": zone}]}
    return ""
