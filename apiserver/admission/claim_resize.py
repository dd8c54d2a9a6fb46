"""A claim may grow only if its StorageClass allows that."""

from apiserver.admission.plugin import Plugin
from apiserver.apis.shared.classes import requested_size, storage_class_of
from apiserver.attributes import Attributes
from apiserver.meta import errors


class PersistentVolumeClaimResize(Plugin):
    async def validate(self, attributes: Attributes) -> None:
        claim = attributes.new
        old = attributes.old
        if attributes.subresource or not claim or not old or requested_size(claim) <= requested_size(old):
            return
        name = storage_class_of(claim)
        storage_class = await self.context.client.recent("storageclasses", name) if name else None
        if not storage_class or not storage_class.get("allowVolumeExpansion"):
            why = "only dynamically provisioned pvc can be resized, if its StorageClass has allowVolumeExpansion"
            raise errors.forbidden(attributes.resource, attributes.name, why)
