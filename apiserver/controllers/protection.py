"""Releases the finalizers that keep claims, volumes and attribute classes for as long as they are in use."""

from apiserver.client.indexes import by_claim
from apiserver.client.objects import is_deleting, key_of
from apiserver.client.protocols import Index, IndexFunction
from apiserver.client.writes import drop_finalizer
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.controllers.unused_claims import UnusedClaims
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.well_known import CLAIMS, VOLUMES


class Protection(Controller):
    finalizer: str
    # The resources whose objects can use one of these, each with the index by what they use: "NAMESPACE/NAME".
    users: dict[str, IndexFunction] = {}

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._indexes: list[Index] = []

    def is_in_use(self, obj: Object, users: list[Object]) -> bool:
        return bool(users)

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if new and is_deleting(new):
            self.queue.add(key_of(new))

    async def reconcile(self, obj: Object) -> None:
        if not is_deleting(obj) or self.finalizer not in obj["metadata"].get("finalizers", ()):
            return
        # Users are followed only from the first deletion on, since that means decoding every pod.
        if not self._indexes:
            self._indexes = [self._follow(resource, function) for resource, function in self.users.items()]
        # Another worker may only just have declared them.
        await self.informers.sync()
        users = [user for index in self._indexes for user in index.objects("/".join(key_of(obj)))]
        if not self.is_in_use(obj, users):
            await drop_finalizer(self.client, self.resource, obj, self.finalizer)

    def _follow(self, resource: str, function: IndexFunction) -> Index:
        def on_user_change(old: Object | None, new: Object | None) -> None:
            if old is None:
                return
            for used in function(old):
                namespace, _, name = used.partition("/")
                self.on_change(None, self.informer.get(name, namespace))

        return self.watch(resource, on_user_change).index(function)


class ClaimProtection(Protection):
    resource = CLAIMS
    component = "persistentvolumeclaim-protection-controller"
    finalizer = "kubernetes.io/pvc-protection"
    users = {"pods": by_claim}

    def is_in_use(self, obj: Object, users: list[Object]) -> bool:
        placed = (pod for pod in users if "nodeName" in pod["spec"])
        return any(pod["metadata"].get("deletionGracePeriodSeconds") != 0 for pod in placed)


class VolumeProtection(Protection):
    resource = VOLUMES
    component = "persistentvolume-protection-controller"
    finalizer = "kubernetes.io/pv-protection"

    def is_in_use(self, obj: Object, users: list[Object]) -> bool:
        return bool(obj["status"].get("phase") == "Bound")


def _by_attributes_class(user: Object) -> list[str]:
    names = (
        at(user, "spec", "volumeAttributesClassName"),
        at(user, "status", "currentVolumeAttributesClassName"),
        at(user, "status", "modifyVolumeStatus", "targetVolumeAttributesClassName"),
    )
    return [f"/{name}" for name in names if name]


class AttributesClassProtection(Protection):
    resource = "volumeattributesclasses.storage.k8s.io"
    component = "volumeattributesclass-protection-controller"
    finalizer = "kubernetes.io/vac-protection"
    users = {CLAIMS: _by_attributes_class, VOLUMES: _by_attributes_class}


CONTROLLERS = (ClaimProtection, VolumeProtection, AttributesClassProtection, UnusedClaims)
