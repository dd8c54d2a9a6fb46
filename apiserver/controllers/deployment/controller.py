"""Takes a Deployment one step at a time: it scales, or rolls by its strategy, and then reports."""

from collections.abc import Iterator
from dataclasses import dataclass

from apiserver.apis.shared.pod.spec import is_finished
from apiserver.client.objects import annotated, annotation, controller_of, is_deleting, key_of
from apiserver.client.protocols import Key
from apiserver.client.writes import remove, save
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.controllers.deployment import revisions, sizes
from apiserver.controllers.deployment.revisions import REVISION, revision_of
from apiserver.controllers.deployment.sizes import size
from apiserver.controllers.deployment.status import StatusDraft
from apiserver.controllers.shared.children import Children, by_controller, controlled_value
from apiserver.controllers.shared.churn import Churn
from apiserver.controllers.shared.deadlines import Postponements
from apiserver.controllers.shared.pod_owner import is_namespace_terminating
from apiserver.controllers.shared.pods import PODS
from apiserver.meta import Object
from apiserver.meta.errors import ApiError

_SETS = "replicasets.apps"
# One spec needs one ReplicaSet. A Deployment needs more if it does not recognise what it has made: its selector holds
# `pod-template-hash`, or a webhook changes the template.
_SETS_BEFORE_PACING = 3


@dataclass
class _Rollout:
    deployment: Object
    # The ReplicaSet that has the present template, and the others in the order of their revisions.
    new: Object | None
    old: list[Object]
    draft: StatusDraft


def _is_recreated(deployment: Object) -> bool:
    return bool(deployment["spec"]["strategy"]["type"] == "Recreate")


