"""Makes the claims that a pod describes in its own volumes. They go with the pod, which owns them."""

from apiserver.apis.shared.volume_binding import claim_id, not_the_owner
from apiserver.client.indexes import by_claim
from apiserver.client.objects import controlled_by, controller_of, is_deleting, key_of
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.well_known import CLAIMS


class EphemeralVolumes(Controller):
    resource = "pods"
    component = "ephemeral_volume"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._users = self.informer.index(by_claim)
        self._claims = self.watch(CLAIMS, self._on_claim)

    def on_change(self, old: Object | None, new: Object | None) -> None:
        # A pod's volumes never change.
        if new and not old and _ephemeral_volumes(new):
            self.queue.add(key_of(new))

    def _on_claim(self, old: Object | None, new: Object | None) -> None:
        if old and not new:
            for key in self._users.keys(claim_id(old)):
                self.queue.add(key)

    async def reconcile(self, obj: Object) -> None:
        if is_deleting(obj):
            return
        for volume in _ephemeral_volumes(obj):
            try:
                await self._provide(obj, volume)
            except ApiError as error:
                self._complain(obj, volume, error.message)
                raise

    async def _provide(self, pod: Object, volume: Object) -> None:
        namespace, pod_name = key_of(pod)
        name = f"{pod_name}-{volume['name']}"
        claim = self._claims.get(name, namespace)
        if claim is None:
            template = volume["ephemeral"]["volumeClaimTemplate"]
            own = {"namespace": namespace, "name": name, "ownerReferences": [controlled_by(pod)]}
            await self.client.create(CLAIMS, {"metadata": {**template["metadata"], **own}, "spec": template["spec"]})
        elif controller_of(claim).get("uid") != pod["metadata"]["uid"]:
            self._complain(pod, volume, not_the_owner(claim, pod))

    def _complain(self, pod: Object, volume: Object, why: str) -> None:
        self.events.warning(pod, "FailedBinding", f"ephemeral volume {volume['name']}: {why}")


def _ephemeral_volumes(pod: Object) -> list[Object]:
    return [volume for volume in pod["spec"].get("volumes", ()) if "ephemeral" in volume]
