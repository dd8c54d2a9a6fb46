"""Releases the finalizers that keep claims, volumes and attribute classes for as long as they are in use."""

from apiserver.cacher.records import Record
from apiserver.controllers.cluster import Key, is_deleting, key_of, may_be_deleting
from apiserver.controllers.controller import Controller
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.registry.strategy import Context

CLAIMS, VOLUMES = "persistentvolumeclaims", "persistentvolumes"


def claim_names(pod: Object) -> list[str]:
    volumes = pod["spec"].get("volumes", ())
    named = [volume["persistentVolumeClaim"]["claimName"] for volume in volumes if "persistentVolumeClaim" in volume]
    return named + [f"{pod['metadata']['name']}-{volume['name']}" for volume in volumes if "ephemeral" in volume]


class Protection(Controller):
    finalizer: str
    # The resources whose objects can use one of these.
    users: tuple[str, ...] = ()

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._held: set[Key] = set()
        self.follows |= dict.fromkeys(self.users, self._notice_user)

    async def is_in_use(self, obj: Object) -> bool:
        raise NotImplementedError

    def notice(self, record: Record) -> None:
        if may_be_deleting(record):
            super().notice(record)

    def _notice_user(self, record: Record) -> None:
        for key in self._held:
            self.queue(key)

    async def forget(self, key: Key) -> None:
        self._held.discard(key)

    async def reconcile(self, obj: Object) -> None:
        if is_deleting(obj) and self.finalizer in obj["metadata"].get("finalizers", ()):
            self._held.add(key_of(obj))
            if await self.is_in_use(obj):
                return
            await self.cluster.drop_finalizer(self.resource, obj, self.finalizer)
        self._held.discard(key_of(obj))


class ClaimProtection(Protection):
    resource, finalizer, users = CLAIMS, "kubernetes.io/pvc-protection", ("pods",)

    async def is_in_use(self, obj: Object) -> bool:
        namespace, name = key_of(obj)
        pods = await self.cluster.objects("pods", namespace, fields="spec.nodeName!=")
        return any(name in claim_names(pod) and pod["metadata"].get("deletionGracePeriodSeconds") != 0 for pod in pods)


class VolumeProtection(Protection):
    resource, finalizer = VOLUMES, "kubernetes.io/pv-protection"

    async def is_in_use(self, obj: Object) -> bool:
        return bool(obj["status"].get("phase") == "Bound")


class AttributesProtection(Protection):
    resource, finalizer = "volumeattributesclasses.storage.k8s.io", "kubernetes.io/vac-protection"
    users = (CLAIMS, VOLUMES)

    async def is_in_use(self, obj: Object) -> bool:
        paths = (
            ("spec", "volumeAttributesClassName"),
            ("status", "currentVolumeAttributesClassName"),
            ("status", "modifyVolumeStatus", "targetVolumeAttributesClassName"),
        )
        users = [user for resource in self.users for user in await self.cluster.objects(resource)]
        return any(at(user, *path) == obj["metadata"]["name"] for user in users for path in paths)


CONTROLLERS = (ClaimProtection, VolumeProtection, AttributesProtection)