class DeploymentController(Controller):
    resource = "deployments.apps"
    component = "deployment-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sets = Children(self, _SETS, on_update=self._on_set_update)
        self._churn = Churn(self, "ReplicaSets")
        self._pods = self.watch(PODS, self._on_pod_change)
        self._pods_by_controller = self._pods.index(by_controller)
        self._postponements = Postponements(self)

    def _on_set_update(self, key: Key, old: Object, new: Object | None) -> None:
        if new is None:
            self._churn.give_back(key)

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        """Recreate waits for the old pods to end, which their ReplicaSet's status does not show.

        As upstream, a pod's deletion queues the Deployment only once all of its pods are gone.
        """
        if old is None or (new and controller_of(new) and (is_deleting(new) or not is_finished(new))):
            return
        namespace = old["metadata"]["namespace"]
        if replica_set := self._sets.informer.get(controller_of(old).get("name", ""), namespace):
            deployment = self.informer.get(controller_of(replica_set).get("name", ""), namespace)
            if deployment and _is_recreated(deployment) and not any(map(is_deleting, self._pods_of(replica_set))):
                self.queue.add(key_of(deployment))

    async def forget(self, key: Key) -> None:
        self._sets.forget(key)
        self._churn.forget(key)
        self._postponements.forget(key)

    async def reconcile(self, obj: Object) -> None:
        claimed = (await self._sets.claim(obj)).all.values()
        sets = sorted(claimed, key=lambda each: (revision_of(each), each["metadata"]["creationTimestamp"]))
        new = next((each for each in sets if revisions.has_template(each, obj)), None)
        old = [each for each in sets if each is not new]
        counts_terminating = self.context.release.has("DeploymentReplicaSetTerminatingReplicas")
        rollout = _Rollout(obj, new, old, StatusDraft(obj, self.clock.now(), counts_terminating=counts_terminating))
        if self._postponements.postpone(key_of(obj), rollout.draft.deadline):
            return
        if is_deleting(obj):
            rollout.draft.count(new, old)
            await self._report(rollout)
            return
        rollout.draft.note_pause()
        if rollout.draft.status != obj["status"]:
            rollout.deployment = await self.client.update_status(self.resource, obj, rollout.draft.status)
        if new:
            rollout.new = await save(self.client, _SETS, new, revisions.as_newest(new, obj, old))
        is_paused = obj["spec"].get("paused", False)
        if is_paused or sizes.was_scaled(obj, sets):
            await self._scale(rollout)
            rollout.draft.count(rollout.new, rollout.old)
        else:
            await self._roll(rollout)
        await self._report(rollout)
        if is_paused or rollout.draft.is_complete:
            await self._trim_history(rollout)

    async def _scale(self, rollout: _Rollout) -> None:
        wanted = sizes.scaled_sizes(rollout.deployment, rollout.new, rollout.old)
        if rollout.new:
            rollout.new = await self._resize(rollout.deployment, rollout.new, wanted.pop())
        await self._resize_old(rollout, wanted)

    async def _roll(self, rollout: _Rollout) -> None:
        draft = rollout.draft
        if rollout.new and not draft.progress:
            draft.set_progress("True", "FoundNewReplicaSet", f'Found new replica set "{key_of(rollout.new)[1]}"')
        if rollout.new or self._churn.room(rollout.deployment, 1, _SETS_BEFORE_PACING):
            strategy = self._recreate if _is_recreated(rollout.deployment) else self._update_gradually
            await strategy(rollout)
        draft.count(rollout.new, rollout.old)
        draft.judge_progress(rollout.new)
        draft.copy_failure(rollout.new, rollout.old)

    async def _recreate(self, rollout: _Rollout) -> None:
        if any(map(size, rollout.old)):
            await self._resize_old(rollout, [0] * len(rollout.old))
        elif not any(map(self._has_pods, rollout.old)):
            await self._size_new(rollout, rollout.deployment["spec"]["replicas"])

    def _has_pods(self, replica_set: Object) -> bool:
        return bool(replica_set["status"]["replicas"]) or not all(map(is_finished, self._pods_of(replica_set)))

    def _pods_of(self, replica_set: Object) -> Iterator[Object]:
        keys = self._pods_by_controller.keys(controlled_value(replica_set))
        return filter(None, (self._pods.get(name, namespace) for namespace, name in keys))

    async def _update_gradually(self, rollout: _Rollout) -> None:
        deployment = rollout.deployment
        new = await self._size_new(rollout, sizes.next_new_size(deployment, rollout.new, rollout.old))
        await self._resize_old(rollout, sizes.next_old_sizes(deployment, new, rollout.old))

    async def _size_new(self, rollout: _Rollout, wanted: int) -> Object:
        if rollout.new:
            rollout.new = await self._resize(rollout.deployment, rollout.new, wanted)
        else:
            rollout.new = await self._create(rollout, wanted)
            # In a write of its own, or the rest of this pass could replace the condition before any watcher saw it.
            await self._report(rollout)
        return rollout.new

    async def _create(self, rollout: _Rollout, wanted: int) -> Object:
        deployment = rollout.deployment
        replica_set = revisions.as_newest(self._with_free_name(rollout), deployment, rollout.old)
        name = replica_set["metadata"]["name"]
        try:
            created = await self.client.create(_SETS, revisions.resized(replica_set, deployment, wanted))
        except ApiError as error:
            if error.reason != "AlreadyExists" and not is_namespace_terminating(error):
                why = f'Failed to create new replica set "{name}": {error.message}'
                self.events.warning(deployment, "ReplicaSetCreateError", why)
                rollout.draft.set_progress("False", "ReplicaSetCreateError", why)
                await self._report(rollout)
            raise
        self._churn.spend(key_of(deployment))
        if not self._sets.is_child(deployment, created) or not revisions.has_template(created, deployment):
            self._churn.note_litter(key_of(deployment))
        if wanted:
            self.events.normal(deployment, "ScalingReplicaSet", f"Scaled up replica set {name} from 0 to {wanted}")
        rollout.draft.set_progress("True", "NewReplicaSetCreated", f'Created new replica set "{name}"')
        return created

    def _with_free_name(self, rollout: _Rollout) -> Object:
        status = rollout.draft.status
        while True:
            collisions = status.get("collisionCount", 0)
            replica_set = revisions.new_replica_set(rollout.deployment, collisions)
            namespace, name = key_of(replica_set)
            holder = self._sets.informer.get(name, namespace)
            if holder is None:
                return replica_set
            status["collisionCount"] = collisions + 1

    async def _resize_old(self, rollout: _Rollout, wanted: list[int]) -> None:
        for index, replica_set in enumerate(rollout.old):
            rollout.old[index] = await self._resize(rollout.deployment, replica_set, wanted[index])

    async def _resize(self, deployment: Object, replica_set: Object, wanted: int) -> Object:
        before = size(replica_set)
        if not before and not wanted:
            return replica_set
        saved = await save(self.client, _SETS, replica_set, revisions.resized(replica_set, deployment, wanted))
        if wanted != before:
            direction = "up" if wanted > before else "down"
            message = f"Scaled {direction} replica set {saved['metadata']['name']} from {before} to {wanted}"
            self.events.normal(deployment, "ScalingReplicaSet", message)
        return saved

    async def _report(self, rollout: _Rollout) -> None:
        deployment = rollout.deployment
        status = rollout.draft.status
        revision = annotation(rollout.new or deployment, REVISION)
        if revision == annotation(deployment, REVISION):
            rollout.deployment = await self.client.update_status(self.resource, deployment, status)
        else:
            # Through /status, since any other change of a Deployment's annotations raises its generation.
            changed = {**annotated(deployment, {REVISION: revision}), "status": status}
            rollout.deployment = await self.client.update(self.resource, changed, "status")
        deadline = rollout.draft.deadline
        if deadline is not None and deadline > self.clock.now():
            self.queue.requeue_at(key_of(deployment), deadline)

    async def _trim_history(self, rollout: _Rollout) -> None:
        kept = [each for each in rollout.old if not is_deleting(each)]
        excess = max(0, len(kept) - rollout.deployment["spec"]["revisionHistoryLimit"])
        for replica_set in kept[:excess]:
            if not size(replica_set) and not replica_set["status"]["replicas"]:
                await remove(self.client, _SETS, replica_set)
