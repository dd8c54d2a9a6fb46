"""A Job's pod: how it is made, and what its end means."""

from enum import Enum, auto
from typing import NamedTuple

from apiserver.apis.shared.pod.spec import STATUS_LISTS, containers, is_finished, lasting_containers
from apiserver.client.objects import annotation, is_deleting, key_of
from apiserver.controllers.shared.numbers import whole_number
from apiserver.controllers.shared.pods import pod_from
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.times import epoch_seconds

# It keeps a pod until its outcome is in the Job's status.
TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"
_INDEX = "batch.kubernetes.io/job-completion-index"
_INDEX_VARIABLE = "JOB_COMPLETION_INDEX"
# With backoffLimitPerIndex, each pod of an index hands these on to the next.
_FAILURES = "batch.kubernetes.io/job-index-failure-count"
_IGNORED_FAILURES = "batch.kubernetes.io/job-index-ignored-failure-count"
_LONGEST_GENERATED_PREFIX = 58


class Pods(Enum):
    """Groups of pods. One that holds an index is also in the group of that number, and a tracked one of its uid."""

    ACTIVE = auto()
    READY = auto()
    TERMINATING = auto()
    RESTARTED = auto()
    TRACKED = auto()
    # Tracked, and succeeded or failed.
    ENDED = auto()
    # Active, in an Indexed Job, and without a valid index.
    STRAY = auto()


class PolicyMatch(NamedTuple):
    action: str
    message: str = ""


def is_indexed(job: Object) -> bool:
    return bool(job["spec"]["completionMode"] == "Indexed")


def is_tracked(pod: Object) -> bool:
    return TRACKING_FINALIZER in pod["metadata"].get("finalizers", ())


def index_of(job: Object, pod: Object) -> int | None:
    index = whole_number(annotation(pod, _INDEX))
    return index if is_indexed(job) and index is not None and index < job["spec"]["completions"] else None


def awaits_termination(job: Object) -> bool:
    """Whether a pod that is being deleted keeps its place until it has stopped."""
    return bool(job["spec"].get("podReplacementPolicy") == "Failed")


def has_succeeded(pod: Object) -> bool:
    return bool(pod["status"].get("phase") == "Succeeded")


def has_failed(job: Object, pod: Object) -> bool:
    if is_finished(pod):
        return not has_succeeded(pod)
    return is_deleting(pod) and not awaits_termination(job)


def end_time(pod: Object) -> float:
    states = containers(pod["status"], STATUS_LISTS[:2])
    ends = [state["state"].get("terminated", {}).get("finishedAt") for state in states]
    if ends and all(ends):
        return epoch_seconds(max(ends))
    ready = condition(pod, "Ready")
    if ready.get("status") == "False" and ready.get("lastTransitionTime"):
        return epoch_seconds(ready["lastTransitionTime"])
    metadata = pod["metadata"]
    if is_deleting(pod):
        return float(epoch_seconds(metadata["deletionTimestamp"]) - metadata.get("deletionGracePeriodSeconds", 0))
    return epoch_seconds(metadata["creationTimestamp"])


def match_failure_policy(job: Object, pod: Object) -> PolicyMatch:
    for number, rule in enumerate(job["spec"].get("podFailurePolicy", {}).get("rules") or ()):
        if finding := _finding(rule, pod):
            return PolicyMatch(rule["action"], f"{finding} matching {rule['action']} rule at index {number}")
    return PolicyMatch("Count")


def _finding(rule: Object, pod: Object) -> str:
    """What about the pod matches the rule, if anything."""
    name = "/".join(key_of(pod))
    if codes := rule.get("onExitCodes"):
        for state in containers(pod["status"], ("containerStatuses", "initContainerStatuses")):
            code = state["state"].get("terminated", {}).get("exitCode")
            is_meant = codes.get("containerName") in (None, state["name"])
            if code and is_meant and (code in codes["values"]) == (codes["operator"] == "In"):
                return f"Container {state['name']} for pod {name} failed with exit code {code}"
    for pattern in rule.get("onPodConditions") or ():
        if condition(pod, pattern["type"]).get("status") == pattern["status"]:
            return f"Pod {name} has condition {pattern['type']}"
    return ""


class IndexFailures(NamedTuple):
    counted: int = 0
    ignored: int = 0

    @property
    def total(self) -> int:
        return self.counted + self.ignored


def index_failures(job: Object, failed_pod: Object) -> IndexFailures:
    """Of the pod's index, with its own."""
    counted = whole_number(annotation(failed_pod, _FAILURES)) or 0
    ignored = whole_number(annotation(failed_pod, _IGNORED_FAILURES)) or 0
    if match_failure_policy(job, failed_pod).action == "Ignore":
        return IndexFailures(counted, ignored + 1)
    return IndexFailures(counted + 1, ignored)


def new_pod(job: Object) -> Object:
    pod = pod_from(job["spec"]["template"], job)
    if not is_tracked(pod):
        pod["metadata"].setdefault("finalizers", []).append(TRACKING_FINALIZER)
    return pod


def new_indexed_pod(job: Object, index: int, failures: IndexFailures) -> Object:
    pod = new_pod(job)
    name = job["metadata"]["name"]
    metadata = pod["metadata"]
    metadata["labels"][_INDEX] = str(index)
    metadata.setdefault("annotations", {})[_INDEX] = str(index)
    if "backoffLimitPerIndex" in job["spec"]:
        metadata["annotations"][_FAILURES] = str(failures.counted)
    if failures.ignored:
        metadata["annotations"][_IGNORED_FAILURES] = str(failures.ignored)
    suffix = f"-{index}-"
    metadata["generateName"] = name[: _LONGEST_GENERATED_PREFIX - len(suffix)] + suffix
    pod["spec"]["hostname"] = f"{name}-{index}"
    source = {"fieldRef": {"fieldPath": f"metadata.labels['{_INDEX}']"}}
    for container in lasting_containers(pod["spec"]):
        variables = container.setdefault("env", [])
        if all(variable["name"] != _INDEX_VARIABLE for variable in variables):
            variables.append({"name": _INDEX_VARIABLE, "valueFrom": source})
    return pod
