"""A pod's /status, and its conditions."""

from collections import deque
from collections.abc import Iterable

from apiserver.apis.core.pod_updates import check_annotations_kept
from apiserver.apis.shared.pod.annotations import check_annotations
from apiserver.apis.shared.pod.security import unix_id
from apiserver.apis.shared.pod.spec import (
    STATUS_LISTS,
    can_restart_all,
    containers,
    is_windows,
    lasting_containers,
    rule_action,
)
from apiserver.attributes import Attributes
from apiserver.meta import Object, names
from apiserver.meta.addresses import family, ip, ip_warnings, parse_ip
from apiserver.meta.checks import (
    all_of,
    at,
    each,
    even_if_absent,
    fields,
    immutable,
    non_negative,
    one_of,
    required,
    unique,
)
from apiserver.meta.conditions import condition
from apiserver.meta.features import feature_is_on, minor_version, since_minor
from apiserver.meta.problems import Problem, Problems, duplicate, forbidden, invalid, missing, under
from apiserver.registry.subresources import Status


def set_condition(pod: Object, now: str, **wanted: str) -> None:
    """Replaces the condition of that type. Its time of transition moves only if its status does."""
    current = condition(pod, wanted["type"])
    since = current["lastTransitionTime"] if current.get("status") == wanted["status"] else now
    if not current:
        pod["status"].setdefault("conditions", []).append(current)
    current.clear()
    current.update(wanted, lastProbeTime=None, lastTransitionTime=since)


_addresses = each(ip)


def _one_of_each_family(addresses: list[Object]) -> Problems:
    texts = [address["ip"] for address in addresses]
    yield from _addresses(texts)
    if len(texts) > 1 and any(parse_ip(text) is None for text in texts):
        yield Problem("InternalError", "", detail="the IP families of these addresses cannot be told")
    if len(texts) > 1 and sorted(family(parse_ip(text)) for text in texts) != ["IPv4", "IPv6"]:
        yield invalid("", texts, "may have at most one address of each IP family")


def _host_ip_is_first(status: Object) -> Problems:
    if "hostIPs" in status and status["hostIPs"][0]["ip"] != status.get("hostIP", ""):
        yield invalid("hostIPs[0].ip", status["hostIPs"][0]["ip"], "must be equal to hostIP")


def _claim_status(status: Object) -> Problems:
    """Upstream reports the claim's name under that of the pod's entry."""
    return under("name", names.dns_subdomain(status["resourceClaimName"])) if "resourceClaimName" in status else ()


_status = fields(
    _host_ip_is_first,
    observedGeneration=non_negative,
    conditions=since_minor(33, each(fields(type=names.qualified_name, observedGeneration=non_negative))),
    nominatedNodeName=names.dns_subdomain,
    podIPs=_one_of_each_family,
    hostIPs=_one_of_each_family,
    resourceClaimStatuses=each(_claim_status),
)
_linux_user = fields(uid=unix_id, gid=unix_id, supplementalGroups=each(unix_id))
_health = fields(health=even_if_absent("", one_of("Healthy", "Unhealthy", "Unknown")))
_resource_health = fields(resources=all_of(each(_health), unique("resourceID")))
_claim_name = fields(resourceClaimName=required(names.dns_subdomain))
_condition_types = each(lambda stated: under("Type", names.qualified_name(stated["type"])))
_keeps_class = immutable("status.qosClass")


def _is_resource_of(spec: Object, container_name: str, name: str) -> bool:
    for container in containers(spec):
        if container["name"] == container_name:
            resources = container["resources"]
            claims = (
                f"claim:{each['name']}/{each.get('request', '')}".rstrip("/") for each in resources.get("claims", ())
            )
            return name in resources.get("requests", ()) or name in claims
    return True


def _claims_are_declared(pod: Object) -> Problems:
    declared = {claim["name"] for claim in pod["spec"].get("resourceClaims", ())}
    seen = set()
    for index, name in enumerate(claim["name"] for claim in pod["status"].get("resourceClaimStatuses", ())):
        if name not in declared:
            yield invalid(
                f"resourceClaimStatuses[{index}].name", name, "must be the name of one of spec.resourceClaims"
            )
        if name in seen:
            yield duplicate(f"resourceClaimStatuses[{index}].name", name)
        seen.add(name)


def _may_restart(spec: Object, name: str, pod_policy: str, exit_code: int) -> bool:
    everyone = containers(spec)
    container = next((container for container in everyone if container["name"] == name), {})
    if any(map(can_restart_all, everyone)) or rule_action(container, exit_code):
        return True
    policy = container.get("restartPolicy", pod_policy)
    return bool(policy == "Always" or (policy == "OnFailure" and exit_code))


