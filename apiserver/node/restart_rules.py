"""Which exits and changes restart a container. It follows `ContainerShouldRestart` in pkg/api/v1/pod/util.go."""

from apiserver.apis.shared.pod.spec import rule_action
from apiserver.meta import Object
from apiserver.node.states import Container, Role

# The reason with which each container ends and waits when a rule has restarted them all.
RESTARTING_ALL = "RestartingAllContainers"
REMOVED_MESSAGE = "The container was removed, since a rule restarts all containers of its pod"


def restarts_after(container: Container, exit_code: int, pod_policy: str) -> bool:
    if container.is_outdated or container.role is Role.SIDECAR:
        return True
    if container.role is Role.EPHEMERAL:
        return False
    policy = "Always" if rule_action(container.spec, exit_code) else container.spec.get("restartPolicy", pod_policy)
    if policy == "Never":
        return False
    return exit_code != 0 or container.is_unhealthy or (policy == "Always" and container.role is Role.REGULAR)


def needs_restart(old: Object, new: Object, old_of_pod: Object, new_of_pod: Object) -> bool:
    if old["image"] != new["image"]:
        return True
    for policy in new.get("resizePolicy", ()):
        resource = policy["resourceName"]
        has_changed = _amounts(old, old_of_pod, resource) != _amounts(new, new_of_pod, resource)
        if policy["restartPolicy"] == "RestartContainer" and has_changed:
            return True
    return False


def _amounts(container: Object, of_pod: Object, resource: str) -> tuple[str | None, str | None]:
    """Its request and its limit. Without a limit of its own, it has the pod's."""
    resources = container.get("resources", {})
    limits = {**of_pod.get("limits", {}), **resources.get("limits", {})}
    return resources.get("requests", {}).get(resource), limits.get(resource)
