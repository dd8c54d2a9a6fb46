"""Arithmetic on a pod's resources: what it asks for in all, and its quality of service."""

from collections.abc import Mapping

from apiserver.apis.shared.pod.spec import STATUS_LISTS, containers, is_sidecar, lasting_containers
from apiserver.meta import Object, names
from apiserver.meta.conditions import condition
from apiserver.meta.quantity import Quantity, nanos, parse_quantity

Amounts = dict[str, Quantity]
CPU_AND_MEMORY = ("cpu", "memory")


def is_huge_pages(resource: str) -> bool:
    return resource.startswith("hugepages-")


def is_native(resource: str) -> bool:
    return "/" not in resource or "kubernetes.io/" in resource


def is_extended(resource: str) -> bool:
    """Such as example.test/gpu. A quota must be able to name it with `requests.` in front."""
    return not (is_native(resource) or resource.startswith("requests.") or names.qualified_name(f"requests.{resource}"))


def is_pod_level(resource: str) -> bool:
    return resource in CPU_AND_MEMORY or is_huge_pages(resource)


def has_own_resources(spec: Object) -> bool:
    """Whether the pod states resources for itself as a whole."""
    return "resources" in spec and ("limits" in spec["resources"] or "requests" in spec["resources"])


def amounts(texts: Mapping[str, str] | None) -> Amounts:
    return {name: parse_quantity(text) for name, text in (texts or {}).items()}


def add(*parts: Amounts) -> Amounts:
    """A sum is spelled as its first term that is not zero."""
    total: Amounts = {}
    for part in parts:
        for name, term in part.items():
            before = total.get(name)
            total[name] = Quantity(before.value + term.value, before.notation) if before and before.value else term
    return total


def highest(*parts: Amounts) -> Amounts:
    peak: Amounts = {}
    for part in parts:
        peak |= {name: found for name, found in part.items() if name not in peak or found.value > peak[name].value}
    return peak


def of_containers(spec: Object, side: str, actual: Mapping[str, Amounts] | None = None) -> Amounts:
    """The most that the containers need at one time. `side` is "requests" or "limits".

    Init containers run one at a time, each beside the sidecars that started before it.
    """

    def own(container: Object) -> Amounts:
        return (actual or {}).get(container["name"]) or amounts(container["resources"].get(side))

    sidecars: Amounts = {}
    starting: Amounts = {}
    for container in spec.get("initContainers", ()):
        # Of a resource that it does not name, it needs no more than the running pod will.
        needs = own(container)
        together = add(needs, {name: sidecars[name] for name in needs if name in sidecars})
        starting |= highest({name: starting[name] for name in needs if name in starting}, together)
        if is_sidecar(container):
            sidecars |= together
    return highest(add(*map(own, spec["containers"] or ()), sidecars), starting)


def of_spec(spec: Object, side: str, actual: Mapping[str, Amounts] | None = None) -> Amounts:
    """What the pod states for itself as a whole, and for other resources what its containers need."""
    own = amounts(spec.get("resources", {}).get(side))
    return of_containers(spec, side, actual) | {name: stated for name, stated in own.items() if is_pod_level(name)}


def of_pod(pod: Object, side: str) -> Amounts:
    """What the pod takes from its node, with its overhead, and with what a resize has yet to give back."""
    spec = pod["spec"]
    total = of_spec(spec, side, _while_resizing(pod, side))
    if "resources" in pod["status"] and has_own_resources(spec):
        return _with_pod_level_resize(pod, side, _with_overhead(total, spec, side))
    return _with_overhead(total, spec, side)


def _with_pod_level_resize(pod: Object, side: str, wanted: Amounts) -> Amounts:
    """The status counts the overhead too."""
    stated = pod["spec"]["resources"].get(side, {})
    actual = {name: found for name, found in amounts(pod["status"]["resources"].get(side)).items() if name in stated}
    return wanted | actual if _is_infeasible(pod) else highest(wanted, actual)


def _is_infeasible(pod: Object) -> bool:
    return condition(pod, "PodResizePending").get("reason") == "Infeasible"


def _with_overhead(total: Amounts, spec: Object, side: str) -> Amounts:
    overhead = amounts(spec.get("overhead"))
    # No limit, plus overhead, is still no limit.
    limited = {name: extra for name, extra in overhead.items() if name in total and total[name].value}
    return add(total, overhead if side == "requests" else limited)


def _while_resizing(pod: Object, side: str) -> dict[str, Amounts]:
    states = {state["name"]: state for state in containers(pod["status"], STATUS_LISTS[:2]) if "resources" in state}
    is_infeasible = _is_infeasible(pod)
    return {
        container["name"]: highest(
            {} if is_infeasible else amounts(container["resources"].get(side)),
            amounts(state["resources"].get(side)),
            amounts(state.get("allocatedResources")) if side == "requests" else {},
        )
        for container in lasting_containers(pod["spec"])
        if (state := states.get(container["name"]))
    }


def quality_of_service(spec: Object) -> str:
    """Only CPU and memory count, and only amounts above zero."""
    requested = dict.fromkeys(CPU_AND_MEMORY, 0)
    limited = requested.copy()
    has_all_limits = True
    for holder in [spec] if "resources" in spec else lasting_containers(spec):
        requests = holder["resources"].get("requests", ())
        limits = holder["resources"].get("limits", ())
        for name in CPU_AND_MEMORY:
            if name in requests and (request := nanos(requests[name])) > 0:
                requested[name] += request
            if name in limits and (limit := nanos(limits[name])) > 0:
                limited[name] += limit
            else:
                has_all_limits = False
    if not any(requested.values()) and not any(limited.values()):
        return "BestEffort"
    return "Guaranteed" if has_all_limits and requested == limited else "Burstable"
