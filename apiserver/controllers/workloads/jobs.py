"""Runs a Job's pods until enough have succeeded or too many have failed."""

from itertools import islice

from apiserver.apis.batch import job_status
from apiserver.apis.shared.pod.spec import (
    STATUS_LISTS,
    condition,
    containers,
    is_finished,
    is_ready,
    lasting_containers,
)
from apiserver.controllers.cluster import Key, is_deleting, key_of, with_condition
from apiserver.controllers.workloads import job_outcomes as outcomes
from apiserver.controllers.workloads.job_outcomes import INDEX, TRACKING
from apiserver.controllers.workloads.owning import (
    PODS,
    Owning,
    controller_of,
    is_active,
    most_expendable_first,
    pod_from,
)
from apiserver.meta import Object
from apiserver.meta.times import epoch_seconds, timestamp

_OWN_NAME = "kubernetes.io/job-controller"
_UNSUPPORTED = ("successPolicy", "backoffLimitPerIndex")
# Upstream's wait after a failed pod, which doubles with each failure.
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 10, 600


def _job_pod(job: Object, index: int | None) -> Object:
    pod = pod_from(job["spec"]["template"], job)
    metadata = pod["metadata"]
    metadata["finalizers"] = [*metadata.get("finalizers", ()), TRACKING]
    if index is not None:
        metadata["labels"][INDEX] = metadata.setdefault("annotations", {})[INDEX] = str(index)
        metadata["generateName"] += f"{index}-"
        pod["spec"]["hostname"] = f"{job['metadata']['name']}-{index}"
        source = {"fieldRef": {"fieldPath": f"metadata.labels['{INDEX}']"}}
        for container in lasting_containers(pod["spec"]):
            container.setdefault("env", []).append({"name": "JOB_COMPLETION_INDEX", "valueFrom": source})
    return pod


def _backoff_end(pods: list[Object]) -> float:
    def ended(pod: Object) -> str:
        ends = (
            state["state"].get("terminated", {}).get("finishedAt") for state in containers(pod["status"], STATUS_LISTS)
        )
        return str(max(filter(None, ends), default=pod["metadata"]["creationTimestamp"]))

    success = max((ended(pod) for pod in pods if pod["status"].get("phase") == "Succeeded"), default="")
    failures = [end for pod in pods if pod["status"].get("phase") == "Failed" and (end := ended(pod)) > success]
    if not failures:
        return 0
    wait: int = min(_FIRST_BACKOFF_SECONDS * 2 ** (len(failures) - 1), _LONGEST_BACKOFF_SECONDS)
    return epoch_seconds(max(failures)) + wait


class Jobs(Owning):
    resource, kind = "jobs.batch", "Job"

    async def forget(self, key: Key) -> None:
        """No status is left to count its pods in."""
        for record in await self.cluster.records(PODS, key[0]):
            if TRACKING.encode() in record.value and controller_of(pod := record.decode()).get("name") in (
                None,
                key[1],
            ):
                await self.cluster.drop_finalizer(PODS, pod, TRACKING)

    async def reconcile(self, obj: Object) -> None:
        if obj["spec"].get("managedBy", _OWN_NAME) != _OWN_NAME:
            return
        if is_deleting(obj) or job_status.is_finished(obj):
            await self.forget(key_of(obj))
            await self._expire(obj)
        elif field := next((name for name in _UNSUPPORTED if name in obj["spec"]), None):
            await self.cluster.warn(obj, "Unsupported", f"this server's Job controller does not run Jobs with {field}")
        else:
            await self._run(obj, await self.claim(obj, PODS))

    async def _run(self, job: Object, pods: list[Object]) -> None:
        status, now, is_suspended = outcomes.tally(job, pods), self.clock.now(), job["spec"]["suspend"]
        if is_suspended or condition(job, "Suspended"):
            change = (
                ("True", "JobSuspended", "Job suspended") if is_suspended else ("False", "JobResumed", "Job resumed")
            )
            self._note(status, {"type": "Suspended", **dict(zip(("status", "reason", "message"), change, strict=True))})
        if is_suspended:
            status.pop("startTime", None)
        else:
            status.setdefault("startTime", timestamp(now))
        verdict, active = outcomes.verdict(job, status, pods, now), list(filter(is_active, pods))
        unfinished = sum(not is_finished(pod) for pod in pods)
        status |= {"active": len(active), "ready": sum(map(is_ready, active)), "terminating": unfinished - len(active)}
        if verdict:
            self._conclude(status, verdict, is_over=not unfinished and not any(map(outcomes.is_tracked, pods)))
        await self.cluster.set_status(self.resource, job, status)
        for pod in pods:
            if is_finished(pod) and outcomes.is_tracked(pod):
                await self.cluster.drop_finalizer(PODS, pod, TRACKING)
        await self._scale(job, status, pods, 0 if verdict or is_suspended else self._wanted(job, status, len(active)))
        if deadline := outcomes.deadline(job, status):
            self.has_come(key_of(job), deadline)

    def _wanted(self, job: Object, status: Object, active: int) -> int:
        spec, succeeded = job["spec"], outcomes.total(status, "succeeded")
        # Without a number of completions, the first success means that the work has run out.
        left = (
            spec["completions"] - succeeded if "completions" in spec else active if succeeded else spec["parallelism"]
        )
        return int(max(0, min(spec["parallelism"], left)))

    async def _scale(self, job: Object, status: Object, pods: list[Object], wanted: int) -> None:
        active = most_expendable_first(filter(is_active, pods))
        for pod in active[: max(0, len(active) - wanted)]:
            # A pod that is stopped for being one too many has not failed.
            if not any(each["type"] == job_status.FAILING for each in status.get("conditions", ())):
                await self.cluster.drop_finalizer(PODS, pod, TRACKING)
            await self.cluster.remove(PODS, pod)
        lacking = wanted - len(active) - status["terminating"]
        if lacking <= 0 or not self.has_come(key_of(job), _backoff_end(pods)):
            return
        indexes: list[int | None] = [None] * lacking
        if job["spec"]["completionMode"] == "Indexed":
            taken = outcomes.completed_indexes(job, status) | {outcomes.index_of(p) for p in pods if not is_finished(p)}
            indexes = list(islice((each for each in range(job["spec"]["completions"]) if each not in taken), lacking))
        for index in indexes:
            await self.create_for(job, PODS, _job_pod(job, index))

    def _conclude(self, status: Object, verdict: Object, *, is_over: bool) -> None:
        told = {name: verdict.get(name, "") for name in ("type", "status", "reason", "message")}
        self._note(status, told)
        if is_over:
            has_succeeded, now = verdict["type"] == job_status.SUCCEEDING, timestamp(self.clock.now())
            self._note(status, {**told, "type": job_status.COMPLETE if has_succeeded else job_status.FAILED})
            status.setdefault("startTime", now)
            status |= {"completionTime": now} if has_succeeded else {}

    def _note(self, status: Object, wanted: Object) -> None:
        conditions = with_condition(status.get("conditions", []), wanted, self.clock.now())
        status["conditions"] = [{"lastProbeTime": each.get("lastTransitionTime"), **each} for each in conditions]

    async def _expire(self, job: Object) -> None:
        ended = (condition(job, job_status.COMPLETE) or condition(job, job_status.FAILED)).get("lastTransitionTime")
        seconds = job["spec"].get("ttlSecondsAfterFinished")
        if ended and seconds is not None and self.has_come(key_of(job), epoch_seconds(ended) + seconds):
            await self.cluster.remove(self.resource, job)


CONTROLLERS = (Jobs,)
