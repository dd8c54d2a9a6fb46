"""The objects that a kubelet must read to run a pod, or to mount a volume."""

from collections.abc import Iterator
from typing import NamedTuple

from apiserver.client.indexes import claim_names
from apiserver.meta import Object

# The secrets of a CSI driver's controller are not among these.
_SECRET_FIELDS = ("secretRef", "nodePublishSecretRef", "nodeStageSecretRef", "nodeExpandSecretRef")


class Reference(NamedTuple):
    resource: str
    namespace: str
    name: str


def pod_references(pod: Object) -> Iterator[Reference]:
    namespace = pod["metadata"].get("namespace", "")
    for resource, name in _named_by(pod):
        if name:
            yield Reference(resource, namespace, name)


def volume_secrets(volume: Object) -> Iterator[Reference]:
    """For a PersistentVolume. A secret with no namespace is in that of the claim."""
    claim_namespace = volume["spec"].get("claimRef", {}).get("namespace", "")
    for source in _sources(volume["spec"]):
        if "secretName" in source:
            yield Reference("secrets", source.get("secretNamespace") or claim_namespace, source["secretName"])
        for secret in filter(None, map(source.get, _SECRET_FIELDS)):
            yield Reference("secrets", secret.get("namespace") or claim_namespace, secret.get("name", ""))


def _sources(volume: Object) -> list[Object]:
    return [source for field, source in volume.items() if isinstance(source, dict) and field != "capacity"]


def _named_by(pod: Object) -> Iterator[tuple[str, str | None]]:
    spec = pod["spec"]
    status = pod.get("status", {})
    yield "serviceaccounts", spec.get("serviceAccountName")
    for secret in spec.get("imagePullSecrets", ()):
        yield "secrets", secret.get("name")
    for field in ("initContainers", "containers", "ephemeralContainers"):
        for container in spec.get(field) or ():
            yield from _named_by_container(container)
    for volume in spec.get("volumes", ()):
        yield from _named_by_volume(volume)
    for name in claim_names(pod):
        yield "persistentvolumeclaims", name
    claims = [*spec.get("resourceClaims", ()), *status.get("resourceClaimStatuses", ())]
    for claim in (*claims, status.get("extendedResourceClaimStatus", {})):
        yield "resourceclaims.resource.k8s.io", claim.get("resourceClaimName")


def _named_by_container(container: Object) -> Iterator[tuple[str, str | None]]:
    for source in container.get("envFrom", ()):
        yield "secrets", source.get("secretRef", {}).get("name")
        yield "configmaps", source.get("configMapRef", {}).get("name")
    for variable in container.get("env", ()):
        source = variable.get("valueFrom", {})
        yield "secrets", source.get("secretKeyRef", {}).get("name")
        yield "configmaps", source.get("configMapKeyRef", {}).get("name")


def _named_by_volume(volume: Object) -> Iterator[tuple[str, str | None]]:
    yield "configmaps", volume.get("configMap", {}).get("name")
    for source in _sources(volume):
        yield "secrets", source.get("secretName")
        for field in _SECRET_FIELDS:
            yield "secrets", source.get(field, {}).get("name")
    for projection in volume.get("projected", {}).get("sources") or ():
        yield "secrets", projection.get("secret", {}).get("name")
        yield "configmaps", projection.get("configMap", {}).get("name")
