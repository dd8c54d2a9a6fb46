"""Starts a CronJob's Jobs when they are due, lists those that run, and keeps a few of those that have finished."""

from apiserver.client.objects import controlled_by, controller_of, is_deleting, key_of, labels_of, reference_to
from apiserver.client.writes import remove
from apiserver.context import Context
from apiserver.controller import BURST, Controller
from apiserver.controllers.cronjob.timetable import Timetable
from apiserver.controllers.shared.children import by_controller, controlled_value
from apiserver.controllers.shared.jobs import COMPLETE, FAILED, JOBS, ending_of
from apiserver.controllers.shared.pod_owner import is_namespace_terminating
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.times import timestamp
from apiserver.turns import give_way

_SCHEDULED_AT = "batch.kubernetes.io/cronjob-scheduled-timestamp"
_HISTORY_LIMITS = {COMPLETE: "successfulJobsHistoryLimit", FAILED: "failedJobsHistoryLimit"}
# Upstream warns beyond this many.
_MOST_MISSED = 100


def _new_job(cron_job: Object, timetable: Timetable, due: float) -> Object:
    """The Job's name includes its scheduled time, so that one run cannot be created twice."""
    namespace, name = key_of(cron_job)
    template = cron_job["spec"]["jobTemplate"]
    metadata = {
        "namespace": namespace,
        "name": f"{name}-{int(due) // 60}",
        "labels": labels_of(template),
        "annotations": {**template["metadata"].get("annotations", {}), _SCHEDULED_AT: timetable.local_time(due)},
        "ownerReferences": [controlled_by(cron_job)],
    }
    return {"metadata": metadata, "spec": template["spec"]}


def _without(references: list[Object], job: Object) -> list[Object]:
    return [each for each in references if each.get("uid") != job["metadata"]["uid"]]


