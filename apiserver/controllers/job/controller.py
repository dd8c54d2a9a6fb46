"""Each pass creates or deletes a Job's pods, then writes its status, and then removes finished pods' finalizers.

The order is that of syncJob in upstream's pkg/controller/job/job_controller.go. So a status that shows suspension,
success or failure comes only after the pods have been deleted.
"""

import asyncio
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, filterfalse, islice

from apiserver.apis.shared.pod.spec import is_finished, is_ready
from apiserver.client.objects import is_deleting, key_of
from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.controller import BURST
from apiserver.controllers.job import pods as job_pods
from apiserver.controllers.job.backoff import Backoff
from apiserver.controllers.job.cleanup import is_managed_here, release
from apiserver.controllers.job.pods import Pods, awaits_termination, index_of, is_indexed, is_tracked
from apiserver.controllers.job.tally import Tally
from apiserver.controllers.job.verdict import Verdict, verdict_on
from apiserver.controllers.shared import jobs
from apiserver.controllers.shared.batches import in_one_batch
from apiserver.controllers.shared.deadlines import Postponements
from apiserver.controllers.shared.groups import Groups
from apiserver.controllers.shared.pod_owner import PodOwner
from apiserver.controllers.shared.pods import is_active, most_expendable, rank_of, restart_counts
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.errors import ApiError
from apiserver.meta.times import epoch_seconds, timestamp

# Upstream's bound on the pods that one pass lists as uncounted, which keeps the status small.
_MOST_LISTED = 500
_LONGEST_INDEXES = 64 << 10


@dataclass
class _Memory:
    uid: str
    backoff: Backoff = field(default_factory=Backoff)
    # The indexes that have gained a pod, and may now have two.
    unchecked_indexes: set[int] = field(default_factory=set)
    # The verdict for which pods have been deleted. It stands, though the status may not have it yet.
    verdict: Verdict | None = None


async def _tally_of(job: Object, pods: Groups[Object]) -> Tally:
    """Long lists of indexes are read in a thread. Only the waiting controller ever changes `pods`."""
    size = sum(len(job["status"].get(name, "")) for name in ("completedIndexes", "failedIndexes"))
    return await asyncio.to_thread(Tally, job, pods) if size > _LONGEST_INDEXES else Tally(job, pods)


