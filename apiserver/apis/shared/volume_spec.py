"""The spec of a PersistentVolume, which a VolumeAttachment may also hold inline."""

import posixpath

from apiserver.apis.shared.claim_spec import access_modes, round_quantities, volume_mode
from apiserver.apis.shared.pod.affinity import node_selector
from apiserver.apis.shared.pod.environment import no_backsteps
from apiserver.apis.shared.pod.volume_sources import SOURCES as POD_SOURCES
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, all_of, at, entries, fields, max_bytes, never, one_of, required
from apiserver.meta.features import feature_is_on
from apiserver.meta.problems import Problems, forbidden, invalid, missing, under, unsupported
from apiserver.meta.quantity import amount

# Where upstream's paths differ from the fields' names: for a source's problems, and for a source too many.
_REPORTED_AS = {"gcePersistentDisk": "persistentDisk"}
_REFUSED_AS = {"cephfs": "cephFS"}
_NOT_INLINE = never("may not be specified for an inline volume")


def _not_empty(text: str) -> Problems:
    return () if text else [missing("")]


csi_driver_name = all_of(required(), max_bytes(63), lambda name: names.dns_subdomain(name.lower()))
_csi_secret = fields(name=required(names.dns_subdomain), namespace=required(names.dns_label))
_secret_elsewhere = fields(name=required(), namespace=required())

# Of several sources in one volume, the first in this order counts, and the others are refused.
SOURCES: dict[str, Check] = {
    **{name: POD_SOURCES[name] for name in ("hostPath", "gcePersistentDisk", "awsElasticBlockStore")},
    "glusterfs": all_of(POD_SOURCES["glusterfs"], fields(endpointsNamespace=names.dns_label)),
    **{name: POD_SOURCES[name] for name in ("flocker", "nfs", "rbd", "quobyte", "cephfs")},
    "iscsi": all_of(POD_SOURCES["iscsi"], fields(secretRef=fields(name=required()))),
    "cinder": fields(volumeID=required(), secretRef=_secret_elsewhere),
    **{name: POD_SOURCES[name] for name in ("fc", "flexVolume")},
    "azureFile": all_of(POD_SOURCES["azureFile"], fields(secretNamespace=_not_empty)),
    **{name: POD_SOURCES[name] for name in ("vsphereVolume", "photonPersistentDisk", "portworxVolume")},
    **{name: POD_SOURCES[name] for name in ("azureDisk", "scaleIO")},
    "local": fields(path=required(no_backsteps)),
    "storageos": fields(
        volumeName=required(names.dns_label), volumeNamespace=names.dns_label, secretRef=_secret_elsewhere
    ),
    "csi": fields(
        driver=csi_driver_name,
        volumeHandle=required(),
        controllerPublishSecretRef=_csi_secret,
        controllerExpandSecretRef=_csi_secret,
        nodePublishSecretRef=_csi_secret,
        nodeExpandSecretRef=_csi_secret,
    ),
}


def default_volume_spec(spec: Object) -> None:
    """The defaults that a VolumeAttachment's inline spec gets too."""
    round_quantities(spec, "capacity")
    if "hostPath" in spec:
        spec["hostPath"].setdefault("type", "")
    if "azureDisk" in spec:
        spec["azureDisk"].setdefault("readOnly", False)


def _one_source(spec: Object) -> Problems:
    present = [name for name in SOURCES if name in spec]
    if not present:
        yield missing("", "must specify a volume type")
    for name in present:
        # Upstream lets a flexVolume stand beside an earlier source.
        if name in (present[0], "flexVolume"):
            yield from under(_REPORTED_AS.get(name, name), SOURCES[name](spec[name]))
        else:
            yield forbidden(_REFUSED_AS.get(name, name), "may not specify more than 1 volume type")


def _local_volume_has_a_node(spec: Object) -> Problems:
    if next((name for name in SOURCES if name in spec), "") == "local" and "nodeAffinity" not in spec:
        yield missing("nodeAffinity", "a local volume requires node affinity")


def _root_is_not_recycled(spec: Object) -> Problems:
    path = at(spec, "hostPath", "path") or ""
    is_root = path.startswith("/") and not posixpath.normpath(path).strip("/")
    if is_root and spec.get("persistentVolumeReclaimPolicy") == "Recycle":
        yield forbidden("persistentVolumeReclaimPolicy", "may not be 'Recycle' for a hostPath mount of '/'")


def _attributes_class(spec: Object) -> Problems:
    if (name := spec.get("volumeAttributesClassName")) is not None and feature_is_on("VolumeAttributesClass"):
        yield from under("volumeAttributesClassName", required(names.dns_subdomain)(name))
        if "csi" not in spec:
            yield missing("csi", "has to be specified when using volumeAttributesClassName")


def non_negative_amount(text: str) -> Problems:
    return [invalid("", text, "must not be negative")] if amount(text) < 0 else ()


def _positive_amount(text: str) -> Problems:
    return [invalid("", text, "must be greater than zero")] if amount(text) <= 0 else ()


def _only_storage(spec: Object) -> Problems:
    capacity = spec.get("capacity", {})
    if list(capacity) != ["storage"]:
        yield unsupported("capacity", capacity, ["storage"])


def _only(value: str) -> Check:
    return lambda given: () if given == value else [forbidden("", f"may only be {value} for an inline volume")]


_COMMON = (_one_source, _local_volume_has_a_node, _root_is_not_recycled, _attributes_class)
volume_spec = fields(
    *_COMMON,
    _only_storage,
    accessModes=access_modes,
    capacity=required(entries(value=_positive_amount)),
    persistentVolumeReclaimPolicy=one_of("Delete", "Recycle", "Retain"),
    nodeAffinity=fields(required=required(node_selector)),
    storageClassName=names.dns_subdomain,
    volumeMode=volume_mode,
)
inline_volume_spec = fields(
    *_COMMON,
    accessModes=access_modes,
    csi=required(),
    persistentVolumeReclaimPolicy=_only("Retain"),
    volumeMode=_only("Filesystem"),
    **dict.fromkeys(("capacity", "claimRef", "nodeAffinity", "storageClassName"), _NOT_INLINE),
)
