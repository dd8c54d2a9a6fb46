"""The downward API: the facts about itself that a pod can put in its environment or its files."""

import math

from apiserver.apis.shared.pod.spec import containers
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.problems import quote
from apiserver.meta.quantity import amount
from apiserver.node.sources import ConfigError, Sources

CLUSTER_DOMAIN = "cluster.local"


def field_value(pod: Object, path: str) -> str:
    path, _, subscript = path.partition("['")
    part, _, name = path.partition(".")
    value = pod[part].get(name)
    if name in ("labels", "annotations"):
        entries: dict[str, str] = value or {}
        if subscript:
            return entries.get(subscript.removesuffix("']"), "")
        return "\n".join(f"{key}={quote(entries[key])}" for key in sorted(entries))
    if name in ("podIPs", "hostIPs"):
        return ",".join(address["ip"] for address in value or ())
    return value or ""


def resource_value(pod: Object, selector: Object, sources: Sources, own_name: str = "") -> str:
    """For a `resourceFieldRef`. An unset limit is the pod's, or else the node's allocatable. Raises ConfigError."""
    name = selector.get("containerName") or own_name
    container = next((each for each in containers(pod["spec"]) if each["name"] == name), None)
    if container is None:
        raise ConfigError(f"container {name} not found")
    side, _, resource = selector["resource"].partition(".")
    text = at(container, "resources", side, resource)
    if text is None and side == "limits":
        node = sources.get("nodes", pod["spec"]["nodeName"]) or {}
        text = at(pod["spec"], "resources", side, resource) or at(node, "status", "allocatable", resource)
    divisor = amount(selector.get("divisor", "1")) or 1
    return str(math.ceil(amount(text or "0") / divisor))


def hostname(pod: Object) -> str:
    """As its containers see it."""
    return full_hostname(pod) if pod["spec"].get("setHostnameAsFQDN") else short_hostname(pod)


def full_hostname(pod: Object) -> str:
    name = short_hostname(pod)
    if (subdomain := pod["spec"].get("subdomain")) and not pod["spec"].get("hostnameOverride"):
        return f"{name}.{subdomain}.{pod['metadata']['namespace']}.svc.{CLUSTER_DOMAIN}"
    return name


def short_hostname(pod: Object) -> str:
    spec = pod["spec"]
    if override := spec.get("hostnameOverride"):
        return str(override)
    name: str = spec["nodeName"] if spec.get("hostNetwork") else spec.get("hostname", pod["metadata"]["name"])
    return name[:63].rstrip("-.")
