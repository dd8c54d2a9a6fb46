"""Checks of the three sorts of container, and of what relates them to their pod."""

from apiserver.apis.shared.pod import environment, resources, restarts
from apiserver.apis.shared.pod.security import container_context
from apiserver.apis.shared.pod.spec import HOOKS, PROBES, is_sidecar, lasting_containers, located_containers
from apiserver.meta import Object, names
from apiserver.meta.addresses import port_name, port_number, port_number_or_name, protocol
from apiserver.meta.checks import (
    Check,
    all_of,
    at,
    each,
    fields,
    holds,
    if_has,
    if_mentions,
    matches,
    never,
    non_negative,
    one_of,
    positive,
    required,
    unless_empty,
)
from apiserver.meta.features import feature_is_on, minor_version
from apiserver.meta.problems import Problems, duplicate, forbidden, invalid, missing, not_found, under

_header_name = matches(r"[-A-Za-z0-9]+", "a header's name must consist of letters, digits or '-'")
# Of several actions in one handler, the first in this order counts, and the others are refused.
_ACTIONS = {
    "exec": fields(command=required()),
    "httpGet": fields(
        port=port_number_or_name,
        scheme=one_of("HTTP", "HTTPS"),
        httpHeaders=each(lambda header: _header_name(header["name"]), indexed=False),
    ),
    "tcpSocket": fields(port=port_number_or_name),
    "grpc": fields(port=port_number),
    "sleep": fields(),
}


def _handler(handler: Object) -> Problems:
    has_action = False
    for name, check in _ACTIONS.items():
        if name in handler:
            if has_action:
                yield forbidden(name, "may not specify more than 1 handler type")
            elif problems := check(handler[name]):
                yield from under(name, problems)
            has_action = True
    if not has_action:
        yield missing("", "must specify a handler type")


def _probe(*, successes: Check, grace: Check) -> Check:
    counts = ("initialDelaySeconds", "timeoutSeconds", "periodSeconds", "failureThreshold")
    signs = dict.fromkeys(counts, non_negative)
    return fields(_handler, successThreshold=successes, terminationGracePeriodSeconds=grace, **signs)


_killing_probe = _probe(successes=all_of(non_negative, holds(lambda count: count == 1, "must be 1")), grace=positive)
_no_grace = all_of(positive, holds(lambda _: False, "must not be set for a readiness probe"))
_SUPERVISION = {
    "lifecycle": fields(postStart=_handler, preStop=_handler),
    "livenessProbe": _killing_probe,
    "startupProbe": _killing_probe,
    "readinessProbe": _probe(successes=non_negative, grace=_no_grace),
}
_container_port = all_of(unless_empty(port_number), lambda number: () if number else [missing("")])
_port_numbers = each(
    fields(
        containerPort=_container_port,
        hostPort=port_number,
        protocol=protocol,
    )
)


def _port_names(ports: list[Object]) -> Problems:
    seen = set()
    for index, port in enumerate(ports):
        if name := port.get("name"):
            if problems := port_name(name) or ([duplicate("", name)] if name in seen else ()):
                yield from under(f"[{index}].name", problems)
            seen.add(name)


_resizable = required(one_of("cpu", "memory"))
_resize_action = required(one_of("NotRequired", "RestartContainer"))


def _resize_policies(policies: list[Object]) -> Problems:
    seen = set()
    for index, policy in enumerate(policies):
        if policy["resourceName"] in seen:
            yield duplicate(f"[{index}]", policy["resourceName"])
        seen.add(policy["resourceName"])
        yield from (*_resizable(policy["resourceName"]), *_resize_action(policy["restartPolicy"]))


_COMMON = {
    "name": required(names.dns_label),
    "image": required(),
    "terminationMessagePolicy": one_of("FallbackToLogsOnError", "File"),
    "imagePullPolicy": one_of("Always", "IfNotPresent", "Never"),
    "ports": all_of(_port_numbers, _port_names),
    "env": environment.variables,
    "envFrom": environment.imported_variables,
    "resources": resources.container_resources,
    "resizePolicy": _resize_policies,
    "securityContext": container_context,
}
_sidecar = fields(restarts.of_sidecar, **_COMMON, **_SUPERVISION)


@if_has("resizePolicy")
def _never_restarts_for_resize(container: Object) -> Problems:
    for index, policy in enumerate(container["resizePolicy"]):
        if policy["restartPolicy"] == "RestartContainer" and minor_version() >= 36:
            why = "must not be RestartContainer for an init container that is no sidecar"
            yield invalid(f"resizePolicy[{index}].restartPolicy", policy["restartPolicy"], why)


_one_shot = fields(
    restarts.of_one_shot_container,
    _never_restarts_for_resize,
    **_COMMON,
    **dict.fromkeys(_SUPERVISION, never("may be set for an init container only if its restartPolicy is Always")),
)
_not_ephemeral = never("cannot be set for an ephemeral container")
unpadded_image = holds(lambda image: image == image.strip(), "must not have leading or trailing whitespace")

