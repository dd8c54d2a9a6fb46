"""A container's own restartPolicy and its rules. They follow `ContainerShouldRestart` in pkg/api/v1/pod/util.go."""

from apiserver.meta import Object

RESTART_ALL = "RestartAllContainers"
# The reason with which each container ends and waits when a rule has restarted them all.
RESTARTING_ALL = "RestartingAllContainers"
REMOVED_MESSAGE = "The container was removed, since a rule restarts all containers of its pod"


def rule_action(container: Object, exit_code: int) -> str:
    """That of the first rule that matches, or nothing."""
    for rule in container.get("restartPolicyRules", ()):
        codes = rule["exitCodes"]
        if (exit_code in codes.get("values", ())) == (codes["operator"] == "In"):
            action: str = rule["action"]
            return action
    return ""


def can_restart_all(container: Object) -> bool:
    return any(rule["action"] == RESTART_ALL for rule in container.get("restartPolicyRules", ()))
