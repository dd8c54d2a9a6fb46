"""PersistentVolumes."""

from collections.abc import Iterable

from apiserver.apis.core.persistentvolumeclaims import (
    UNSET,
    access_modes_text,
    phase_cell,
)
from apiserver.apis.shared.classes import (
    STORAGE_CLASS_ANNOTATION,
    storage_class_of,
)
from apiserver.apis.shared.pod.warnings import DEPRECATED_NODE_LABELS
from apiserver.apis.shared.volume_spec import SOURCES, default_volume_spec, volume_spec
from apiserver.attributes import Attributes
from apiserver.codec import json
from apiserver.meta import Object
from apiserver.meta.checks import at, fields
from apiserver.meta.problems import Problems, forbidden, invalid
from apiserver.meta.times import timestamp
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Status
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

_MOUNT_OPTIONS = "volume.beta.kubernetes.io/mount-options"
_TAKE_MOUNT_OPTIONS = {
    *("gcePersistentDisk", "awsElasticBlockStore", "glusterfs", "nfs", "rbd", "quobyte", "iscsi", "cinder", "cephfs"),
    *("azureFile", "vsphereVolume", "azureDisk", "photonPersistentDisk"),
}
_DEPRECATED_SOURCES = ("cephfs", "photonPersistentDisk", "scaleIO", "storageos", "glusterfs", "rbd")
_LONGEST_ISCSI_INTERFACE = 64
_PHASE_TIME = "lastPhaseTransitionTime"


def node_label_warnings(path: str, keys: Iterable[str]) -> list[str]:
    deprecated = (key for key in keys if key in DEPRECATED_NODE_LABELS)
    return [f'{path}: {key} is deprecated: use "{DEPRECATED_NODE_LABELS[key]}"' for key in deprecated]


def _node_terms(spec: Object) -> list[Object]:
    return at(spec, "nodeAffinity", "required", "nodeSelectorTerms") or []


def _fits_metadata(volume: Object) -> Problems:
    spec = volume["spec"]
    metadata = volume["metadata"]
    if _MOUNT_OPTIONS in metadata.get("annotations", ()) and _TAKE_MOUNT_OPTIONS.isdisjoint(spec):
        yield forbidden(f"metadata.annotations.{_MOUNT_OPTIONS}", "this volume type takes no mount options")
    portal = at(spec, "iscsi", "targetPortal")
    too_long = portal and len(f"{metadata.get('name', '')}:{portal}") > _LONGEST_ISCSI_INTERFACE
    if too_long and "initiatorName" in spec["iscsi"]:
        why = f"NAME:PORTAL may have {_LONGEST_ISCSI_INTERFACE} characters, given an initiator"
        yield invalid("spec.iscsi.targetportal", portal, why)


def _source_stays(spec: Object, old: Object) -> bool:
    """A CSI volume may gain the secret for expanding it."""
    if "csi" in spec and "csi" in old and "controllerExpandSecretRef" not in old["csi"]:
        spec = {**spec, "csi": {key: value for key, value in spec["csi"].items() if key != "controllerExpandSecretRef"}}
    return all(spec.get(name) == old.get(name) for name in SOURCES)


def _affinity_stays(spec: Object, old: Object) -> bool:
    """Once set, it may only move from a deprecated label to its successor."""
    wanted = json.deep_copy(old)
    for term, new_term in zip(_node_terms(wanted), _node_terms(spec), strict=False):
        for before, after in zip(term.get("matchExpressions", ()), new_term.get("matchExpressions", ()), strict=False):
            if "beta." in before["key"] and DEPRECATED_NODE_LABELS.get(before["key"]) == after["key"]:
                before["key"] = after["key"]
    return "nodeAffinity" not in old or spec.get("nodeAffinity") == wanted["nodeAffinity"]


def _claim_cell(volume: Object, _: float) -> str:
    claim = volume["spec"].get("claimRef")
    return "" if claim is None else f"{claim.get('namespace', '')}/{claim.get('name', '')}"


_VOLUME = fields(_fits_metadata, spec=volume_spec)


class VolumeStatus(Status):
    def prepare(self, obj: Object, old: Object, attributes: Attributes) -> None:
        super().prepare(obj, old, attributes)
        status = obj["status"]
        before = old["status"]
        if status["phase"] == before["phase"]:
            if _PHASE_TIME in before:
                status.setdefault(_PHASE_TIME, before[_PHASE_TIME])
        elif status.get(_PHASE_TIME) in (None, before.get(_PHASE_TIME)):
            status[_PHASE_TIME] = timestamp(attributes.now)


def _validate_update(obj: Object, old: Object) -> Problems:
    spec = obj["spec"]
    before = old["spec"]
    yield from _VOLUME(obj)
    if not _source_stays(spec, before):
        yield forbidden("spec.persistentvolumesource", "a volume's source is immutable after creation")
    if spec["volumeMode"] != before["volumeMode"]:
        yield invalid("volumeMode", spec["volumeMode"], "field is immutable")
    if not _affinity_stays(spec, before):
        yield invalid("nodeAffinity", spec.get("nodeAffinity"), "field is immutable")
    if "volumeAttributesClassName" in before and "volumeAttributesClassName" not in spec:
        yield forbidden("spec.volumeAttributesClassName", "may not be removed once set")


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    spec = obj["spec"]
    for key, field in ((STORAGE_CLASS_ANNOTATION, "storageClassName"), (_MOUNT_OPTIONS, "mountOptions")):
        if key in obj["metadata"].get("annotations", ()):
            yield f"metadata.annotations[{key}]: deprecated: use spec.{field}"
    if spec["persistentVolumeReclaimPolicy"] == "Recycle":
        yield "spec.persistentVolumeReclaimPolicy: Recycle is deprecated: use dynamic provisioning"
    for position, term in enumerate(_node_terms(spec)):
        for index, expression in enumerate(term.get("matchExpressions", ())):
            path = f"spec.nodeAffinity.required.nodeSelectorTerms[{position}].matchExpressions[{index}].key"
            yield from node_label_warnings(path, [expression["key"]])
    yield from (f"spec.{name}: deprecated, and no longer functional" for name in _DEPRECATED_SOURCES if name in spec)


class PersistentVolumes(Strategy):
    subresources = {"status": VolumeStatus()}
    table = Table(
        NAME,
        Column("Capacity", value_at("spec.capacity.storage", "0")),
        Column("Access Modes", lambda obj, _: access_modes_text(obj["spec"])),
        Column("Reclaim Policy", value_at("spec.persistentVolumeReclaimPolicy")),
        Column("Status", phase_cell),
        Column("Claim", _claim_cell),
        Column("StorageClass", lambda obj, _: storage_class_of(obj) or ""),
        Column("VolumeAttributesClass", value_at("spec.volumeAttributesClassName", UNSET)),
        Column("Reason", value_at("status.reason")),
        AGE,
        Column("VolumeMode", value_at("spec.volumeMode", UNSET), priority=1),
    )
    validation = Validation(_VOLUME, _validate_update, warnings=_warnings)
    deletion = Deletion(returns_object=True)

    def default(self, obj: Object) -> None:
        obj["status"].setdefault("phase", "Pending")
        obj["spec"].setdefault("persistentVolumeReclaimPolicy", "Retain")
        obj["spec"].setdefault("volumeMode", "Filesystem")
        default_volume_spec(obj["spec"])

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        obj["status"] = {"phase": "Pending", _PHASE_TIME: timestamp(attributes.now)}


STRATEGY = PersistentVolumes
