"""Checks of requests, limits and resource claims."""

import math

from apiserver.apis.shared.pod import usage
from apiserver.apis.shared.pod.spec import is_windows, located_containers
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, each, fields, if_has
from apiserver.meta.features import minor_version
from apiserver.meta.problems import (
    Problems,
    duplicate,
    forbidden,
    invalid,
    missing,
    not_found,
    under,
    unsupported,
)
from apiserver.meta.quantity import amount, nanos

_OF_CONTAINERS = ("cpu", "memory", "ephemeral-storage")
_COUNTED = (
    *("pods", "resourcequotas", "services", "replicationcontrollers", "secrets", "configmaps"),
    *("persistentvolumeclaims", "services.nodeports", "services.loadbalancers"),
)
_STANDARD = {
    *_COUNTED,
    *(prefix + name for prefix in ("", "requests.", "limits.") for name in _OF_CONTAINERS),
    *("storage", "requests.storage"),
}


def resource_name(name: str) -> Problems:
    if problems := names.qualified_name(name):
        return problems
    is_known = "/" in name or name in _STANDARD or usage.is_huge_pages(name.removeprefix("requests."))
    return () if is_known else [invalid("", name, "must be a standard resource type or fully qualified")]


def resource_amount(name: str, text: str) -> Problems:
    value = amount(text)
    if value < 0:
        yield invalid("", text, "must be greater than or equal to 0")
    if value.denominator != 1 and (name in _COUNTED or usage.is_extended(name)):
        yield invalid("", text, "must be an integer")


def container_resource_name(name: str) -> Problems:
    yield from resource_name(name)
    if "/" not in name and name not in _OF_CONTAINERS and not usage.is_huge_pages(name):
        yield invalid("", name, "must be a standard resource for containers")
    elif not usage.is_native(name) and not usage.is_extended(name):
        yield invalid("", name, "is not a valid name for an extended resource")


def _pod_resource_name(name: str) -> Problems:
    if (problems := resource_name(name)) or usage.is_pod_level(name):
        return problems
    return [unsupported("", name, ("cpu", "hugepages-", "memory"))]


def _fills_whole_pages(name: str, text: str) -> bool:
    try:
        page = amount(name.removeprefix("hugepages-"))
    except ValueError:
        return False
    return page > 0 and page.denominator == 1 and math.ceil(amount(text)) % page == 0


def _entry_problems(check_name: Check, name: str, text: str) -> Problems:
    problems = [*check_name(name), *resource_amount(name, text)]
    if usage.is_huge_pages(name) and not _fills_whole_pages(name, text):
        problems.append(invalid("", text, f"must be a whole number of pages of {name}"))
    return under(f"[{name}]", problems)


def _requests_fit_limits(resources: Object) -> Problems:
    limits = resources.get("limits", {})
    requests = resources.get("requests", {})
    for name, request in requests.items():
        limit = limits.get(name)
        if limit == request:
            continue
        may_overcommit = name in usage.CPU_AND_MEMORY or (usage.is_native(name) and not usage.is_huge_pages(name))
        if limit is None:
            if not may_overcommit:
                yield missing("limits", f"{name} cannot be overcommitted, so it needs a limit")
        elif not may_overcommit and amount(request) != amount(limit):
            yield invalid("requests", request, f"must be equal to {name} limit of {limit}")
        elif nanos(request) > nanos(limit):
            yield invalid("requests", request, f"must be less than or equal to {name} limit of {limit}")
    named = limits | requests
    if "cpu" not in named and "memory" not in named and any(map(usage.is_huge_pages, named)):
        yield forbidden("", "huge pages need cpu or memory too")


def _requirements(check_name: Check) -> Check:
    def check_list(stated: dict[str, str]) -> Problems:
        for name, text in stated.items():
            # Every pod and container may name these two, in any amount that is not negative.
            if name not in usage.CPU_AND_MEMORY or text[0] == "-":
                yield from _entry_problems(check_name, name, text)

    return fields(if_has("limits", "requests")(_requests_fit_limits), limits=check_list, requests=check_list)


container_resources = _requirements(container_resource_name)
_pod_resources = _requirements(_pod_resource_name)


def overhead(stated: dict[str, str]) -> Problems:
    return container_resources({"limits": stated})


@if_has("resources")
def pod_level_resources(spec: Object) -> Problems:
    own = spec["resources"]
    is_alpha = minor_version() < 34
    if is_windows(spec) and not is_alpha:
        yield forbidden("resources", "may not be set for a Windows pod")
        return
    if "claims" in own:
        yield forbidden("resources.claims", "may not be set for the pod as a whole")
        yield from under("resources.claims", used_claims(own["claims"], claim_names(spec)))
    yield from under("resources", _pod_resources(own))
    if minor_version() < 33:
        for side in ("requests", "limits"):
            pages = filter(usage.is_huge_pages, own.get(side, ()))
            yield from (unsupported(f"resources.{side}[{name}]", name, usage.CPU_AND_MEMORY) for name in pages)
    for side in ("requests",) if is_alpha else ("requests", "limits"):
        for name, total in usage.of_containers(spec, side).items():
            stated = own.get(side, {}).get(name, "0" if is_alpha else None)
            if stated and (side == "requests" or usage.is_huge_pages(name)) and total.value > amount(stated):
                yield invalid(f"resources.{side}[{name}]", stated, f"must cover the containers' total of {total}")
    for path, container in located_containers(spec, ("containers",)):
        for name, limit in container["resources"].get("limits", {}).items():
            if (stated := own.get("limits", {}).get(name)) and amount(limit) > amount(stated):
                yield invalid(f"resources.{path}[{name}].limits", limit, f"must be within the pod's limit of {stated}")


def claim_names(spec: Object) -> set[str]:
    """The names in the pod's `resourceClaims` that are well formed."""
    return {claim["name"] for claim in spec.get("resourceClaims", ()) if not names.dns_label(claim["name"])}


def used_claims(claims: list[Object], declared: set[str]) -> Problems:
    """A container uses a claim of its pod either whole or request by request, and each only once."""
    used: dict[str, set[str]] = {}
    for index, claim in enumerate(claims):
        name = claim["name"]
        request = claim.get("request", "")
        earlier = used.setdefault(name, set())
        if not name:
            yield missing(f"[{index}]")
        elif "" in earlier or request in earlier or (earlier and not request):
            yield duplicate(f"[{index}]", name)
        if name and request and "" not in earlier:
            yield from under(f"[{index}].request", names.dns_label(request))
        earlier.add(request)
        if name not in declared:
            yield not_found(f"[{index}]", name)


def _has_one_source(claim: Object) -> Problems:
    count = ("resourceClaimName" in claim) + ("resourceClaimTemplateName" in claim)
    return () if count == 1 else [invalid("", claim, "needs one of resourceClaimName and resourceClaimTemplateName")]


_claim_sources = each(
    fields(_has_one_source, resourceClaimName=names.dns_subdomain, resourceClaimTemplateName=names.dns_subdomain)
)


def declared_claims(claims: list[Object]) -> Problems:
    seen = set()
    for index, name in enumerate(claim["name"] for claim in claims):
        path = f"[{index}].name"
        if not name:
            yield missing(path)
        elif name in seen:
            yield duplicate(path, name)
        elif problems := names.dns_label(name):
            yield from under(path, problems)
        else:
            seen.add(name)
    yield from _claim_sources(claims)
