"""New volumes, claims and attribute classes get the finalizer that keeps them while they are in use.

The protection controllers remove it.
"""

from apiserver.admission.plugin import Plugin
from apiserver.attributes import Attributes

FINALIZERS = {
    "persistentvolumes": "kubernetes.io/pv-protection",
    "persistentvolumeclaims": "kubernetes.io/pvc-protection",
    "volumeattributesclasses": "kubernetes.io/vac-protection",
}


class StorageObjectInUseProtection(Plugin):
    async def mutate(self, attributes: Attributes) -> None:
        is_class = attributes.resource.plural == "volumeattributesclasses"
        if is_class and not self.context.release.has("VolumeAttributesClass"):
            return
        if attributes.operation == "CREATE" and attributes.new:
            finalizers = attributes.new["metadata"].setdefault("finalizers", [])
            if (name := FINALIZERS[attributes.resource.plural]) not in finalizers:
                finalizers.append(name)
