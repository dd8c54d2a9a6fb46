"""Checks of a container's own restartPolicy and its rules. Compare upstream's validateContainerRestartPolicy."""

from apiserver.meta import Object
from apiserver.meta.checks import each, even_if_absent, fields, if_has, one_of, required
from apiserver.meta.features import by_gate, feature_is_on, minor_version
from apiserver.meta.problems import Problems, forbidden, missing, too_long, too_many, under

_MOST_RULES = 20
_MOST_EXIT_CODES = 255


def _at_most(limit: int, items: list[object]) -> Problems:
    if len(items) <= limit:
        return ()
    return [too_many("", len(items), limit) if minor_version() >= 36 else too_long("", limit)]


_action = by_gate(
    "RestartAllContainersOnContainerExits", on=one_of("Restart", "RestartAllContainers"), off=one_of("Restart")
)
_exit_codes = fields(
    operator=even_if_absent("", one_of("In", "NotIn")), values=lambda codes: _at_most(_MOST_EXIT_CODES, codes)
)
_rules = each(fields(action=even_if_absent("", _action), exitCodes=required(_exit_codes)))
_policy_and_rules = fields(
    restartPolicy=one_of("Always", "Never", "OnFailure"),
    restartPolicyRules=lambda rules: [*_at_most(_MOST_RULES, rules), *_rules(rules)],
)
_only_always = one_of("Always")


def _own_policy(container: Object) -> Problems:
    if "restartPolicy" not in container:
        has_rules = "restartPolicyRules" in container
        return [missing("restartPolicy", "is needed by restartPolicyRules")] if has_rules else ()
    return _policy_and_rules(container)


@if_has("restartPolicy", "restartPolicyRules")
def of_regular_container(container: Object) -> Problems:
    if "restartPolicy" in container and minor_version() < 34:
        return [forbidden("restartPolicy", "may be set only for init containers")]
    return _own_policy(container)


@if_has("restartPolicy", "restartPolicyRules")
def of_one_shot_container(container: Object) -> Problems:
    if "restartPolicy" in container and minor_version() < 34:
        return under("restartPolicy", _only_always(container["restartPolicy"]))
    return _own_policy(container)


def of_sidecar(container: Object) -> Problems:
    if "restartPolicyRules" in container and not feature_is_on("RestartAllContainersOnContainerExits"):
        return [forbidden("restartPolicyRules", "may not be set for a sidecar")]
    return _own_policy(container)
