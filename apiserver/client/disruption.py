"""Deletes a pod on the cluster's own account, with the condition by which a Job tells that from a failure."""

from apiserver.client.objects import key_of
from apiserver.client.protocols import Client
from apiserver.client.writes import remove
from apiserver.meta import Object
from apiserver.meta.conditions import with_condition
from apiserver.meta.errors import ApiError


async def disrupt(client: Client, pod: Object, reason: str, message: str, now: float) -> None:
    """The pod gets its grace period. One that has gone already is no error."""

    def mark(current: Object) -> None:
        if current["metadata"]["uid"] == pod["metadata"]["uid"]:
            current["status"] = disrupted(current, reason, message, now)

    namespace, name = key_of(pod)
    try:
        await client.change("pods", name, namespace, mark, "status")
    except ApiError as error:
        if error.reason != "NotFound":
            raise
    await remove(client, "pods", pod)


def disrupted(pod: Object, reason: str, message: str, now: float) -> Object:
    """A copy of a pod's status with the condition DisruptionTarget."""
    target = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": reason,
        "message": message,
        "lastProbeTime": None,
        "observedGeneration": pod["metadata"].get("generation", 1),
    }
    return {**pod["status"], "conditions": with_condition(pod["status"].get("conditions", []), target, now)}
