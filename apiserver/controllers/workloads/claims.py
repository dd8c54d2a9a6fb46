"""Binds each claim to a volume that fits it or to a new one, and reclaims the volumes of deleted claims."""

from fractions import Fraction

from apiserver.cacher.records import Record
from apiserver.context import Context
from apiserver.controllers.cluster import annotated, is_deleting, key_of, reference_to
from apiserver.controllers.controller import Controller
from apiserver.controllers.workloads.owning import PODS, controlled_by
from apiserver.meta import Object
from apiserver.meta.quantity import amount
from apiserver.meta.selectors import from_object, matches_labels

CLAIMS = "persistentvolumeclaims"
VOLUMES = "persistentvolumes"

_CLASSES = "storageclasses.storage.k8s.io"
_BY_HAND = "kubernetes.io/no-provisioner"
_PROVISIONED_BY = {"pv.kubernetes.io/provisioned-by": "apiserver.test/simulated"}


def _size(volume: Object) -> Fraction:
    return amount(volume["spec"]["capacity"]["storage"])


def _is_reserved_for(volume: Object, claim: Object) -> bool:
    reference = volume["spec"].get("claimRef", {})
    is_named = (reference.get("namespace"), reference.get("name")) == key_of(claim)
    return is_named and reference.get("uid") in (None, claim["metadata"]["uid"])


def _fits(volume: Object, claim: Object) -> bool:
    offered, asked = volume["spec"], claim["spec"]
    return (
        ("claimRef" not in offered or _is_reserved_for(volume, claim))
        and not is_deleting(volume)
        and asked.get("volumeName") in (None, volume["metadata"]["name"])
        and offered.get("storageClassName", "") == asked.get("storageClassName", "")
        and offered["volumeMode"] == asked["volumeMode"]
        and set(asked["accessModes"]) <= set(offered["accessModes"])
        and _size(volume) >= amount(asked["resources"]["requests"]["storage"])
        and matches_labels(from_object(asked.get("selector", {})), volume["metadata"].get("labels"))
    )


class Claims(Controller):
    resource = CLAIMS

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.follows |= dict.fromkeys((VOLUMES, _CLASSES), self._notice_supply)

    def notice(self, record: Record) -> None:
        if b'"phase":"Bound"' not in record.value:
            super().notice(record)

    def _notice_supply(self, record: Record) -> None:
        self.catch_up()

    async def reconcile(self, obj: Object) -> None:
        if obj["status"].get("phase") != "Pending" or is_deleting(obj):
            return
        fitting = [volume for volume in await self.cluster.objects(VOLUMES) if _fits(volume, obj)]
        fitting.sort(key=lambda volume: (not _is_reserved_for(volume, obj), _size(volume)))
        if not (volume := fitting[0] if fitting else await self._provision(obj)):
            return
        volume = await self.cluster.save(
            VOLUMES, volume, {**volume, "spec": {**volume["spec"], "claimRef": reference_to(obj)}}
        )
        bound = annotated(obj, {"pv.kubernetes.io/bind-completed": "yes"})
        obj = await self.cluster.save(CLAIMS, obj, {**bound, "spec": {**obj["spec"], "volumeName": key_of(volume)[1]}})
        granted = {name: volume["spec"][name] for name in ("accessModes", "capacity")}
        await self.cluster.set_status(CLAIMS, obj, {**obj["status"], "phase": "Bound", **granted})

    async def _provision(self, claim: Object) -> Object | None:
        """A claim that names no class gets a volume too, as it would in a cluster that has a default class."""
        asked, name = claim["spec"], claim["spec"].get("storageClassName")
        class_ = await self.cluster.recent(_CLASSES, name) if name else None
        if name and not class_:
            await self.cluster.warn(claim, "ProvisioningFailed", f'storageclass.storage.k8s.io "{name}" not found')
            return None
        if name == "" or "volumeName" in asked or "selector" in asked or (class_ or {}).get("provisioner") == _BY_HAND:
            return None
        volume = f"pvc-{claim['metadata']['uid']}"
        spec = {
            **{field: asked[field] for field in ("accessModes", "volumeMode", "storageClassName") if field in asked},
            "capacity": {"storage": asked["resources"]["requests"]["storage"]},
            "persistentVolumeReclaimPolicy": class_["reclaimPolicy"] if class_ else "Delete",
            "hostPath": {"path": f"/simulated/{volume}"},
            "claimRef": reference_to(claim),
        }
        return await self.cluster.create(
            VOLUMES, {"metadata": {"name": volume, "annotations": _PROVISIONED_BY}, "spec": spec}
        )


class Volumes(Controller):
    resource = VOLUMES

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.follows[CLAIMS] = self._notice_claim

    def _notice_claim(self, record: Record) -> None:
        if volume := record.decode()["spec"].get("volumeName"):
            self.queue(("", volume))

    async def reconcile(self, obj: Object) -> None:
        reference, phase = obj["spec"].get("claimRef", {}), "Available"
        if "uid" in reference:
            claim = await self.cluster.get(CLAIMS, reference.get("name", ""), reference.get("namespace", ""))
            phase = "Bound" if claim and _is_reserved_for(obj, claim) else "Released"
        obj = await self.cluster.set_status(VOLUMES, obj, {**obj["status"], "phase": phase})
        if phase == "Released" and obj["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
            await self.cluster.remove(VOLUMES, obj)


class EphemeralClaims(Controller):
    """Makes the claims that a pod describes in its own volumes."""

    resource = PODS

    def notice(self, record: Record) -> None:
        if b'"ephemeral":{' in record.value:
            super().notice(record)

    async def reconcile(self, obj: Object) -> None:
        namespace, pod = key_of(obj)
        for volume in () if is_deleting(obj) else obj["spec"].get("volumes", ()):
            name = f"{pod}-{volume['name']}"
            if "ephemeral" in volume and not await self.cluster.recent(CLAIMS, name, namespace):
                template = volume["ephemeral"]["volumeClaimTemplate"]
                own = {"namespace": namespace, "name": name, "ownerReferences": [controlled_by(obj)]}
                await self.cluster.create(
                    CLAIMS, {"metadata": {**template["metadata"], **own}, "spec": template["spec"]}
                )


CONTROLLERS = (Claims, Volumes, EphemeralClaims)