class JobController(PodOwner):
    resource = jobs.JOBS
    component = "job-controller"
    finalizer = job_pods.TRACKING_FINALIZER

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._memories: dict[Key, _Memory] = {}
        self._postponements = Postponements(self)

    async def forget(self, key: Key) -> None:
        await super().forget(key)
        self._memories.pop(key, None)
        self._postponements.forget(key)

    def classify(self, owner: Object, pod: Object) -> Iterator[Hashable]:
        if is_tracked(pod):
            yield from (Pods.TRACKED, pod["metadata"]["uid"])
            if job_pods.has_succeeded(pod) or job_pods.has_failed(owner, pod):
                yield Pods.ENDED
        if is_finished(pod):
            return
        if any(restart_counts(pod)):
            yield Pods.RESTARTED
        index = index_of(owner, pod)
        if index is not None and (is_active(pod) or awaits_termination(owner)):
            self._memory_of(owner).unchecked_indexes.add(index)
            yield index
        if is_deleting(pod):
            yield Pods.TERMINATING
            return
        yield from (Pods.ACTIVE, rank_of(pod, self.context.release))
        if is_ready(pod):
            yield Pods.READY
        if index is None and is_indexed(owner):
            yield Pods.STRAY

    def is_ordinary_end(self, last_active: Object, ended: Object | None) -> bool:
        """A pod that is counted brings the Job nearer to its end, or makes it back off."""
        return is_tracked(last_active)

    async def reconcile(self, obj: Object) -> None:
        if not is_managed_here(obj) or jobs.ending_of(obj):
            await self.forget(key_of(obj))
            return
        pods = await self.claim_pods(obj, obj["spec"].get("completions"), awaits_termination(obj))
        tally = await _tally_of(obj, pods)
        status = {
            **obj["status"],
            "active": pods.count(Pods.ACTIVE),
            "ready": pods.count(Pods.READY),
            "terminating": pods.count(Pods.TERMINATING),
        }
        if is_deleting(obj):
            # Its pods are the garbage collector's now.
            await self.client.update_status(self.resource, obj, status)
            return
        if not obj["spec"]["suspend"]:
            status.setdefault("startTime", timestamp(self.clock.now()))
        deadline = self._deadline(obj, status)
        is_overdue = deadline is not None and deadline <= self.clock.now()
        verdict = self._memory_of(obj).verdict
        is_decided = verdict or jobs.true_condition(obj, jobs.SUCCESS_CRITERIA_MET, jobs.FAILURE_TARGET)
        if self._postponements.postpone(key_of(obj), None if is_decided else deadline):
            return
        if not verdict and deadline is not None and is_overdue and _has_ended_before(deadline, pods, tally):
            # The clock has jumped past both the pods' end and the deadline. The pods ended first, so they decide.
            verdict = verdict_on(obj, pods, tally, is_overdue=False)
        if verdict := verdict or verdict_on(obj, pods, tally, is_overdue=is_overdue):
            await self._conclude(obj, pods, tally, status, verdict)
            return
        if deadline is not None:
            self.queue.requeue_at(key_of(obj), deadline)
        await self._carry_on(obj, pods, tally, status)

    def _memory_of(self, job: Object) -> _Memory:
        key = key_of(job)
        uid = job["metadata"]["uid"]
        if key not in self._memories or self._memories[key].uid != uid:
            self._memories[key] = _Memory(uid)
        return self._memories[key]

    @staticmethod
    def _deadline(job: Object, status: Object) -> float | None:
        """It does not run while the Job is suspended, and starts anew once its status says that it has resumed."""
        spec = job["spec"]
        if "activeDeadlineSeconds" not in spec or spec["suspend"] or jobs.true_condition(job, "Suspended"):
            return None
        return float(epoch_seconds(status["startTime"]) + spec["activeDeadlineSeconds"])

    async def _carry_on(self, job: Object, pods: Groups[Object], tally: Tally, status: Object) -> None:
        memory = self._memory_of(job)
        ended = tally.releasable()[:_MOST_LISTED]
        # A copy, since these pods are noted again if the status cannot be written.
        backoff = replace(memory.backoff)
        backoff.note([pod for pod in ended if not tally.is_listed(pod)])
        refusal = None
        try:
            await self._scale(job, pods, tally, status, backoff)
        except ApiError as error:
            refusal = error
        has_more_to_suspend = job["spec"]["suspend"] and status["active"] and not refusal
        change = "" if has_more_to_suspend else self._note_suspension(job, status)
        await self.client.update_status(self.resource, job, {**status, **tally.status(ended)})
        memory.backoff = backoff
        if change:
            self.events.normal(job, change, f"Job {change.lower()}")
        await self._release(ended)
        if refusal:
            raise refusal

    def _note_suspension(self, job: Object, status: Object) -> str:
        """Brings the condition up to date. Returns the reason for an Event, if it has changed."""
        if job["spec"]["suspend"] == bool(jobs.true_condition(job, "Suspended")):
            return ""
        if job["spec"]["suspend"]:
            self._set_condition(status, "Suspended", "True", "JobSuspended", "Job suspended")
            if self.context.release.has("MutableSchedulingDirectivesForSuspendedJobs"):
                status.pop("startTime", None)
            return "Suspended"
        self._set_condition(status, "Suspended", "False", "JobResumed", "Job resumed")
        status["startTime"] = timestamp(self.clock.now())
        return "Resumed"

    async def _conclude(
        self, job: Object, pods: Groups[Object], tally: Tally, status: Object, verdict: Verdict
    ) -> None:
        """Stops what still runs, announces the end, and declares the end once no pod is left to wait for."""
        stopped = []

        def on_deleted(pod: Object) -> None:
            self._memory_of(job).verdict = verdict
            stopped.append(pod)
            _count_as_terminating(status, pod)

        refusal = None
        try:
            await self.delete_pods(job, pods[Pods.ACTIVE].values(), on_deleted)
        except ApiError as error:
            refusal = error
        terminating = (pod for name, pod in pods[Pods.TERMINATING].items() if name not in pods[Pods.ENDED])
        cut_short = list(islice(filter(is_tracked, chain(stopped, terminating)), _MOST_LISTED))
        ended = tally.ended[:_MOST_LISTED]
        # A pod that is stopped has failed with its Job, unless the Job has succeeded.
        status |= tally.status(ended if verdict.is_success else [*ended, *cut_short])
        status.setdefault("startTime", timestamp(self.clock.now()))
        if not status["active"]:
            announcement = jobs.SUCCESS_CRITERIA_MET if verdict.is_success else jobs.FAILURE_TARGET
            self._set_condition(status, announcement, "True", verdict.reason, verdict.message)
        if any(pods.count(group) for group in (Pods.ACTIVE, Pods.TERMINATING, Pods.TRACKED)):
            await self.client.update_status(self.resource, job, status)
            await self._release([*ended, *cut_short])
            if refusal:
                raise refusal
        elif verdict.is_success:
            self._set_condition(status, jobs.COMPLETE, "True", verdict.reason, verdict.message)
            status["completionTime"] = max(timestamp(self.clock.now()), status["startTime"])
            await self.client.update_status(self.resource, job, status)
            self.events.normal(job, "Completed", "Job completed")
        else:
            self._set_condition(status, jobs.FAILED, "True", verdict.reason, verdict.message)
            await self.client.update_status(self.resource, job, status)
            self.events.warning(job, verdict.reason, verdict.message)

    def _set_condition(self, status: Object, type_: str, value: str, reason: str, message: str) -> None:
        known = condition({"status": status}, type_)
        if known.get("status") == value:
            return
        now = timestamp(self.clock.now())
        wanted = {"type": type_, "status": value, "reason": reason, "message": message}
        wanted |= {"lastProbeTime": now, "lastTransitionTime": now}
        conditions = [wanted if each is known else each for each in status.get("conditions", ())]
        status["conditions"] = conditions if known else [*conditions, wanted]

    async def _release(self, pods: list[Object]) -> None:
        await in_one_batch(self, filter(is_tracked, pods), partial(release, self.client))

    async def _scale(self, job: Object, pods: Groups[Object], tally: Tally, status: Object, backoff: Backoff) -> None:
        """The counts in `status` follow each pod that is created or deleted."""
        lacking = self._wanted(job, pods, tally) - pods.count(Pods.ACTIVE)
        surplus = self._misindexed(job, pods) or most_expendable(pods, min(-lacking, BURST))
        if surplus:
            # A pod that is stopped for being one too many has not failed.
            await self._release(surplus)
            await self.delete_pods(job, surplus, partial(_count_as_terminating, status))
            return
        if awaits_termination(job):
            lacking -= pods.count(Pods.TERMINATING)
        if lacking <= 0:
            return
        if "backoffLimitPerIndex" not in job["spec"] and self._must_wait(job, backoff):
            return
        if is_indexed(job):
            new_pods = self._indexed_pods(job, pods, tally, lacking)
        else:
            new_pods = (job_pods.new_pod(job) for _ in range(lacking))
        room = self.room_for_pods(job, lacking, job["spec"]["parallelism"])
        await self.create_pods(job, islice(new_pods, room), lambda pod: status.update(active=status["active"] + 1))

    @staticmethod
    def _wanted(job: Object, pods: Groups[Object], tally: Tally) -> int:
        spec = job["spec"]
        if spec["suspend"]:
            return 0
        if "completions" in spec:
            return int(max(0, min(spec["parallelism"], spec["completions"] - tally.succeeded)))
        # Without a number of completions, the first success means that the work has run out.
        return pods.count(Pods.ACTIVE) if tally.succeeded else int(spec["parallelism"])

    def _misindexed(self, job: Object, pods: Groups[Object]) -> list[Object]:
        """One burst of the active pods that have no completion index, or the same one as an older pod."""
        found = list(islice(pods[Pods.STRAY].values(), BURST))
        unchecked = self._memory_of(job).unchecked_indexes
        for index in list(unchecked):
            active = list(filter(is_active, pods[index].values()))
            found += sorted(active, key=lambda pod: pod["metadata"]["creationTimestamp"])[1:]
            if len(active) <= 1:
                unchecked.remove(index)
        return found[:BURST]

    def _indexed_pods(self, job: Object, pods: Groups[Object], tally: Tally, count: int) -> Iterator[Object]:
        """For the lowest indexes that have no pod and no outcome. One that is backing off keeps its place."""
        unfinished = (tally.completed_indexes | tally.failed_indexes).gaps(job["spec"]["completions"])
        for index in islice(filterfalse(pods.occupied().__contains__, chain.from_iterable(unfinished)), count):
            failures = tally.failures_of(index)
            predecessor = tally.predecessors.get(index)
            if not predecessor or not self._must_wait(job, Backoff(failures.total, job_pods.end_time(predecessor))):
                yield job_pods.new_indexed_pod(job, index, failures)

    def _must_wait(self, job: Object, backoff: Backoff) -> bool:
        if backoff.ends <= self.clock.now():
            return False
        self.queue.requeue_at(key_of(job), backoff.ends)
        return True


def _count_as_terminating(status: Object, deleted: Object) -> None:
    status["active"] -= 1
    status["ready"] -= is_ready(deleted)
    status["terminating"] += 1


def _has_ended_before(moment: float, pods: Groups[Object], tally: Tally) -> bool:
    return not pods.count(Pods.ACTIVE) and all(job_pods.end_time(pod) < moment for pod in tally.ended)
