"""New volumes, claims and attribute classes get the finalizer that keeps them while they are in use.

kube-controller-manager lifts it.
"""

from apiserver.admission.plugin import Plugin
from apiserver.registry.calls import Attempt

FINALIZERS = {
    "persistentvolumes": "kubernetes.io/pv-protection",
    "persistentvolumeclaims": "kubernetes.io/pvc-protection",
    "volumeattributesclasses": "kubernetes.io/vac-protection",
}


class StorageObjectInUseProtection(Plugin):
    async def mutate(self, attempt: Attempt) -> None:
        if attempt.operation == "CREATE" and attempt.new:
            finalizers = attempt.new["metadata"].setdefault("finalizers", [])
            if (name := FINALIZERS[attempt.call.resource.plural]) not in finalizers:
                finalizers.append(name)
