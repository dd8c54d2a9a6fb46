"""Counts a Job's finished pods, and judges whether the Job has succeeded or failed."""

from apiserver.apis.batch.indexes import format_indexes, parse_indexes
from apiserver.apis.batch.job_status import FAILING, SUCCEEDING
from apiserver.apis.shared.pod.spec import STATUS_LISTS, condition, containers
from apiserver.controllers.workloads.owning import label
from apiserver.meta import Object
from apiserver.meta.times import epoch_seconds

# It keeps a pod until its outcome is in the Job's status.
TRACKING = "batch.kubernetes.io/job-tracking"
INDEX = "batch.kubernetes.io/job-completion-index"


def is_tracked(pod: Object) -> bool:
    return TRACKING in pod["metadata"].get("finalizers", ())


def index_of(pod: Object) -> int:
    return int(text) if (text := label(pod, INDEX)).isdigit() else -1


def completed_indexes(job: Object, status: Object) -> set[int]:
    listed = parse_indexes(status.get("completedIndexes", ""), 2**31)
    return {index for interval in listed for index in interval if index < job["spec"]["completions"]}


def _matches(rule: Object, pod: Object) -> bool:
    if codes := rule.get("onExitCodes"):
        states = containers(pod["status"], STATUS_LISTS[:2])
        named = [state for state in states if codes.get("containerName") in (None, state["name"])]
        ends = [code for state in named if (code := state["state"].get("terminated", {}).get("exitCode"))]
        return any((code in codes["values"]) == (codes["operator"] == "In") for code in ends)
    return any(condition(pod, each["type"]).get("status") == each["status"] for each in rule["onPodConditions"])


def failure_action(job: Object, pod: Object) -> str:
    rules = job["spec"].get("podFailurePolicy", {}).get("rules") or ()
    return str(next((rule["action"] for rule in rules if _matches(rule, pod)), "Count"))


def tally(job: Object, pods: list[Object]) -> Object:
    """The Job's status with each outcome a step further on.

    A pod is first listed as uncounted, then loses its finalizer, and then moves into the count. So a controller
    that stops between two of these writes counts no pod twice, and misses none.
    """
    status, is_indexed = dict(job["status"]), job["spec"]["completionMode"] == "Indexed"
    tracked = {pod["metadata"]["uid"]: pod for pod in pods if is_tracked(pod)}
    succeeded = [uid for uid, pod in tracked.items() if pod["status"].get("phase") == "Succeeded"]
    failed = [uid for uid, pod in tracked.items() if pod["status"].get("phase") == "Failed"]
    uncounted = {
        "succeeded": [] if is_indexed else succeeded,
        "failed": [uid for uid in failed if failure_action(job, tracked[uid]) != "Ignore"],
    }
    for outcome in uncounted:
        listed = status.get("uncountedTerminatedPods", {}).get(outcome, ())
        status[outcome] = status.get(outcome, 0) + sum(uid not in tracked for uid in listed)
    if is_indexed:
        news = {index for uid in succeeded if 0 <= (index := index_of(tracked[uid])) < job["spec"]["completions"]}
        indexes = completed_indexes(job, status) | news
        status |= {"completedIndexes": format_indexes(indexes), "succeeded": len(indexes)}
    return {**status, "uncountedTerminatedPods": uncounted}


def total(status: Object, outcome: str) -> int:
    return int(status[outcome] + len(status["uncountedTerminatedPods"][outcome]))


def deadline(job: Object, status: Object) -> float | None:
    if job["spec"]["suspend"] or "activeDeadlineSeconds" not in job["spec"] or "startTime" not in status:
        return None
    return float(epoch_seconds(status["startTime"]) + job["spec"]["activeDeadlineSeconds"])


def verdict(job: Object, status: Object, pods: list[Object], now: float) -> Object | None:
    """The condition that announces the Job's end, once that is certain."""
    for announced in (condition(job, FAILING), condition(job, SUCCEEDING)):
        if announced.get("status") == "True":
            return announced
    spec, failed = job["spec"], [pod for pod in pods if pod["status"].get("phase") == "Failed"]
    restarts = sum(state["restartCount"] for pod in pods for state in containers(pod["status"], STATUS_LISTS[:2]))
    is_running = any(pod["status"].get("phase") in ("Pending", "Running") for pod in pods)
    if fatal := next((pod for pod in failed if failure_action(job, pod) == "FailJob"), None):
        end = (FAILING, "PodFailurePolicy", f"Pod {fatal['metadata']['name']} matches a FailJob rule")
    elif total(status, "failed") > spec["backoffLimit"] or restarts >= max(spec["backoffLimit"], 1):
        end = (FAILING, "BackoffLimitExceeded", "Job has reached the specified backoff limit")
    elif now >= (deadline(job, status) or float("inf")):
        end = (FAILING, "DeadlineExceeded", "Job was active longer than specified deadline")
    elif total(status, "succeeded") >= spec.get("completions", 1) and not is_running:
        end = (SUCCEEDING, "CompletionsReached", "Reached expected number of succeeded pods")
    else:
        return None
    return {"type": end[0], "status": "True", "reason": end[1], "message": end[2]}
