"""What comes after a Job: its pods lose their finalizer, and it is deleted when its time to live is over."""

from apiserver.client.objects import controller_of, is_deleting, key_of
from apiserver.client.protocols import Client
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.controllers.job.pods import TRACKING_FINALIZER, is_tracked
from apiserver.controllers.shared.children import by_controller, controlled_value
from apiserver.controllers.shared.jobs import JOBS, ending_of
from apiserver.controllers.shared.pods import PODS
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.options import DeleteOptions
from apiserver.meta.times import epoch_seconds

_OWN_NAME = "kubernetes.io/job-controller"


def is_managed_here(job: Object) -> bool:
    return bool(job["spec"].get("managedBy", _OWN_NAME) == _OWN_NAME)


async def release(client: Client, pod: Object) -> None:
    """Takes the tracking finalizer off a pod, however else the pod has changed since it was read."""

    def drop_finalizer(current: Object) -> None:
        if current["metadata"]["uid"] == pod["metadata"]["uid"] and is_tracked(current):
            current["metadata"]["finalizers"].remove(TRACKING_FINALIZER)

    namespace, name = key_of(pod)
    try:
        await client.change(PODS, name, namespace, drop_finalizer)
    except ApiError as error:
        if error.reason != "NotFound":
            raise


def _has_stopped_counting(job: Object) -> bool:
    return is_managed_here(job) and (is_deleting(job) or bool(ending_of(job)))


class PodReleaser(Controller):
    """Releases the pods that no Job's status will ever count."""

    resource = PODS
    component = "job-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._jobs = self.watch(JOBS, self._on_job_change)
        self._pods_by_controller = self.informer.index(by_controller)

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if new and self._is_abandoned(new):
            self.queue.add(key_of(new))

    def _on_job_change(self, old: Object | None, new: Object | None) -> None:
        if old and (new is None or new["metadata"]["uid"] != old["metadata"]["uid"] or _has_stopped_counting(new)):
            for pod in filter(is_tracked, self._pods_by_controller.objects(controlled_value(old))):
                self.queue.add(key_of(pod))

    def _is_abandoned(self, pod: Object) -> bool:
        if not is_tracked(pod):
            return False
        owner = controller_of(pod)
        if not owner:
            return True
        if (owner["apiVersion"], owner["kind"]) != ("batch/v1", "Job"):
            return False
        job = self._jobs.get(owner["name"], pod["metadata"]["namespace"])
        return job is None or job["metadata"]["uid"] != owner["uid"] or _has_stopped_counting(job)

    async def reconcile(self, obj: Object) -> None:
        if self._is_abandoned(obj):
            await release(self.client, obj)


class TtlAfterFinishedController(Controller):
    resource = JOBS
    component = "ttl-after-finished-controller"

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if new and "ttlSecondsAfterFinished" in new["spec"]:
            self.queue.add(key_of(new))

    async def reconcile(self, obj: Object) -> None:
        ended = ending_of(obj).get("lastTransitionTime")
        seconds = obj["spec"].get("ttlSecondsAfterFinished")
        if not ended or seconds is None or is_deleting(obj):
            return
        expiry = epoch_seconds(ended) + seconds
        if expiry <= self.clock.now():
            namespace, name = key_of(obj)
            options = DeleteOptions(uid=obj["metadata"]["uid"], propagation="Foreground")
            await self.client.delete(JOBS, name, namespace, options)
        else:
            self.queue.requeue_at(key_of(obj), expiry)
