"""Counts a Job's pods that have ended.

A pod is first listed in the status as uncounted, then loses its finalizer, and then moves into the count. So a
controller that stops between two of these writes counts no pod twice, and misses none. In an Indexed Job, a success
is its index, which cannot be in the status twice.
"""

from collections.abc import Iterable

from apiserver.controllers.job.indexes import IndexSet
from apiserver.controllers.job.pods import (
    IndexFailures,
    Pods,
    has_succeeded,
    index_failures,
    index_of,
    is_indexed,
    match_failure_policy,
)
from apiserver.controllers.shared.groups import Groups
from apiserver.meta import Object
from apiserver.meta.well_known import LARGEST_COUNT

_OUTCOMES = ("succeeded", "failed")


class Tally:
    """What one pass of the controller finds. It does no I/O."""

    def __init__(self, job: Object, pods: Groups[Object]) -> None:
        self._job = job
        self._pods = pods
        self.ended = list(pods[Pods.ENDED].values())
        self.failed_pods = [pod for pod in self.ended if not has_succeeded(pod)]
        self._counts: dict[str, int] = {}
        self._uncounted: dict[str, list[str]] = {}
        for outcome in _OUTCOMES:
            listed = job["status"].get("uncountedTerminatedPods", {}).get(outcome, ())
            self._uncounted[outcome] = [uid for uid in listed if pods.count(uid)]
            count = job["status"].get(outcome, 0) + len(listed) - len(self._uncounted[outcome])
            self._counts[outcome] = min(count, LARGEST_COUNT)
        self._listed = {uid for uids in self._uncounted.values() for uid in uids}
        self.completed_indexes = IndexSet()
        self.failed_indexes = IndexSet()
        # By index: the failed pod that keeps its finalizer until it has handed its count of failures on.
        self.predecessors: dict[int, Object] = {}
        if is_indexed(job):
            self._find_completed_indexes()
        if "backoffLimitPerIndex" in job["spec"]:
            self._find_failed_indexes()
            self._find_predecessors()
        outcomes = [self._outcome(pod) for pod in self.ended if not self.is_listed(pod)]
        self.succeeded = self._total("succeeded") + outcomes.count("succeeded")
        self.failed = self._total("failed") + outcomes.count("failed")

    def is_listed(self, pod: Object) -> bool:
        return pod["metadata"]["uid"] in self._listed

    def releasable(self) -> list[Object]:
        """The pods that have ended, and are needed for nothing once they are listed."""
        waiting = {pod["metadata"]["uid"] for pod in self.predecessors.values()}
        return [pod for pod in self.ended if pod["metadata"]["uid"] not in waiting]

    def failures_of(self, index: int) -> IndexFailures:
        predecessor = self.predecessors.get(index)
        return index_failures(self._job, predecessor) if predecessor else IndexFailures()

    def status(self, newly_listed: Iterable[Object]) -> Object:
        """The status's counts, with these pods listed too. Any of them that has not succeeded has failed."""
        uncounted = {outcome: list(uids) for outcome, uids in self._uncounted.items()}
        for pod in newly_listed:
            if not self.is_listed(pod) and (outcome := self._outcome(pod)):
                uncounted[outcome].append(pod["metadata"]["uid"])
        status: Object = {**self._counts, "uncountedTerminatedPods": uncounted}
        if is_indexed(self._job):
            status["completedIndexes"] = str(self.completed_indexes)
        if "backoffLimitPerIndex" in self._job["spec"]:
            status["failedIndexes"] = str(self.failed_indexes)
        return status

    def _total(self, outcome: str) -> int:
        return self._counts[outcome] + len(self._uncounted[outcome])

    def _outcome(self, pod: Object) -> str | None:
        """The list that a pod belongs in, if any."""
        if is_indexed(self._job) and (has_succeeded(pod) or index_of(self._job, pod) is None):
            return None
        if has_succeeded(pod):
            return "succeeded"
        return None if match_failure_policy(self._job, pod).action == "Ignore" else "failed"

    def _open_indexes(self, pods: Iterable[Object]) -> list[tuple[int, Object]]:
        """Those of the pods whose index has neither succeeded nor failed, each with that index."""
        found = []
        for pod in pods:
            index = index_of(self._job, pod)
            if index is not None and index not in self.completed_indexes and index not in self.failed_indexes:
                found.append((index, pod))
        return found

    def _find_completed_indexes(self) -> None:
        status = self._job["status"]
        completions = self._job["spec"]["completions"]
        self.completed_indexes = IndexSet.parse(status.get("completedIndexes", ""), completions)
        self.failed_indexes = IndexSet.parse(status.get("failedIndexes", ""), completions)
        succeeded = self._open_indexes(pod for pod in self.ended if has_succeeded(pod) and not self.is_listed(pod))
        self.completed_indexes = self.completed_indexes.plus(index for index, _ in succeeded)
        self._counts["succeeded"] = len(self.completed_indexes)

    def _find_failed_indexes(self) -> None:
        failed = self._open_indexes(self.failed_pods)
        self.failed_indexes = self.failed_indexes.plus(index for index, pod in failed if self._fails_its_index(pod))

    def _fails_its_index(self, pod: Object) -> bool:
        if match_failure_policy(self._job, pod).action == "FailIndex":
            return True
        return bool(index_failures(self._job, pod).counted > self._job["spec"]["backoffLimitPerIndex"])

    def _find_predecessors(self) -> None:
        for index, pod in self._open_indexes(self.failed_pods):
            is_latest = index_failures(self._job, pod).total > self.failures_of(index).total
            if is_latest and not self._pods.count(index):
                self.predecessors[index] = pod