regular = fields(restarts.of_regular_container, **_COMMON, **_SUPERVISION)
ephemeral = all_of(
    fields(**_COMMON),
    fields(
        image=unpadded_image,
        resources=lambda stated: _not_ephemeral(stated) if stated else (),
        volumeMounts=each(fields(subPath=_not_ephemeral, subPathExpr=_not_ephemeral)),
        **dict.fromkeys(("ports", "resizePolicy", "lifecycle", *PROBES), _not_ephemeral),
        **dict.fromkeys(("restartPolicy", "restartPolicyRules"), _not_ephemeral),
    ),
)


def init(container: Object) -> Problems:
    problems = (_sidecar if is_sidecar(container) else _one_shot)(container)
    if "resizePolicy" in container and minor_version() < 33:
        return [*problems, invalid("resizePolicy", container["resizePolicy"], "must not be set for init containers")]
    return problems


def _distinct_names(spec: Object) -> Problems:
    seen: set[str] = set()
    for group in ("containers", "initContainers", "ephemeralContainers"):
        if group in spec:
            for index, container in enumerate(spec[group] or ()):
                name = container["name"]
                if name in seen:
                    yield duplicate(f"{group}[{index}].name", name)
                if name or group != "initContainers":
                    seen.add(name)


@if_has("ephemeralContainers")
def _targets_exist(spec: Object) -> Problems:
    targets = {container["name"] for container in lasting_containers(spec)}
    for index, container in enumerate(spec["ephemeralContainers"]):
        if (target := container.get("targetContainerName")) and target not in targets:
            yield not_found(f"ephemeralContainers[{index}].targetContainerName", target)


@if_mentions("hostPort")
def _distinct_host_ports(spec: Object) -> Problems:
    taken: set[tuple[str, str, int]] = set()
    for path, container in located_containers(spec, ("containers",)):
        yield from under(path, _host_port_conflicts(container, taken))
    for container in spec.get("initContainers", ()):
        # These run one at a time, so each is checked alone, and upstream reports it as the first.
        yield from under("initContainers[0]", _host_port_conflicts(container, set()))


def _host_port_conflicts(container: Object, taken: set[tuple[str, str, int]]) -> Problems:
    for index, port in enumerate(container.get("ports", ())):
        if "hostPort" in port:
            address = (port["protocol"], port.get("hostIP", ""), port["hostPort"])
            if address in taken:
                yield duplicate(f"ports[{index}].hostPort", "/".join(map(str, address)))
            taken.add(address)


@if_mentions("lifecycle")
def _sleeps_fit(spec: Object) -> Problems:
    least = 0 if feature_is_on("PodLifecycleSleepActionAllowZero") else 1
    grace = spec["terminationGracePeriodSeconds"]
    for path, container in located_containers(spec):
        has_hooks = path.startswith("containers") or is_sidecar(container)
        for hook in HOOKS if has_hooks else ():
            handler = at(container, "lifecycle", hook) or {}
            if handler.keys() == {"sleep"} and not least <= handler["sleep"]["seconds"] <= grace:
                why = f"must be between {least} and terminationGracePeriodSeconds ({grace})"
                yield invalid(f"{path}.lifecycle.{hook}.sleep", handler["sleep"]["seconds"], why)


@if_mentions("claims")
def _claims_are_declared(spec: Object) -> Problems:
    declared = resources.claim_names(spec)
    for path, container in located_containers(spec):
        if claims := container["resources"].get("claims"):
            yield from under(f"{path}.resources.claims", resources.used_claims(claims, declared))


@if_mentions("procMount")
def _unmasked_only_with_own_users(spec: Object) -> Problems:
    for path, container in located_containers(spec):
        if at(container, "securityContext", "procMount") == "Unmasked" and spec.get("hostUsers", True):
            yield invalid(f"{path}.securityContext.procMount", "Unmasked", "needs hostUsers to be false")


@if_mentions("resizePolicy")
def _resizes_fit_restart_policy(spec: Object) -> Problems:
    for path, container in located_containers(spec):
        for policy in container.get("resizePolicy", ()):
            if spec["restartPolicy"] == "Never" and policy["restartPolicy"] != "NotRequired":
                why = "must be NotRequired in a pod that never restarts"
                yield invalid(f"{path}.resizePolicy", policy["restartPolicy"], why)


# The checks of a pod spec that relate its containers to each other, or to the pod.
WITHIN_POD = (
    _distinct_names,
    _targets_exist,
    _distinct_host_ports,
    _sleeps_fit,
    _claims_are_declared,
    _unmasked_only_with_own_users,
    _resizes_fit_restart_policy,
)
