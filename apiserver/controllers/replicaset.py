"""Keeps a ReplicaSet's or a ReplicationController's number of pods."""

from collections.abc import Hashable, Iterator

from apiserver.apis.shared.pod.spec import is_finished, is_ready
from apiserver.client.objects import is_deleting, labels_of
from apiserver.controller import BURST
from apiserver.controllers.shared.groups import Groups
from apiserver.controllers.shared.pod_owner import PodOwner
from apiserver.controllers.shared.pods import most_expendable, pod_from, rank_of
from apiserver.meta import Object
from apiserver.meta.conditions import condition, with_condition
from apiserver.meta.errors import ApiError

_FAILURE = "ReplicaFailure"
# Each is a field of the status, and the group of pods that it counts.
_COUNTS = ("replicas", "fullyLabeledReplicas", "readyReplicas", "availableReplicas")
_TERMINATING = "terminatingReplicas"


def _node_group(pod: Object) -> Hashable:
    return "node", pod["spec"].get("nodeName")


class ReplicaSetController(PodOwner):
    resource = "replicasets.apps"
    component = "replicaset-controller"

    def classify(self, owner: Object, pod: Object) -> Iterator[Hashable]:
        if is_finished(pod):
            return
        if is_deleting(pod):
            yield _TERMINATING
            return
        yield from ("replicas", rank_of(pod, self.context.release), _node_group(pod))
        if labels_of(owner["spec"]["template"]).items() <= labels_of(pod).items():
            yield "fullyLabeledReplicas"
        if is_ready(pod):
            yield "readyReplicas"
        if self.is_available(owner, pod):
            yield "availableReplicas"

    async def reconcile(self, obj: Object) -> None:
        pods = await self.claim_pods(obj, labels_of(obj["spec"]["template"]))
        lacking = 0 if is_deleting(obj) else obj["spec"]["replicas"] - pods.count("replicas")
        try:
            if lacking > 0:
                room = self.room_for_pods(obj, lacking, obj["spec"]["replicas"])
                await self.create_pods(obj, (pod_from(obj["spec"]["template"], obj) for _ in range(room)))
            elif lacking < 0:
                surplus = most_expendable(pods, min(-lacking, BURST), lambda pod: pods.count(_node_group(pod)))
                await self.delete_pods(obj, surplus)
        except ApiError as error:
            reason = "FailedCreate" if lacking > 0 else "FailedDelete"
            await self._report(obj, pods, {"reason": reason, "message": error.message})
            raise
        await self._report(obj, pods, None)

    async def _report(self, obj: Object, pods: Groups[Object], failure: Object | None) -> None:
        conditions = obj["status"].get("conditions", [])
        if not failure:
            conditions = [each for each in conditions if each["type"] != _FAILURE]
        # The first message stands: each refusal names another pod, and would change the status for ever.
        elif not condition(obj, _FAILURE):
            conditions = with_condition(conditions, {"type": _FAILURE, "status": "True", **failure}, self.clock.now())
        status: Object = {name: pods.count(name) for name in _COUNTS}
        if obj["kind"] == "ReplicaSet" and self.context.release.has("DeploymentReplicaSetTerminatingReplicas"):
            status[_TERMINATING] = pods.count(_TERMINATING)
        status["observedGeneration"] = obj["metadata"].get("generation", 0)
        status["conditions"] = conditions
        await self.client.update_status(self.resource, obj, status)


class ReplicationManager(ReplicaSetController):
    resource = "replicationcontrollers"
    component = "replication-controller"


CONTROLLERS = (ReplicaSetController, ReplicationManager)