class CronJobController(Controller):
    resource = "cronjobs.batch"
    component = "cronjob-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._jobs = self.watch(JOBS, self._on_job_change)
        self._jobs_by_controller = self._jobs.index(by_controller)

    def _on_job_change(self, old: Object | None, new: Object | None) -> None:
        if old and new and ending_of(old) == ending_of(new) and controller_of(old) == controller_of(new):
            return
        for job in filter(None, (old, new)):
            if (owner := controller_of(job)).get("kind") == "CronJob":
                self.queue.add((job["metadata"]["namespace"], owner["name"]))

    async def reconcile(self, obj: Object) -> None:
        status = {"active": [], **obj["status"]}
        jobs = self._jobs_by_controller.objects(controlled_value(obj))
        try:
            self._note_successes(status, jobs)
            await self._trim_history(obj, status, jobs)
            await self._update_active(obj, status, jobs)
            if not is_deleting(obj) and not obj["spec"]["suspend"]:
                await self._follow_schedule(obj, status)
        except ApiError:
            await self._report(obj, status)
            raise
        await self._report(obj, status)

    async def _report(self, cron_job: Object, status: Object) -> None:
        if status == {"active": [], **cron_job["status"]}:
            return

        def set_status(current: Object) -> None:
            if current["metadata"]["uid"] == cron_job["metadata"]["uid"]:
                current["status"] = status

        # It records Jobs that were just made, so a change of the spec meanwhile must not make it fail.
        namespace, name = key_of(cron_job)
        await self.client.change(self.resource, name, namespace, set_status, "status")

    @staticmethod
    def _note_successes(status: Object, jobs: list[Object]) -> None:
        times = [status.get("lastSuccessfulTime"), *(job["status"].get("completionTime") for job in jobs)]
        if any(times):
            status["lastSuccessfulTime"] = max(filter(None, times))

    async def _trim_history(self, cron_job: Object, status: Object, jobs: list[Object]) -> None:
        for ending, limit in _HISTORY_LIMITS.items():
            finished = [job for job in jobs if ending_of(job).get("type") == ending and not is_deleting(job)]
            finished.sort(key=lambda job: (job["status"].get("startTime", ""), job["metadata"]["name"]))
            excess = max(0, len(finished) - cron_job["spec"][limit])
            for job in finished[: min(excess, BURST)]:
                await self._delete(cron_job, status, job)

    async def _update_active(self, cron_job: Object, status: Object, jobs: list[Object]) -> None:
        listed = {reference.get("uid") for reference in status["active"]}
        for job in jobs:
            if job["metadata"]["uid"] not in listed and not ending_of(job) and not is_deleting(job):
                why = f"Saw a job that the controller did not create or forgot: {job['metadata']['name']}"
                self.events.warning(cron_job, "UnexpectedJob", why)
        still_active = []
        for reference in status["active"]:
            await give_way()
            name = reference.get("name", "")
            active = self._jobs.get(name, cron_job["metadata"]["namespace"])
            if active is None or active["metadata"]["uid"] != reference.get("uid"):
                self.events.normal(cron_job, "MissingJob", f"Active job went missing: {name}")
            elif ending := ending_of(active):
                self.events.normal(
                    cron_job, "SawCompletedJob", f"Saw completed job: {name}, condition: {ending['type']}"
                )
            else:
                still_active.append(reference)
        status["active"] = still_active

    async def _follow_schedule(self, cron_job: Object, status: Object) -> None:
        spec = cron_job["spec"]
        try:
            timetable = Timetable(cron_job, self.clock.now())
        except LookupError:
            self.events.warning(cron_job, "UnknownTimeZone", f'invalid timeZone: "{spec["timeZone"]}"')
            return
        except ValueError as error:
            self.events.warning(cron_job, "UnparseableSchedule", f'unparseable schedule: "{spec["schedule"]}": {error}')
            return
        if (upcoming := timetable.upcoming()) is not None:
            self.queue.requeue_at(key_of(cron_job), upcoming)
        due = timetable.latest_due()
        if due is None:
            return
        if timetable.has_more_due_than(_MOST_MISSED):
            why = f"too many missed start times: more than {_MOST_MISSED}. Only the latest is made up for"
            self.events.warning(cron_job, "TooManyMissedTimes", why)
        if await self._make_room(cron_job, status):
            await self._start(cron_job, status, _new_job(cron_job, timetable, due))
            status["lastScheduleTime"] = timestamp(due)

    async def _make_room(self, cron_job: Object, status: Object) -> bool:
        """Whether the concurrency policy lets another Job start."""
        policy = cron_job["spec"]["concurrencyPolicy"]
        if policy == "Forbid" and status["active"]:
            why = "Not starting job because prior execution is running and concurrency policy is Forbid"
            self.events.normal(cron_job, "JobAlreadyActive", why)
            return False
        if policy == "Replace":
            for reference in status["active"]:
                if job := self._jobs.get(reference["name"], cron_job["metadata"]["namespace"]):
                    await self._delete(cron_job, status, job)
        return True

    async def _start(self, cron_job: Object, status: Object, job: Object) -> None:
        namespace, name = key_of(job)
        try:
            started = await self.client.create(JOBS, job)
            self.events.normal(cron_job, "SuccessfulCreate", f"Created job {name}")
        except ApiError as error:
            # An earlier reconcile may have created it, and then failed to write the status.
            existing = self._jobs.get(name, namespace)
            if existing is None or controller_of(existing).get("uid") != cron_job["metadata"]["uid"]:
                if not is_namespace_terminating(error):
                    self.events.warning(cron_job, "FailedCreate", f"Error creating job: {error.message}")
                raise
            started = existing
        if not ending_of(started):
            reference = {**reference_to(started), "resourceVersion": started["metadata"]["resourceVersion"]}
            status["active"] = [*_without(status["active"], started), reference]

    async def _delete(self, cron_job: Object, status: Object, job: Object) -> None:
        try:
            await remove(self.client, JOBS, job)
        except ApiError as error:
            self.events.warning(cron_job, "FailedDelete", f"Deleted job: {error.message}")
            raise
        status["active"] = _without(status["active"], job)
        self.events.normal(cron_job, "SuccessfulDelete", f"Deleted job {job['metadata']['name']}")
