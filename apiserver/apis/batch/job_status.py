"""The status of a Job. Any controller may manage a Job, so the server guards how its status moves."""

from collections.abc import Callable
from itertools import pairwise

from apiserver.apis.batch.indexes import parse_indexes
from apiserver.meta import Object
from apiserver.meta.checks import fields, non_negative
from apiserver.meta.conditions import condition
from apiserver.meta.features import feature_is_on
from apiserver.meta.problems import Problem, Problems, duplicate, invalid, missing, under
from apiserver.registry.subresources import Status

COMPLETE = "Complete"
FAILED = "Failed"
FAILING = "FailureTarget"
SUCCEEDING = "SuccessCriteriaMet"
_ANNOUNCED_BY = {COMPLETE: SUCCEEDING, FAILED: FAILING}
_COUNTS = fields(**dict.fromkeys(("active", "succeeded", "failed", "ready", "terminating"), non_negative))


def true_conditions(job: Object) -> set[str]:
    return {each["type"] for each in job["status"].get("conditions", ()) if each["status"] == "True"}


def is_finished(job: Object) -> bool:
    return bool(true_conditions(job) & {COMPLETE, FAILED})


def _uncounted(status: Object) -> Problems:
    seen = set()
    for outcome in ("succeeded", "failed"):
        for index, uid in enumerate(status.get("uncountedTerminatedPods", {}).get(outcome, ())):
            path = f"uncountedTerminatedPods.{outcome}[{index}]"
            if not uid or uid in seen:
                yield duplicate(path, uid) if uid else invalid(path, uid, "must not be empty")
            seen.add(uid)


def _contradictions(success: str, holding: set[str]) -> list[str]:
    failures = (name for name in (FAILED, FAILING) if name in holding and success in holding)
    return [f"cannot set {success}=True and {name}=True" for name in failures]


def _conditions(job: Object, old: Object) -> Problems:
    now = true_conditions(job)
    before = true_conditions(old)
    whys = _contradictions(COMPLETE, now)
    whys += [
        f"cannot set {end}=True without {first}=True"
        for end, first in _ANNOUNCED_BY.items()
        if end in now and first not in now
    ]
    whys += [
        f"cannot disable the {name}=True condition" for name in (FAILED, COMPLETE, FAILING) if name in before - now
    ]
    return [invalid("conditions", sorted(now), why) for why in whys]


def _success_criteria(job: Object, old: Object) -> Problems:
    now = true_conditions(job)
    before = true_conditions(old)
    whys = _contradictions(SUCCEEDING, now)
    if SUCCEEDING in before - now:
        whys.append(f"cannot disable the {SUCCEEDING}=True condition")
    if "successPolicy" in job["spec"] and COMPLETE in now and SUCCEEDING not in now:
        whys.append("cannot complete a Job before its success policy is met")
    if COMPLETE in before and SUCCEEDING in now - before:
        whys.append(f"cannot set {SUCCEEDING}=True on a Job that is already complete")
    return [invalid("conditions", sorted(now), why) for why in whys]


def _times(job: Object, old: Object) -> Problems:
    started = job["status"].get("startTime")
    completed = job["status"].get("completionTime")
    is_complete = COMPLETE in true_conditions(job)
    if completed and not is_complete:
        yield invalid("completionTime", completed, "cannot be set without the Complete=True condition")
    if is_complete and not completed:
        yield missing("completionTime", "a complete job must have one")
    if started and completed and completed < started:
        yield invalid("completionTime", completed, "cannot be before startTime")
    if completed and old["status"].get("completionTime", completed) != completed:
        yield invalid("completionTime", completed, "field is immutable")
    if is_finished(job) and not started:
        yield missing("startTime", "a finished job must have one")
    is_resuming = "Suspended" in true_conditions(old) and condition(job, "Suspended").get("status") == "False"
    if old["status"].get("startTime", started) != started and not job["spec"]["suspend"] and not is_resuming:
        yield missing("startTime", "it can change only while the job is suspended, or as it resumes")


def _counts(job: Object, old: Object) -> Problems:
    spec = job["spec"]
    status = job["status"]
    if is_finished(job):
        for name in ("active", "terminating"):
            if status.get(name, 0) > 0:
                yield invalid(name, status[name], "must be 0 for a finished job")
        if uncounted := status.get("uncountedTerminatedPods"):
            yield invalid("uncountedTerminatedPods", uncounted, "must be empty for a finished job")
    if "ready" in status and status["ready"] > status.get("active", 0):
        yield invalid("ready", status["ready"], "cannot set more ready pods than active")
    can_shrink = spec["completionMode"] == "Indexed" and spec.get("completions") == spec["parallelism"]
    never_decreasing = ("failed",) if can_shrink else ("failed", "succeeded")
    for name in never_decreasing:
        if status.get(name, 0) < old["status"].get(name, 0):
            yield invalid(name, status.get(name, 0), f"cannot decrease the {name} counter")


def _indexes(job: Object, old: Object) -> Problems:
    """Only what changes is checked, since scaling a Job down leaves its lists too long for a moment."""
    spec = job["spec"]
    status = job["status"]
    tracked = {"completedIndexes": spec["completionMode"] == "Indexed", "failedIndexes": "backoffLimitPerIndex" in spec}
    changed = [name for name in tracked if name in status and status[name] != old["status"].get(name)]
    yield from (invalid(name, status[name], "this Job does not track them") for name in changed if not tracked[name])
    if "completions" not in spec:
        return
    intervals = []
    for name in tracked:
        try:
            intervals += parse_indexes(status.get(name, ""), spec["completions"])
        except ValueError as error:
            if name in changed and (tracked[name] or name == "completedIndexes"):
                yield invalid(name, status[name], str(error))
    intervals.sort(key=lambda interval: interval.start)
    if changed and any(later.start < earlier.stop for earlier, later in pairwise(intervals)):
        yield invalid("failedIndexes", status["failedIndexes"], "failedIndexes and completedIndexes overlap")


def _new_problems(check: Callable[[Object, Object], Problems], job: Object, old: Object) -> list[Problem]:
    """What was already wrong does not block a write, so that a controller can repair it."""
    found = list(check(job, old))
    known = list(check(old, old)) if found else []
    return [problem for problem in found if problem not in known]


class JobStatus(Status):
    def validate(self, obj: Object, old: Object) -> Problems:
        found = [*_COUNTS(obj["status"]), *_uncounted(obj["status"]), *_new_problems(_success_criteria, obj, old)]
        if feature_is_on("JobManagedBy"):
            found += _indexes(obj, old)
            for check in (_conditions, _times, _counts):
                found += _new_problems(check, obj, old)
        return under("status", found)
