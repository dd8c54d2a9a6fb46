"""Ways to read a pod spec."""

from collections.abc import Iterator

from apiserver.meta import Object
from apiserver.meta.conditions import is_true

CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")
STATUS_LISTS = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
HOOKS = ("postStart", "preStop")
RESTART_ALL = "RestartAllContainers"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

APP_ARMOR_PREFIX = "container.apparmor.security.beta.kubernetes.io/"
SECCOMP_PREFIX = "container.seccomp.security.alpha.kubernetes.io/"
POD_SECCOMP_ANNOTATION = "seccomp.security.alpha.kubernetes.io/pod"


def containers(spec: Object, lists: tuple[str, ...] = CONTAINER_LISTS) -> list[Object]:
    found: list[Object] = []
    for name in lists:
        if name in spec:
            found += spec[name] or ()
    return found


def lasting_containers(spec: Object) -> list[Object]:
    """The init containers and the regular ones, without the ephemeral ones."""
    return containers(spec, CONTAINER_LISTS[:2])


def located_containers(spec: Object, lists: tuple[str, ...] = CONTAINER_LISTS) -> list[tuple[str, Object]]:
    """Each container, with its path in the spec."""
    found = []
    for name in lists:
        if name in spec:
            for index, container in enumerate(spec[name] or ()):
                found.append((f"{name}[{index}]", container))
    return found


def handlers(container: Object) -> list[Object]:
    """A container's probes and lifecycle hooks."""
    found = [container[name] for name in PROBES if name in container]
    if lifecycle := container.get("lifecycle"):
        found += [lifecycle[name] for name in HOOKS if name in lifecycle]
    return found


def rule_action(container: Object, exit_code: int) -> str:
    """The action of the container's first restart rule that matches, or nothing."""
    for rule in container.get("restartPolicyRules", ()):
        codes = rule["exitCodes"]
        if (exit_code in codes.get("values", ())) == (codes["operator"] == "In"):
            action: str = rule["action"]
            return action
    return ""


def can_restart_all(container: Object) -> bool:
    return any(rule["action"] == RESTART_ALL for rule in container.get("restartPolicyRules", ()))


def is_sidecar(init_container: Object) -> bool:
    return init_container.get("restartPolicy") == "Always"


def is_windows(spec: Object) -> bool:
    return "os" in spec and spec["os"]["name"] == "windows"


def is_finished(pod: Object) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def is_ready(pod_or_node: Object) -> bool:
    return is_true(pod_or_node, "Ready")


def projections(volume: Object) -> list[Object]:
    return volume["projected"].get("sources") or [] if "projected" in volume else []


def pod_affinity_terms(spec: Object) -> Iterator[tuple[str, Object]]:
    """The terms of affinity and anti-affinity, required and preferred, each with its path in the spec."""
    for side in ("podAffinity", "podAntiAffinity"):
        rules = spec.get("affinity", {}).get(side, {})
        for index, term in enumerate(rules.get(REQUIRED, ())):
            yield f"affinity.{side}.{REQUIRED}[{index}]", term
        for index, weighted in enumerate(rules.get(PREFERRED, ())):
            yield f"affinity.{side}.{PREFERRED}[{index}].podAffinityTerm", weighted["podAffinityTerm"]
