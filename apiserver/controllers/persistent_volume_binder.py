"""Binds each claim to a volume that suits it or to a new one, and reclaims the volumes of deleted claims.

A binding is written to the volume first, and to the claim last. So one that was cut short is found and finished.
"""

from apiserver.apis.shared import volume_binding
from apiserver.apis.shared.classes import is_default_storage_class, requested_size, storage_class_of
from apiserver.apis.shared.pod.spec import is_finished
from apiserver.apis.shared.volume_binding import (
    BIND_COMPLETED,
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    STORAGE_CLASSES,
    claim_id,
    is_reserved_for,
)
from apiserver.client.indexes import by_claim, claim_names
from apiserver.client.objects import annotated, annotation, is_deleting, key_of, labels_of, with_metadata
from apiserver.client.protocols import Client, Key
from apiserver.client.writes import remove, save
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.controllers.ephemeral_volume import EphemeralVolumes
from apiserver.controllers.provisioner import Provisioner, is_provisioned
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.well_known import CLAIMS, VOLUMES

_COMPONENT = "persistentvolume-controller"


def _unbound_by_class(claim: Object) -> list[str]:
    return [] if "volumeName" in claim["spec"] else [storage_class_of(claim) or ""]


def _by_volume(claim: Object) -> list[str]:
    return [claim["spec"]["volumeName"]] if "volumeName" in claim["spec"] else []


class ClaimBinder(Controller):
    resource = CLAIMS
    component = _COMPONENT

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._unbound = self.informer.index(_unbound_by_class)
        self._by_volume = self.informer.index(_by_volume)
        self._volumes = self.watch(VOLUMES, self._on_volume)
        self._reserved = self._volumes.index(volume_binding.by_claim_ref)
        self._free = self._volumes.index(volume_binding.free_by_class)
        self._classes = self.watch(STORAGE_CLASSES, self._on_class)
        self._users = self.watch("pods", self._on_pod).index(by_claim)
        self._provisioner = Provisioner(self.client, self.events, self.informers.informer("nodes"))
        # The volumes that a worker is binding, each with the claims that have passed it over meanwhile.
        # Otherwise all the workers would race for the best volume.
        self._being_taken: dict[str, set[Key]] = {}

    def _on_volume(self, old: Object | None, new: Object | None) -> None:
        volume = new or old
        assert volume
        for key in self._by_volume.keys(volume["metadata"]["name"]):
            self.queue.add(key)
        if reference := volume["spec"].get("claimRef"):
            self.queue.add((reference.get("namespace", ""), reference.get("name", "")))
        elif new and (old is None or old["spec"] != new["spec"] or labels_of(old) != labels_of(new)):
            self._queue_unbound(storage_class_of(new) or "")

    def _on_class(self, old: Object | None, new: Object | None) -> None:
        if new:
            self._queue_unbound(new["metadata"]["name"])
            self._queue_unbound("")

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        if new and not old:
            for name in claim_names(new):
                self.queue.add((new["metadata"]["namespace"], name))

    def _queue_unbound(self, class_name: str) -> None:
        for key in self._unbound.keys(class_name):
            self.queue.add(key)

    async def reconcile(self, obj: Object) -> None:
        if annotation(obj, BIND_COMPLETED):
            await self._check_binding(obj)
        elif obj["status"].get("phase") != "Pending" or is_deleting(obj):
            # Any other phase was written by a test, and is kept.
            return
        elif "volumeName" in obj["spec"]:
            await self._bind_to_named(obj)
        else:
            await self._find_volume(obj)

    async def _find_volume(self, claim: Object) -> None:
        storage_class = self._classes.get(storage_class_of(claim) or "")
        is_late = volume_binding.waits_for_consumer(storage_class)
        volume = volume_binding.reserved_volume(self._reserved.objects(claim_id(claim)), claim)
        if not volume and not is_late:
            volume = self._best_free_volume(claim)
        if volume:
            await self._take(volume, claim)
        elif storage_class_of(claim) is None and (default := self._default_class()):
            await self.client.update(CLAIMS, {**claim, "spec": {**claim["spec"], "storageClassName": default}})
        elif is_late and not annotation(claim, SELECTED_NODE):
            self._say_it_waits(claim)
        else:
            await self._provisioner.provision(claim, storage_class)

    async def _take(self, volume: Object, claim: Object) -> None:
        name = volume["metadata"]["name"]
        passed_over = self._being_taken.setdefault(name, set())
        try:
            await self._bind(volume, claim)
        except ApiError:
            for key in passed_over:
                self.queue.add(key)
            raise
        finally:
            self._being_taken.pop(name, None)

    def _best_free_volume(self, claim: Object) -> Object | None:
        no_waste = (len(claim["spec"]["accessModes"]), requested_size(claim))
        suitable = []
        for _, name in self._free.keys(storage_class_of(claim) or ""):
            volume = self._volumes.get(name)
            if name in self._being_taken:
                self._being_taken[name].add(key_of(claim))
            elif volume and volume_binding.suits(volume, claim):
                if volume_binding.waste(volume) == no_waste:
                    return volume
                suitable.append(volume)
        return min(suitable, key=volume_binding.waste, default=None)

    def _default_class(self) -> str:
        """A claim that was made before there was a default class gets it now. Of several, the newest holds."""
        defaults = [each["metadata"] for each in self._classes.objects() if is_default_storage_class(each)]
        return str(max(defaults, key=lambda metadata: metadata["creationTimestamp"])["name"]) if defaults else ""

    def _say_it_waits(self, claim: Object) -> None:
        users = self._users.objects(claim_id(claim))
        names = [pod["metadata"]["name"] for pod in users if "nodeName" not in pod["spec"] and not is_finished(pod)]
        if names:
            noun = "pod" if len(names) == 1 else "pods"
            self.events.normal(claim, "WaitForPodScheduled", f"waiting for {noun} {','.join(names)} to be scheduled")
        else:
            self.events.normal(claim, "WaitForFirstConsumer", "waiting for first consumer to be created before binding")

    async def _bind_to_named(self, claim: Object) -> None:
        name = claim["spec"]["volumeName"]
        volume = self._volumes.get(name)
        if volume is None:
            return
        if is_reserved_for(volume, claim):
            await self._bind(volume, claim)
        elif "claimRef" in volume["spec"]:
            self.events.warning(claim, "FailedBinding", f'volume "{name}" already bound to a different claim.')
        elif why := volume_binding.mismatch(volume, claim):
            self.events.warning(claim, "VolumeMismatch", f'Cannot bind to requested volume "{name}": {why}')
        else:
            await self._bind(volume, claim)

    async def _check_binding(self, claim: Object) -> None:
        volume = self._volumes.get(claim["spec"].get("volumeName", ""))
        if volume is None:
            await self._lose(claim, "ClaimLost", "Bound claim has lost its PersistentVolume")
        elif "claimRef" in volume["spec"] and not is_reserved_for(volume, claim):
            await self._lose(claim, "ClaimMisbound", "Two claims are bound to the same volume")
        else:
            await self._bind(volume, claim)
            if requested_size(claim) > volume_binding.capacity_of(volume):
                message = "waiting for an external controller to expand this PVC: simulated volumes do not grow"
                self.events.warning(claim, "ExternalExpanding", message)

    async def _lose(self, claim: Object, reason: str, message: str) -> None:
        if claim["status"].get("phase") != "Lost":
            await self.client.update_status(CLAIMS, claim, {"phase": "Lost"})
            self.events.warning(claim, reason, message)

    async def _bind(self, volume: Object, claim: Object) -> None:
        volume = await save(self.client, VOLUMES, volume, volume_binding.tied_to(volume, claim))
        await _set_phase(self.client, volume, "Bound")
        bound = annotated(claim, {BIND_COMPLETED: "yes"})
        if "volumeName" not in claim["spec"]:
            bound = annotated(bound, {BOUND_BY_CONTROLLER: "yes"})
            bound["spec"] = {**claim["spec"], "volumeName": volume["metadata"]["name"]}
        claim = await save(self.client, CLAIMS, claim, bound)
        if claim["status"].get("phase") != "Bound":
            granted = {name: volume["spec"][name] for name in ("accessModes", "capacity")}
            if attributes := volume["spec"].get("volumeAttributesClassName"):
                granted["currentVolumeAttributesClassName"] = attributes
            await self.client.update_status(CLAIMS, claim, {**claim["status"], "phase": "Bound", **granted})


