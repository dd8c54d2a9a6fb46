"""A claim may grow only if its StorageClass allows that."""

from apiserver.admission.plugin import Plugin
from apiserver.apis.core.persistentvolumeclaims import requested_size, storage_class_of
from apiserver.meta import errors
from apiserver.registry.calls import Attempt


class PersistentVolumeClaimResize(Plugin):
    async def validate(self, attempt: Attempt) -> None:
        call, claim, old = attempt.call, attempt.new, attempt.old
        if call.subresource or not claim or not old or requested_size(claim) <= requested_size(old):
            return
        name = storage_class_of(claim)
        storage_class = await self.context.client.recent("storageclasses", name) if name else None
        if not storage_class or not storage_class.get("allowVolumeExpansion"):
            why = "only dynamically provisioned pvc can be resized, and its storageclass must support resize"
            raise errors.forbidden(call.resource, call.name, why)
