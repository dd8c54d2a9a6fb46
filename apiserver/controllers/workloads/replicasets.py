"""Keeps a ReplicaSet's or a ReplicationController's number of pods."""

from apiserver.apis.shared.pod.spec import is_ready
from apiserver.controllers.cluster import is_deleting, with_condition
from apiserver.controllers.workloads.owning import PODS, Owning, is_active, most_expendable_first, pod_from
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.selectors import LabelSelector, from_object

# In one go, during which requests wait. The pods that were made or deleted queue their owner for the next.
_BURST = 50


class ReplicaSets(Owning):
    resource, kind = "replicasets.apps", "ReplicaSet"

    async def reconcile(self, obj: Object) -> None:
        pods = list(filter(is_active, await self.claim(obj, PODS)))
        lacking = 0 if is_deleting(obj) else obj["spec"]["replicas"] - len(pods)
        conditions = [each for each in obj["status"].get("conditions", ()) if each["type"] != "ReplicaFailure"]
        try:
            for _ in range(min(lacking, _BURST)):
                pods.append(await self.create_for(obj, PODS, pod_from(obj["spec"]["template"], obj)))
        except ApiError as error:
            # The first message stands: each refusal names another pod, and would change the status for ever.
            if len(conditions) == len(obj["status"].get("conditions", ())):
                failure = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"}
                conditions = with_condition(conditions, {**failure, "message": error.message}, self.clock.now())
            else:
                conditions = obj["status"]["conditions"]
            await self._report(obj, pods, conditions)
            raise
        for pod in most_expendable_first(pods)[: min(-lacking, _BURST)] if lacking < 0 else ():
            await self.cluster.remove(PODS, pod)
            pods.remove(pod)
        await self._report(obj, pods, conditions)

    async def _report(self, obj: Object, pods: list[Object], conditions: list[Object]) -> None:
        wanted = obj["spec"]["template"]["metadata"].get("labels", {}).items()
        status = {
            "replicas": len(pods),
            "fullyLabeledReplicas": sum(wanted <= pod["metadata"].get("labels", {}).items() for pod in pods),
            "readyReplicas": sum(map(is_ready, pods)),
            "availableReplicas": sum(self.is_available(obj, pod) for pod in pods),
            "observedGeneration": obj["metadata"].get("generation", 0),
            "conditions": conditions,
        }
        await self.cluster.set_status(self.resource, obj, status)


class ReplicationControllers(ReplicaSets):
    resource, kind = "replicationcontrollers", "ReplicationController"

    def selector(self, owner: Object) -> LabelSelector:
        return from_object({"matchLabels": owner["spec"]["selector"]})


CONTROLLERS = (ReplicaSets, ReplicationControllers)
