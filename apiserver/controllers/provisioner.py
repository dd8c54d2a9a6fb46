"""Stands in for every storage driver: makes the volume that a claim asks for. The volume binder calls it."""

from apiserver.apis.shared import placement, volume_binding
from apiserver.apis.shared.classes import storage_class_of
from apiserver.apis.shared.volume_binding import NO_PROVISIONER, SELECTED_NODE
from apiserver.client.events import Recorder
from apiserver.client.objects import annotated, annotation, labels_of
from apiserver.client.protocols import Client, Informer
from apiserver.client.writes import save
from apiserver.meta import Object
from apiserver.meta.well_known import CLAIMS, VOLUMES

_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_SIMULATED = "apiserver.test/simulated"
_PROVISIONER_ANNOTATIONS = ("volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner")
# The provisioner of kind and k3s, whose volumes are folders on one node.
_LOCAL_PATH = "rancher.io/local-path"
_COPIED_FROM_CLAIM = ("accessModes", "volumeMode", "volumeAttributesClassName")


def is_provisioned(volume: Object) -> bool:
    return bool(annotation(volume, _PROVISIONED_BY))


class Provisioner:
    def __init__(self, client: Client, events: Recorder, nodes: Informer) -> None:
        self._client = client
        self._events = events
        self._nodes = nodes

    async def provision(self, claim: Object, storage_class: Object | None) -> None:
        """Makes a volume that is reserved for the claim, or says in an Event why not.

        A claim that names no class gets one too, as it would in a cluster that has a default class.
        """
        class_name = storage_class_of(claim)
        if class_name == "" or (class_name is None and "selector" in claim["spec"]):
            message = "no persistent volumes available for this claim and no storage class is set"
            self._events.normal(claim, "FailedBinding", message)
        elif why := _obstacle(claim, storage_class):
            self._events.warning(claim, "ProvisioningFailed", why)
        else:
            if storage_class:
                claim = await self._hand_over(claim, storage_class["provisioner"])
            volume = await self._client.create(VOLUMES, self._volume_for(claim, storage_class or {}))
            message = f"Successfully provisioned volume {volume['metadata']['name']}"
            self._events.normal(claim, "ProvisioningSucceeded", message)

    async def _hand_over(self, claim: Object, provisioner: str) -> Object:
        marked = annotated(claim, dict.fromkeys(_PROVISIONER_ANNOTATIONS, provisioner))
        claim = await save(self._client, CLAIMS, claim, marked)
        message = f"Waiting for a volume to be created by the external provisioner '{provisioner}', which is simulated"
        self._events.normal(claim, "ExternalProvisioning", message)
        return claim

    def _volume_for(self, claim: Object, storage_class: Object) -> Object:
        asked = claim["spec"]
        name = f"pvc-{claim['metadata']['uid']}"
        spec = {
            **{field: asked[field] for field in _COPIED_FROM_CLAIM if field in asked},
            "storageClassName": storage_class_of(claim) or "",
            "capacity": {"storage": asked["resources"]["requests"]["storage"]},
            "persistentVolumeReclaimPolicy": storage_class.get("reclaimPolicy", "Delete"),
            "hostPath": {"path": f"/simulated/{name}"},
            "claimRef": volume_binding.reference_to_claim(claim),
        }
        if reach := self._reach(claim, storage_class):
            spec["nodeAffinity"] = {"required": reach}
        return {"metadata": {"name": name, "annotations": {_PROVISIONED_BY: _SIMULATED}}, "spec": spec}

    def _reach(self, claim: Object, storage_class: Object) -> Object | None:
        """The nodes that can mount the volume. One that is made for a pod stays in that pod's zone, as disks do."""
        node = self._nodes.get(annotation(claim, SELECTED_NODE))
        key = placement.HOSTNAME if storage_class.get("provisioner") == _LOCAL_PATH else placement.ZONE
        if node and key in labels_of(node):
            here = {"key": key, "operator": "In", "values": [labels_of(node)[key]]}
            return {"nodeSelectorTerms": [{"matchExpressions": [here]}]}
        return volume_binding.allowed_nodes(storage_class)


def _obstacle(claim: Object, storage_class: Object | None) -> str:
    class_name = storage_class_of(claim)
    if storage_class is None:
        return f'storageclass.storage.k8s.io "{class_name}" not found' if class_name else ""
    if storage_class["provisioner"] == NO_PROVISIONER:
        return f"no volume plugin matched name: {NO_PROVISIONER}"
    if storage_class["provisioner"] == _LOCAL_PATH:
        if set(claim["spec"]["accessModes"]) - {"ReadWriteOnce", "ReadWriteOncePod"}:
            return f"{_LOCAL_PATH} only supports the access modes ReadWriteOnce and ReadWriteOncePod"
        if claim["spec"].get("volumeMode") == "Block":
            return f"{_LOCAL_PATH} does not support block volume provisioning"
    return "claim Selector is not supported" if "selector" in claim["spec"] else ""
