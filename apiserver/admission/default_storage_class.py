"""A new claim that names no StorageClass gets the default one."""

from apiserver.admission.default_class import DEFAULT, default_class
from apiserver.admission.plugin import Plugin
from apiserver.apis.shared.classes import (
    is_default_storage_class,
    storage_class_of,
)
from apiserver.attributes import Attributes
from apiserver.meta import Object


def _by_default(storage_class: Object) -> list[str]:
    return [DEFAULT] if is_default_storage_class(storage_class) else []


class DefaultStorageClass(Plugin):
    async def mutate(self, attributes: Attributes) -> None:
        obj = attributes.new
        if attributes.operation != "CREATE" or not obj:
            return
        if storage_class_of(obj) is not None:
            return
        if name := await default_class(self.context.informers.informer("storageclasses"), _by_default):
            obj["spec"]["storageClassName"] = name
