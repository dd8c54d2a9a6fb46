"""A new claim that names no StorageClass gets the default one."""

from apiserver.admission.default_class import newest
from apiserver.admission.plugin import Plugin
from apiserver.apis.core.persistentvolumeclaims import storage_class_of
from apiserver.apis.storage.storageclasses import is_default
from apiserver.registry.calls import Attempt


class DefaultStorageClass(Plugin):
    async def mutate(self, attempt: Attempt) -> None:
        if attempt.operation == "CREATE" and attempt.new and storage_class_of(attempt.new) is None:
            classes = await self.context.client.select("storageclasses", recent=True)
            if name := newest(filter(is_default, classes)):
                attempt.new["spec"]["storageClassName"] = name
