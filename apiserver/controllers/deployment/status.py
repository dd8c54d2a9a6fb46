"""A Deployment's next status: its counts, and the conditions Available, Progressing and ReplicaFailure."""

from apiserver.controllers.deployment.sizes import max_unavailable, size
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.times import epoch_seconds, timestamp
from apiserver.meta.well_known import LARGEST_COUNT

_PROGRESSING = "Progressing"
_FAILURE = "ReplicaFailure"
_COMPLETE = "NewReplicaSetAvailable"
_TIMED_OUT = "ProgressDeadlineExceeded"
_PAUSED = "DeploymentPaused"
_TERMINATING = "terminatingReplicas"
_NO_DEADLINE = 2**31 - 1


class StatusDraft:
    """Starts as the stored status, and takes in what one pass of the controller finds."""

    def __init__(self, deployment: Object, now: float, *, counts_terminating: bool = False) -> None:
        self._counts_terminating = counts_terminating
        self._deployment = deployment
        self._spec = deployment["spec"]
        self._now = now
        self._has_deadline = self._spec["progressDeadlineSeconds"] != _NO_DEADLINE
        self.status: Object = dict(deployment["status"])

    @property
    def progress(self) -> Object:
        return condition({"status": self.status}, _PROGRESSING)

    @property
    def is_complete(self) -> bool:
        counts = ("replicas", "updatedReplicas", "availableReplicas")
        return all(self.status.get(name, 0) == self._spec["replicas"] for name in counts)

    @property
    def deadline(self) -> float | None:
        """When a rollout that is under way will count as stuck."""
        progress = self.progress
        if not self._has_deadline or progress.get("reason") in (None, _COMPLETE, _TIMED_OUT, _PAUSED):
            return None
        if not progress.get("lastUpdateTime"):
            return None
        return float(epoch_seconds(progress["lastUpdateTime"]) + self._spec["progressDeadlineSeconds"])

    def set_progress(self, status: str, reason: str, message: str) -> None:
        if self._has_deadline:
            self._set(_PROGRESSING, status, reason, message)

    def note_pause(self) -> None:
        """Time spent paused does not count towards the deadline."""
        reason = self.progress.get("reason")
        if self._spec.get("paused") and reason != _TIMED_OUT:
            self.set_progress("Unknown", _PAUSED, "Deployment is paused")
        elif reason == _PAUSED:
            self.set_progress("Unknown", "DeploymentResumed", "Deployment is resumed")

    def count(self, new: Object | None, old: list[Object]) -> None:
        sets = [*old, new] if new else old
        status = self.status
        for name in ("replicas", "readyReplicas", "availableReplicas"):
            status[name] = min(sum(each["status"].get(name, 0) for each in sets), LARGEST_COUNT)
        status["updatedReplicas"] = new["status"]["replicas"] if new else 0
        self._count_terminating(sets)
        wanted = min(sum(map(size, sets)), LARGEST_COUNT)
        status["unavailableReplicas"] = max(0, wanted - status["availableReplicas"])
        status["observedGeneration"] = self._deployment["metadata"].get("generation", 0)
        if status["availableReplicas"] >= self._spec["replicas"] - max_unavailable(self._deployment):
            self._set("Available", "True", "MinimumReplicasAvailable", "Deployment has minimum availability.")
        else:
            why = "Deployment does not have minimum availability."
            self._set("Available", "False", "MinimumReplicasUnavailable", why)

    def judge_progress(self, new: Object | None) -> None:
        """Comes after `count`."""
        if not self._has_deadline:
            self._remove(_PROGRESSING)
            return
        # Once a rollout is done, a pod that fails or a change of scale does not start its clock again.
        if self.progress.get("reason") == _COMPLETE and self.status["replicas"] == self.status["updatedReplicas"]:
            return
        subject = new or self._deployment
        named = f'{subject["kind"]} "{subject["metadata"]["name"]}"'
        deadline = self.deadline
        if self.is_complete:
            self._set(_PROGRESSING, "True", _COMPLETE, f"{named} has successfully progressed.")
        elif self._has_advanced():
            self._set(_PROGRESSING, "True", "ReplicaSetUpdated", f"{named} is progressing.", renew=True)
        elif deadline is not None and deadline <= self._now:
            self._set(_PROGRESSING, "False", _TIMED_OUT, f"{named} has timed out progressing.")

    def copy_failure(self, new: Object | None, old: list[Object]) -> None:
        for replica_set in filter(None, (new, *old)):
            if failure := condition(replica_set, _FAILURE):
                self._set(_FAILURE, failure["status"], failure.get("reason", ""), failure.get("message", ""))
                return
        self._remove(_FAILURE)

    def _count_terminating(self, sets: list[Object]) -> None:
        """The sum is unknown if a ReplicaSet's status was written without the gate.

        One with no status yet counts as 0.
        """
        self.status.pop(_TERMINATING, None)
        statuses = [each["status"] for each in sets]
        is_known = all(_TERMINATING in status or not status.get("observedGeneration") for status in statuses)
        if self._counts_terminating and is_known:
            self.status[_TERMINATING] = min(sum(status.get(_TERMINATING, 0) for status in statuses), LARGEST_COUNT)

    def _has_advanced(self) -> bool:
        def rise(name: str) -> int:
            return int(self.status[name] - self._deployment["status"].get(name, 0))

        has_fewer_old_pods = rise("replicas") < rise("updatedReplicas")
        return has_fewer_old_pods or any(
            rise(name) > 0 for name in ("updatedReplicas", "readyReplicas", "availableReplicas")
        )

    def _set(self, type_: str, status: str, reason: str, message: str, *, renew: bool = False) -> None:
        """A condition that changes moves to the end of the list, as upstream's does."""
        known = condition({"status": self.status}, type_)
        has_same_status = known.get("status") == status
        if has_same_status and known.get("reason", "") == reason and not renew:
            return
        now = timestamp(self._now)
        self._remove(type_)
        self.status["conditions"].append(
            {
                "type": type_,
                "status": status,
                "reason": reason,
                "message": message,
                "lastUpdateTime": now,
                "lastTransitionTime": known.get("lastTransitionTime") if has_same_status else now,
            }
        )

    def _remove(self, type_: str) -> None:
        self.status["conditions"] = [each for each in self.status.get("conditions", ()) if each["type"] != type_]
