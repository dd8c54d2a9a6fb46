"""What an object uses of a ResourceQuota, and whether it falls within the quota's scopes.

Resources are named as `Resource.name` has them: "pods", "deployments.apps".
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from fractions import Fraction

from apiserver.apis.shared.devices import IMPLICIT_RESOURCE
from apiserver.apis.shared.pod import usage
from apiserver.apis.shared.pod.spec import is_finished, lasting_containers, pod_affinity_terms
from apiserver.apis.shared.pod.usage import Amounts
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.features import Features
from apiserver.meta.quantity import Quantity, parse_quantity
from apiserver.meta.selectors import Requirement
from apiserver.meta.times import epoch_seconds
from apiserver.meta.well_known import CLAIMS

_DEVICE_CLAIMS = "resourceclaims.resource.k8s.io"
# These are also counted under their bare names.
_COUNTED_BY_NAME = ("pods", "services", "configmaps", "secrets", "replicationcontrollers", "resourcequotas", CLAIMS)
_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_OF_STORAGE_CLASS = ".storageclass.storage.k8s.io/"
_OF_DEVICE_CLASS = ".deviceclass.resource.k8s.io/devices"
# What a request with `allocationMode: All` is charged: the most devices that it can get.
_MOST_DEVICES = 32


def _count(number: int) -> Quantity:
    return Quantity(Fraction(number))


def is_tracked(resource: str, name: str, features: Features) -> bool:
    """Whether objects of a resource can use what a quota limits under this name."""
    if resource in ("pods", _DEVICE_CLAIMS) and features.has("DRAExtendedResource") and _may_be_of_devices(name):
        return True
    if name == f"count/{resource}" or (name == resource and resource in _COUNTED_BY_NAME):
        return True
    if resource == "pods":
        requested = name.removeprefix("requests.")
        is_extended = requested != name and not usage.is_native(name)
        return (
            requested in _COMPUTE
            or name.removeprefix("limits.") in _COMPUTE
            or usage.is_huge_pages(requested)
            or is_extended
        )
    if resource == CLAIMS:
        return name == "requests.storage" or name.partition(_OF_STORAGE_CLASS)[2] in (CLAIMS, "requests.storage")
    if resource == "services":
        return name in ("services.nodeports", "services.loadbalancers")
    return resource == _DEVICE_CLAIMS and name.endswith(_OF_DEVICE_CLASS)


def _may_be_of_devices(name: str) -> bool:
    return name.startswith(f"requests.{IMPLICIT_RESOURCE}") or (
        name.startswith("requests.") and not usage.is_native(name)
    )


def usage_of(resource: str, obj: Object, now: float) -> Amounts:
    used = {f"count/{resource}": _count(1)}
    if resource == "pods" and _no_longer_counts(obj, now):
        return used
    if resource in _COUNTED_BY_NAME:
        used[resource] = _count(1)
    return used | _BEYOND_COUNT[resource](obj) if resource in _BEYOND_COUNT else used


def _no_longer_counts(pod: Object, now: float) -> bool:
    """A pod stuck past its grace period, on a lost node say, must not hold up its replacement."""
    deadline = pod["metadata"].get("deletionTimestamp")
    grace = pod["metadata"].get("deletionGracePeriodSeconds", 0)
    return is_finished(pod) or bool(deadline and now > epoch_seconds(deadline) + grace)


def _of_pod(pod: Object) -> Amounts:
    used = {f"limits.{name}": limit for name, limit in usage.of_pod(pod, "limits").items() if name in _COMPUTE}
    for name, request in usage.of_pod(pod, "requests").items():
        if name in _COMPUTE or usage.is_huge_pages(name):
            used[name] = used[f"requests.{name}"] = request
        elif usage.is_extended(name) or name.startswith(IMPLICIT_RESOURCE):
            used[f"requests.{name}"] = request
    return used


def _of_service(service: Object) -> Amounts:
    spec = service["spec"]
    ports = spec.get("ports", []) if spec.get("type") in ("NodePort", "LoadBalancer") else []
    if spec.get("allocateLoadBalancerNodePorts") is False:
        ports = [port for port in ports if "nodePort" in port]
    return {
        "services.nodeports": _count(len(ports)),
        "services.loadbalancers": _count(spec.get("type") == "LoadBalancer"),
    }


def _of_claim(claim: Object) -> Amounts:
    sizes = (
        at(claim, "spec", "resources", "requests", "storage"),
        at(claim, "status", "allocatedResources", "storage"),
    )
    size = max((parse_quantity(text) for text in sizes if text), default=_count(0))
    used = {"requests.storage": Quantity(Fraction(math.ceil(size.value)), size.notation)}
    annotations = claim["metadata"].get("annotations", {})
    if name := annotations.get("volume.beta.kubernetes.io/storage-class", claim["spec"].get("storageClassName")):
        used |= {name + _OF_STORAGE_CLASS + each: amount for each, amount in {**used, CLAIMS: _count(1)}.items()}
    return used


def _of_device_claim(claim: Object) -> Amounts:
    return {name + _OF_DEVICE_CLASS: count for name, count in devices_by_class(claim).items()}


def devices_by_class(claim: Object) -> Amounts:
    total: Counter[str] = Counter()
    for request in at(claim, "spec", "devices", "requests") or ():
        # Which alternative will be granted is not known yet, so each class is charged its largest.
        largest: Counter[str] = Counter()
        # v1beta1 has no `exactly`.
        for option in request.get("firstAvailable") or [request.get("exactly", request)]:
            count = _MOST_DEVICES if option.get("allocationMode") == "All" else option.get("count", 0)
            largest |= Counter({option["deviceClassName"]: count})
        total += largest
    return {name: _count(count) for name, count in total.items()}


_BEYOND_COUNT: dict[str, Callable[[Object], Amounts]] = {
    "pods": _of_pod,
    "services": _of_service,
    CLAIMS: _of_claim,
    _DEVICE_CLAIMS: _of_device_claim,
}
# Objects of the other resources are only counted, so their metadata is enough.
MEASURED = _BEYOND_COUNT.keys()


def unstated(spec: Object, limited: Iterable[str]) -> list[str]:
    """Under a quota on cpu or memory each container must state that resource. Returns the ones that do not."""
    if usage.has_own_resources(spec):
        return []
    found = []
    for name in sorted(limited):
        side, _, resource = name.rpartition(".")
        if resource in usage.CPU_AND_MEMORY and side in ("", "requests", "limits"):
            silent = [
                c["name"] for c in lasting_containers(spec) if not at(c, "resources", side or "requests", resource)
            ]
            if silent:
                found.append(f"{name} for: {','.join(sorted(silent))}")
    return found


def is_in_scope(quota: Object, obj: Object) -> bool:
    spec = quota["spec"]
    scopes = [{"scopeName": name, "operator": "Exists"} for name in spec.get("scopes", ())]
    return all(_matches(scope, obj) for scope in (*scopes, *(at(spec, "scopeSelector", "matchExpressions") or ())))


def _matches(scope: Object, obj: Object) -> bool:
    name = scope["scopeName"]
    spec = obj.get("spec", {})
    match obj["apiVersion"], obj["kind"], name:
        case "v1", "Pod", "Terminating" | "NotTerminating":
            return ("activeDeadlineSeconds" in spec) is (name == "Terminating")
        case "v1", "Pod", "BestEffort" | "NotBestEffort":
            return (obj["status"].get("qosClass") == "BestEffort") is (name == "BestEffort")
        case "v1", "Pod", "CrossNamespacePodAffinity":
            return any("namespaces" in term or "namespaceSelector" in term for _, term in pod_affinity_terms(spec))
        case "v1", "Pod", "PriorityClass":
            classes = [spec.get("priorityClassName")]
        case "v1", "PersistentVolumeClaim", "VolumeAttributesClass":
            classes = [spec.get("volumeAttributesClassName"), obj["status"].get("currentVolumeAttributesClassName")]
            classes.append(at(obj, "status", "modifyVolumeStatus", "targetVolumeAttributesClassName"))
        case _:
            return False
    requirement = Requirement(name, scope["operator"], frozenset(scope.get("values", ())))
    return any(map(requirement.matches, [{name: each} for each in classes if each] or [{}]))
