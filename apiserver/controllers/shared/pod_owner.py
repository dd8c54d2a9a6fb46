"""What every controller that makes pods does: claim them, create and delete them in bursts, and record Events.

As upstream, a status counts the pods that its pass found, before that pass changed any. So `observedGeneration` comes
before the counts that the spec asks for, and a test that waits for the one and then expects the other fails here too.
"""

import heapq
from collections.abc import Callable, Hashable, Iterable
from itertools import islice

from apiserver.apis.shared.pod.spec import is_ready
from apiserver.client.objects import is_deleting, key_of
from apiserver.client.protocols import Key
from apiserver.client.writes import remove
from apiserver.context import Context
from apiserver.controller import BURST, Controller
from apiserver.controllers.shared.batches import in_one_batch, with_slow_start
from apiserver.controllers.shared.children import Children
from apiserver.controllers.shared.churn import Churn
from apiserver.controllers.shared.groups import Groups
from apiserver.controllers.shared.pods import PODS, is_active
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.errors import ApiError
from apiserver.meta.times import epoch_seconds

# An owner may create each of its pods twice, and this many more, before it is paced.
_SPARE_PODS = 10


def is_namespace_terminating(error: ApiError) -> bool:
    causes = (error.details or {}).get("causes", ())
    return any(cause.get("reason") == "NamespaceTerminating" for cause in causes)


class PodOwner(Controller):
    # What an adopted pod is given, and a released one loses.
    finalizer = ""
    # Otherwise a large rollout would write each owner's status for nearly every pod that starts.
    merge_seconds = 0.3

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.pods = Children(
            self,
            PODS,
            self.classify,
            finalizer=self.finalizer,
            may_own=self.may_own,
            on_leave=self.on_pod_leave,
            on_update=self._on_pod_update,
        )
        self._churn = Churn(self, "pods")
        # For each owner, a heap of the moments at which its ready pods become available, with their names.
        self._maturing: dict[Key, list[tuple[float, str]]] = {}

    def on_change(self, old: Object | None, new: Object | None) -> None:
        super().on_change(old, new)
        if new and (old is None or new["metadata"].get("generation") != old["metadata"].get("generation")):
            self.queue.hurry()

    def classify(self, owner: Object, pod: Object) -> Iterable[Hashable]:
        """The groups that a pod belongs in."""
        raise NotImplementedError

    def may_own(self, owner: Object, pod: Object) -> bool:
        """Whether a pod that the selector matches can be the owner's."""
        return True

    def on_pod_leave(self, owner: Object, pod: Object) -> None:
        """Told of a pod as it was last classified, when it has changed or gone."""

    def is_ordinary_end(self, last_active: Object, ended: Object | None) -> bool:
        """False if the pod's replacement is likely to end in the same way. `ended` is None if the pod is gone."""
        if ended and not is_deleting(ended):
            return False
        # A pod that names its node comes back to the taint that has evicted it.
        return condition(ended or last_active, "DisruptionTarget").get("reason") != "DeletionByTaintManager"

    def _on_pod_update(self, key: Key, old: Object, new: Object | None) -> None:
        if (new is None or not is_active(new)) and is_active(old) and self.is_ordinary_end(old, new):
            self._churn.give_back(key)

    async def forget(self, key: Key) -> None:
        self._churn.forget(key)
        self.pods.forget(key)
        self._maturing.pop(key, None)

    async def claim_pods(self, owner: Object, *basis: object) -> Groups[Object]:
        """`basis` is all of the owner that `classify` reads, besides what cannot change."""
        key = key_of(owner)
        maturing = self._maturing.setdefault(key, [])
        while maturing and maturing[0][0] <= self.clock.now():
            self.pods.recheck(key, heapq.heappop(maturing)[1])
        pods = await self.pods.claim(owner, (owner["spec"].get("minReadySeconds"), *basis))
        if maturing:
            self.queue.requeue_at(key, maturing[0][0])
        return pods

    def is_available(self, owner: Object, pod: Object) -> bool:
        """Whether the pod has been ready for minReadySeconds.

        If it is ready but not for that long, it is rechecked then.
        """
        if not is_ready(pod):
            return False
        least_seconds = owner["spec"].get("minReadySeconds", 0)
        since = condition(pod, "Ready").get("lastTransitionTime")
        if not least_seconds or not since:
            return not least_seconds
        moment = epoch_seconds(since) + least_seconds
        if moment <= self.clock.now():
            return True
        heapq.heappush(self._maturing[key_of(owner)], (moment, pod["metadata"]["name"]))
        return False

    def is_current(self, owner: Object) -> bool:
        """False once the owner has been deleted or given another spec, which may happen within a burst."""
        namespace, name = key_of(owner)
        current = self.informer.get(name, namespace)
        if current is None or is_deleting(current):
            return False
        return all(current["metadata"].get(each) == owner["metadata"].get(each) for each in ("uid", "generation"))

    def room_for_pods(self, owner: Object, lacking: int, desired: int) -> int:
        """How many of the lacking pods this pass may create. `desired` is how many the owner should have in all."""
        return self._churn.room(owner, min(lacking, BURST), 2 * desired + _SPARE_PODS)

    async def create_pod(self, owner: Object, pod: Object) -> Object:
        created = await self.client.create(PODS, pod)
        self._churn.spend(key_of(owner))
        if not self.pods.is_child(owner, created):
            self._churn.note_litter(key_of(owner))
        return created

    async def delete_pod(self, owner: Object, pod: Object) -> None:
        await remove(self.client, PODS, pod)
        # A deleted pod is given back to the allowance. That must not hold for one that its owner deletes.
        if is_active(pod):
            self._churn.withhold(key_of(owner))

    async def create_pods(
        self, owner: Object, pods: Iterable[Object], on_created: Callable[[Object], None] = lambda pod: None
    ) -> None:
        """With slow start, and with an Event for each. The caller has asked `room_for_pods`."""

        async def create(pod: Object) -> None:
            if not self.is_current(owner):
                return
            try:
                created = await self.create_pod(owner, pod)
            except ApiError as error:
                if not is_namespace_terminating(error):
                    self.events.warning(owner, "FailedCreate", f"Error creating: {error.message}")
                raise
            self.events.normal(owner, "SuccessfulCreate", f"Created pod: {created['metadata']['name']}")
            on_created(created)

        try:
            await with_slow_start(self, pods, create)
        except ApiError as error:
            if not is_namespace_terminating(error):
                raise

    async def delete_pods(
        self, owner: Object, pods: Iterable[Object], on_deleted: Callable[[Object], None] = lambda pod: None
    ) -> None:
        """One burst, with an Event for each."""

        async def delete(pod: Object) -> None:
            try:
                await self.delete_pod(owner, pod)
            except ApiError as error:
                self.events.warning(owner, "FailedDelete", f"Error deleting: {error.message}")
                raise
            self.events.normal(owner, "SuccessfulDelete", f"Deleted pod: {pod['metadata']['name']}")
            on_deleted(pod)

        await in_one_batch(self, islice(pods, BURST), delete)
