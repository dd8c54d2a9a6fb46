"""Whether a Job has succeeded or failed. Where both are true at once, it has failed."""

from typing import NamedTuple

from apiserver.controllers.job.indexes import IndexSet
from apiserver.controllers.job.pods import Pods, match_failure_policy
from apiserver.controllers.job.tally import Tally
from apiserver.controllers.shared.groups import Groups
from apiserver.controllers.shared.jobs import FAILURE_TARGET, SUCCESS_CRITERIA_MET, true_condition
from apiserver.controllers.shared.pods import restart_counts
from apiserver.meta import Object


class Verdict(NamedTuple):
    is_success: bool
    reason: str
    message: str


def verdict_on(job: Object, pods: Groups[Object], tally: Tally, *, is_overdue: bool) -> Verdict | None:
    """None while the Job goes on. A verdict that is in the status stands."""
    if announced := true_condition(job, SUCCESS_CRITERIA_MET, FAILURE_TARGET):
        is_success = announced["type"] == SUCCESS_CRITERIA_MET
        return Verdict(is_success, announced.get("reason", ""), announced.get("message", ""))
    return _failure(job, pods, tally, is_overdue) or _success(job["spec"], pods, tally)


def _failure(job: Object, pods: Groups[Object], tally: Tally, is_overdue: bool) -> Verdict | None:
    spec = job["spec"]
    for pod in tally.failed_pods:
        match = match_failure_policy(job, pod)
        if match.action == "FailJob":
            return Verdict(False, "PodFailurePolicy", match.message)
    if tally.failed > spec["backoffLimit"] or _has_restarted_too_often(spec, pods):
        return Verdict(False, "BackoffLimitExceeded", "Job has reached the specified backoff limit")
    if is_overdue:
        return Verdict(False, "DeadlineExceeded", "Job was active longer than specified deadline")
    failed_indexes = len(tally.failed_indexes)
    if failed_indexes > spec.get("maxFailedIndexes", failed_indexes):
        why = "Job has exceeded the specified maximal number of failed indexes"
        return Verdict(False, "MaxFailedIndexesExceeded", why)
    if failed_indexes and failed_indexes + tally.succeeded >= spec["completions"]:
        return Verdict(False, "FailedIndexes", "Job has failed indexes")
    return None


def _has_restarted_too_often(spec: Object, pods: Groups[Object]) -> bool:
    if spec["template"]["spec"]["restartPolicy"] != "OnFailure":
        return False
    restarts = sum(sum(restart_counts(pod)) for pod in pods[Pods.RESTARTED].values())
    return bool(restarts >= max(spec["backoffLimit"], 1))


def _success(spec: Object, pods: Groups[Object], tally: Tally) -> Verdict | None:
    for number, rule in enumerate(spec.get("successPolicy", {}).get("rules") or ()):
        if _is_met(rule, tally.completed_indexes, spec["completions"]):
            return Verdict(True, "SuccessPolicy", f"Matched rules at index {number}")
    if tally.succeeded >= spec.get("completions", 1) and not pods.count(Pods.ACTIVE):
        return Verdict(True, "CompletionsReached", "Reached expected number of succeeded pods")
    return None


def _is_met(rule: Object, completed: IndexSet, completions: int) -> bool:
    if not completed:
        return False
    if "succeededIndexes" not in rule:
        return bool(len(completed) >= rule["succeededCount"])
    named = IndexSet.parse(rule["succeededIndexes"], completions)
    return bool(named and completed.count_shared(named) >= min(rule.get("succeededCount", len(named)), len(named)))
