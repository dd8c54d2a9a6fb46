"""The spec of a Job, which a CronJob also holds as a template."""

import re
from collections.abc import Iterator

from apiserver.apis.batch.indexes import parse_indexes
from apiserver.apis.shared.pod.template import pod_template
from apiserver.meta import Object, names
from apiserver.meta.checks import (
    all_of,
    at,
    each,
    even_if_absent,
    fields,
    holds,
    max_bytes,
    max_items,
    non_negative,
    one_of,
    required,
    unique,
)
from apiserver.meta.problems import Problems, invalid, missing, under, unsupported

# These bound the length of the lists of indexes in a status.
_MANY_COMPLETIONS = 100_000
_LIMIT = 100_000
_LIMIT_WITH_MANY = 10_000
_is_path = re.compile(r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+").fullmatch


def default_job_spec(spec: Object) -> None:
    """The part that a CronJob's template gets too."""
    for rule in at(spec, "podFailurePolicy", "rules") or ():
        for pattern in rule.get("onPodConditions", ()):
            pattern["status"] = pattern["status"] or "True"


def job_spec_warnings(spec: Object, path: str) -> Iterator[str]:
    is_large = spec.get("completions", 0) > _MANY_COMPLETIONS and spec.get("parallelism", 0) > _LIMIT_WITH_MANY
    if is_large and spec.get("completionMode") == "Indexed":
        yield f"{path}: with so many completions and such parallelism, the status may outgrow what can be stored"


def _manager_name(text: str) -> Problems:
    domain, _, path = text.partition("/")
    if not text:
        return [missing("")]
    if not domain or not path:
        return [invalid("", text, 'must be a domain-prefixed path (such as "acme.io/foo")')]
    return [*names.dns_subdomain(domain), *holds(_is_path, "is not a valid path")(path)]


def _per_index_fields(spec: Object) -> Problems:
    if "maxFailedIndexes" in spec and "backoffLimitPerIndex" not in spec:
        yield missing("backoffLimitPerIndex", "when maxFailedIndexes is specified")
    mode = spec.get("completionMode", "NonIndexed")
    if mode == "Indexed":
        yield from _indexed_limits(spec)
        yield from under("successPolicy.rules", _success_rules(spec))
        return
    limits = ("backoffLimitPerIndex", "maxFailedIndexes") if mode == "NonIndexed" else ()
    for name in (*limits, "successPolicy"):
        if name in spec:
            yield invalid(name, spec[name], "requires indexed completion mode")


def _indexed_limits(spec: Object) -> Problems:
    limits = [("parallelism", _LIMIT), ("maxFailedIndexes", _LIMIT)]
    if "completions" not in spec:
        yield missing("completions", "when completion mode is Indexed")
    else:
        limits.append(("maxFailedIndexes", spec["completions"]))
        if spec["completions"] > _MANY_COMPLETIONS and "backoffLimitPerIndex" in spec:
            limits += [("parallelism", _LIMIT_WITH_MANY), ("maxFailedIndexes", _LIMIT_WITH_MANY)]
            if "maxFailedIndexes" not in spec:
                yield missing("maxFailedIndexes", f"must be specified when completions is above {_MANY_COMPLETIONS}")
    for name, limit in limits:
        if name in spec and spec[name] > limit:
            yield invalid(name, spec[name], f"must be less than or equal to {limit}")


def _success_rules(spec: Object) -> Problems:
    completions = spec.get("completions", 0)

    def can_be_met(rule: Object) -> Problems:
        limits = [completions]
        if not rule:
            yield missing("", "at least one of succeededCount or succeededIndexes must be specified")
        if "succeededIndexes" in rule:
            try:
                limits.append(sum(map(len, parse_indexes(rule["succeededIndexes"], completions))))
            except ValueError as error:
                limits.append(0)
                yield invalid("succeededIndexes", rule["succeededIndexes"], str(error))
        if "succeededCount" in rule:
            for limit in limits:
                if rule["succeededCount"] > limit:
                    yield invalid("succeededCount", rule["succeededCount"], f"must be less than or equal to {limit}")

    if "successPolicy" not in spec:
        return ()
    rule = fields(can_be_met, succeededIndexes=max_bytes(64 * 1024), succeededCount=non_negative)
    return required(max_items(20), each(rule))(spec["successPolicy"]["rules"] or [])


_no_zero = each(holds(bool, "must not be 0 for the In operator"))


def _zero_is_no_failure(codes: Object) -> Problems:
    if codes["operator"] == "In":
        yield from under("values", _no_zero(codes["values"] or ()))


def _has_one_requirement(rule: Object) -> Problems:
    if ("onExitCodes" in rule) == ("onPodConditions" in rule):
        yield invalid("", rule, "must have exactly one of onExitCodes and onPodConditions")


_FAILURE_RULE = fields(
    _has_one_requirement,
    action=required(one_of("Count", "FailIndex", "FailJob", "Ignore")),
    onExitCodes=fields(
        _zero_is_no_failure,
        operator=required(one_of("In", "NotIn")),
        values=even_if_absent(
            [],
            holds(bool, "at least one value is required"),
            max_items(255),
            unique(),
            holds(lambda codes: codes == sorted(codes), "must be ordered"),
        ),
    ),
    onPodConditions=all_of(
        max_items(20), each(fields(type=names.qualified_name, status=required(one_of("True", "False", "Unknown"))))
    ),
)


def _failure_rules_fit(spec: Object) -> Problems:
    pod = spec["template"]["spec"]
    containers = {container["name"] for container in (*(pod["containers"] or ()), *pod.get("initContainers", ()))}
    for index, rule in enumerate(at(spec, "podFailurePolicy", "rules") or ()):
        path = f"podFailurePolicy.rules[{index}]"
        if rule["action"] == "FailIndex" and "backoffLimitPerIndex" not in spec:
            yield invalid(f"{path}.action", "FailIndex", "requires the backoffLimitPerIndex to be set")
        name = at(rule, "onExitCodes", "containerName")
        if name is not None and name not in containers:
            yield invalid(f"{path}.onExitCodes.containerName", name, "must name a container of the template")


def _pods_can_end(spec: Object) -> Problems:
    path = "template.spec.restartPolicy"
    policy = spec["template"]["spec"]["restartPolicy"]
    if policy == "Always":
        yield missing(path, 'valid values: "OnFailure", "Never"')
    elif policy not in ("OnFailure", "Never"):
        yield unsupported(path, policy, ["OnFailure", "Never"])
    elif policy != "Never" and "podFailurePolicy" in spec:
        yield invalid(path, policy, 'only "Never" is supported when podFailurePolicy is specified')
    replacements = ["Failed"] if "podFailurePolicy" in spec else ["Failed", "TerminatingOrFailed"]
    if spec.get("podReplacementPolicy", "Failed") not in replacements:
        yield unsupported("podReplacementPolicy", spec["podReplacementPolicy"], replacements)


job_spec = fields(
    _per_index_fields,
    _failure_rules_fit,
    _pods_can_end,
    parallelism=non_negative,
    completions=non_negative,
    activeDeadlineSeconds=non_negative,
    backoffLimit=non_negative,
    backoffLimitPerIndex=non_negative,
    maxFailedIndexes=non_negative,
    ttlSecondsAfterFinished=non_negative,
    managedBy=all_of(_manager_name, max_bytes(63)),
    completionMode=one_of("NonIndexed", "Indexed"),
    podFailurePolicy=fields(rules=all_of(max_items(20), each(_FAILURE_RULE))),
    template=pod_template,
)