class VolumeReclaimer(Controller):
    resource = VOLUMES
    component = _COMPONENT

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._reserved = self.informer.index(volume_binding.by_claim_ref)
        self._claims = self.watch(CLAIMS, self._on_claim)

    def _on_claim(self, old: Object | None, new: Object | None) -> None:
        if claim := new or old:
            for key in self._reserved.keys(claim_id(claim)):
                self.queue.add(key)

    async def reconcile(self, obj: Object) -> None:
        reference = obj["spec"].get("claimRef", {})
        if "uid" not in reference:
            await _set_phase(self.client, obj, "Available")
            return
        namespace = reference.get("namespace", "")
        name = reference.get("name", "")
        claim = self._claims.get(name, namespace)
        if not claim or not is_reserved_for(obj, claim):
            # Reclaiming cannot be undone, so the claim is read from storage and not from the informer.
            claim = await self.client.get(CLAIMS, name, namespace) if name and namespace else None
        if not claim or not is_reserved_for(obj, claim):
            await self._reclaim(obj)
        elif claim["spec"].get("volumeName") == key_of(obj)[1]:
            await _set_phase(self.client, obj, "Bound")
        elif "volumeName" in claim["spec"]:
            await self._give_up(obj)

    async def _give_up(self, volume: Object) -> None:
        """Unbinds or reclaims a volume whose claim has been bound to another one."""
        if is_provisioned(volume) and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
            await self._reclaim(volume)
        else:
            await self._free(volume)

    async def _reclaim(self, volume: Object) -> None:
        if volume["status"].get("phase") != "Failed":
            volume = await _set_phase(self.client, volume, "Released")
        policy = volume["spec"]["persistentVolumeReclaimPolicy"]
        if policy == "Delete":
            await remove(self.client, VOLUMES, volume)
        elif policy == "Recycle":
            await self._free(volume)
            self.events.normal(volume, "VolumeRecycled", "Volume recycled")

    async def _free(self, volume: Object) -> None:
        """Makes the volume available. A `claimRef` that a user wrote stays, for the next claim of that name."""
        spec = dict(volume["spec"])
        annotations = dict(volume["metadata"].get("annotations", {}))
        reference = spec.pop("claimRef")
        if not annotations.pop(BOUND_BY_CONTROLLER, None):
            spec["claimRef"] = {name: value for name, value in reference.items() if name != "uid"}
        await self.client.update(VOLUMES, {**with_metadata(volume, annotations=annotations), "spec": spec})


async def _set_phase(client: Client, volume: Object, phase: str) -> Object:
    return await client.update_status(VOLUMES, volume, {**volume["status"], "phase": phase})


CONTROLLERS = (ClaimBinder, VolumeReclaimer, EphemeralVolumes)
