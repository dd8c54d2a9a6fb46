"""VolumeAttachments."""

from apiserver.apis.shared.volume_spec import csi_driver_name, default_volume_spec, inline_volume_spec
from apiserver.apis.storage.storageclasses import small_map
from apiserver.meta import Object, names
from apiserver.meta.checks import all_of, fields, immutable, max_bytes, non_negative, required
from apiserver.meta.problems import Problems, forbidden, missing
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Status
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation


def _one_source(source: Object) -> Problems:
    why = "must specify exactly one of inlineVolumeSpec and persistentVolumeName"
    if len(source) != 1:
        return [forbidden("", why) if source else missing("", why)]
    if source.get("persistentVolumeName") == "":
        return [missing("persistentVolumeName")]
    return fields(inlineVolumeSpec=inline_volume_spec)(source)


_error = fields(message=max_bytes(1024), errorCode=non_negative)
_status = fields(attachmentMetadata=small_map, attachError=_error, detachError=_error)
_ATTACHMENT = fields(spec=fields(attacher=required(), source=_one_source, nodeName=names.dns_subdomain), status=_status)
# Attachments from before these rules can still be updated.
_NEW = all_of(
    _ATTACHMENT, fields(spec=fields(attacher=csi_driver_name, source=fields(persistentVolumeName=names.dns_subdomain)))
)
_FIXED = immutable("spec")


class AttachmentStatus(Status):
    keeps_metadata = ("labels", "annotations", "finalizers", "ownerReferences", "deletionTimestamp")


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_ATTACHMENT(obj), *_FIXED(obj, old)]


class VolumeAttachments(Strategy):
    updates_unconditionally = False
    subresources = {"status": AttachmentStatus(_status)}
    table = Table(
        NAME,
        Column("Attacher", value_at("spec.attacher"), format="name"),
        Column("PV", value_at("spec.source.persistentVolumeName")),
        Column("Node", value_at("spec.nodeName")),
        Column("Attached", value_at("status.attached"), type="boolean"),
        AGE,
    )
    validation = Validation(_NEW, _validate_update)
    deletion = Deletion(returns_object=True)

    def default(self, obj: Object) -> None:
        default_volume_spec(obj["spec"]["source"].get("inlineVolumeSpec", {}))


STRATEGY = VolumeAttachments