def _extended_resource_claim(pod: Object) -> Problems:
    """For `status.extendedResourceClaimStatus`, which the pod must have."""
    made = pod["status"]["extendedResourceClaimStatus"]
    if not made.get("requestMappings"):
        yield missing("requestMappings")
        return
    yield from _claim_name(made)
    requests = {each["name"]: each["resources"].get("requests", {}) for each in lasting_containers(pod["spec"])}
    seen = set()
    for index, mapping in enumerate(made["requestMappings"]):
        path = f"requestMappings[{index}]"
        container, resource = mapping["containerName"], mapping["resourceName"]
        if container not in requests:
            yield invalid(f"{path}.containerName", container, "must be the name of a container or an init container")
        elif resource not in requests[container]:
            yield invalid(f"{path}.resourceName", resource, "must be among the container's requests")
        yield from under("requestName", names.dns_label(mapping["requestName"]))
        # Since 1.35 an init container may have its resource from several requests.
        identity = (container, resource, minor_version() >= 35 and mapping["requestName"])
        if identity in seen:
            yield from (duplicate(f"{path}.containerName", container), duplicate(f"{path}.resourceName", resource))
        seen.add(identity)


def _nomination(pod: Object, old: Object) -> Problems:
    is_new = pod["status"].get("nominatedNodeName") not in (None, old["status"].get("nominatedNodeName"))
    if is_new and "nodeName" in old["spec"] and feature_is_on("ClearingNominatedNodeNameAfterBinding"):
        yield forbidden("nominatedNodeName", "may not be set on pods that are already bound to a node")


def _container_states(pod: Object, old: Object, group: str) -> Problems:
    spec = pod["spec"]
    policy = "Never" if group == "ephemeralContainerStatuses" else spec["restartPolicy"]
    ended = {
        state["name"]
        for state in old["status"].get(group, ())
        if (end := state["state"].get("terminated")) and not _may_restart(spec, state["name"], policy, end["exitCode"])
    }
    for index, state in enumerate(pod["status"].get(group, ())):
        if state["name"] in ended and "terminated" not in state["state"]:
            yield forbidden(f"{group}[{index}].state", "a container that will not restart must stay terminated")
        for position, resource in enumerate(state.get("allocatedResourcesStatus", ())):
            path = f"{group}[{index}].allocatedResourcesStatus[{position}]"
            yield from under(path, _resource_health(resource))
            if not _is_resource_of(spec, state["name"], resource["name"]):
                yield invalid(f"{path}.name", resource["name"], "must match one of the container's resources or claims")
        if user := at(state, "user", "linux"):
            problems = [forbidden("", "cannot be set for a Windows pod")] if is_windows(spec) else _linux_user(user)
            yield from under(f"{group}[{index}].user.linux", problems)


def _keep_observed_generations(status: Object, old: Object) -> None:
    """A client that does not know the field must not clear it."""
    if "observedGeneration" in old:
        status.setdefault("observedGeneration", old["observedGeneration"])
    earlier: dict[str, deque[Object]] = {}
    for before in old.get("conditions", ()):
        earlier.setdefault(before["type"], deque()).append(before)
    for current in status.get("conditions", ()):
        if (alike := earlier.get(current["type"])) and (generation := alike.popleft().get("observedGeneration")):
            current.setdefault("observedGeneration", generation)


class PodStatus(Status):
    keeps_metadata = ("ownerReferences", "deletionTimestamp")
    drops_disabled_fields_since = 33

    def prepare(self, obj: Object, old: Object, attributes: Attributes) -> None:
        super().prepare(obj, old, attributes)
        status = obj["status"]
        if "qosClass" in old["status"]:
            status.setdefault("qosClass", old["status"]["qosClass"])
        _keep_observed_generations(status, old["status"])

    def validate(self, obj: Object, old: Object) -> Problems:
        problems = [*_status(obj["status"]), *_claims_are_declared(obj), *_nomination(obj, old)]
        if "extendedResourceClaimStatus" in obj["status"]:
            problems += under("extendedResourceClaimStatus", _extended_resource_claim(obj))
        for group in STATUS_LISTS:
            if group in obj["status"]:
                problems += _container_states(obj, old, group)
        notes = under("metadata.annotations", check_annotations(obj["metadata"].get("annotations", {}), obj["spec"]))
        if minor_version() < 33:
            # Upstream reported them under this path.
            notes += under("metadata.conditions", _condition_types(obj["status"].get("conditions", ())))
        return [*under("status", problems), *notes, *_keeps_class(obj, old), *check_annotations_kept(obj, old)]

    def warnings(self, obj: Object, old: Object) -> Iterable[str]:
        for group in ("podIPs", "hostIPs"):
            for index, address in enumerate(obj["status"].get(group, ())):
                yield from ip_warnings(f"status.{group}[{index}].ip", address["ip"])
