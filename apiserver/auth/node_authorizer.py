"""What a kubelet may do under its node's name: look after that node, and read what the node's pods need.

If only a write's body shows which node the object belongs to, the write is allowed here. NodeRestriction checks it.
"""

from typing import NamedTuple

from apiserver.auth import policy_rules
from apiserver.auth.default_roles import CLUSTER_ROLES
from apiserver.auth.node_references import Reference, pod_references, volume_secrets
from apiserver.auth.role_rules import READ, rules_for
from apiserver.client.protocols import IndexFunction, Informers
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.features import Features
from apiserver.meta.requests import RequestInfo
from apiserver.meta.selectors import FieldTerm, parse_fields
from apiserver.meta.well_known import LEASES, MIRROR_ANNOTATION, NODE_LEASE_NAMESPACE, RESOURCE_SLICES

_ATTACHMENTS = "volumeattachments.storage.k8s.io"
_CERTIFICATE_REQUESTS = "podcertificaterequests.certificates.k8s.io"


class _Verbs(NamedTuple):
    """The verbs that a node has on a resource, by which of its objects they reach."""

    any_object: str = ""
    # Verbs on the object that has the node's own name.
    own: str = ""
    # Verbs on the objects that the node's pods refer to, or that refer to the node.
    related: str = ""
    # With a field selector on spec.nodeName.
    selected: str = ""


_OWN_RECORD = _Verbs(any_object="create", own="get update patch delete")
# By resource and subresource. On a resource that is not here, a node has what the role system:node gives.
_VERBS = {
    "nodes": {"": _Verbs(any_object="create update patch", own=READ), "status": _Verbs(any_object="update patch")},
    "pods": {
        "": _Verbs(any_object="create delete", related=READ, selected="list watch"),
        "status": _Verbs(any_object="update patch"),
        "eviction": _Verbs(any_object="create"),
    },
    "secrets": {"": _Verbs(related=READ)},
    "configmaps": {"": _Verbs(related=READ)},
    "serviceaccounts": {"": _Verbs(related="get"), "token": _Verbs(related="create")},
    "persistentvolumeclaims": {"": _Verbs(related="get"), "status": _Verbs(related="update patch")},
    "persistentvolumes": {"": _Verbs(related="get")},
    "resourceclaims.resource.k8s.io": {"": _Verbs(related="get")},
    "csinodes.storage.k8s.io": {"": _OWN_RECORD},
    _CERTIFICATE_REQUESTS: {"": _Verbs(any_object="create", related="get", selected="list watch")},
    LEASES: {"": _OWN_RECORD},
    _ATTACHMENTS: {"": _Verbs(related="get")},
    RESOURCE_SLICES: {
        "": _Verbs(any_object="create", related="get update patch delete", selected="list watch deletecollection")
    },
}


def _by_need(pod: Object) -> list[str]:
    """An index of pods: by their node combined with the pod itself, and with each object that the pod refers to."""
    metadata = pod["metadata"]
    needs = {Reference("pods", metadata["namespace"], metadata["name"])}
    # A node makes its own mirror pods, and must gain nothing by them.
    if MIRROR_ANNOTATION not in metadata.get("annotations", ()):
        needs.update(pod_references(pod))
    return [_spell(pod["spec"].get("nodeName", ""), need) for need in needs]


def _by_volume_part(volume: Object) -> list[str]:
    """By the volume itself, and by each of its secrets."""
    parts = {Reference("persistentvolumes", "", volume["metadata"]["name"]), *volume_secrets(volume)}
    return [_spell("", part) for part in parts]


def _spell(node: str, reference: Reference) -> str:
    return "\0".join((node, *reference))


class NodeAuthorizer:
    def __init__(self, informers: Informers, features: Features) -> None:
        self._informers = informers
        self._role = rules_for(features, CLUSTER_ROLES["system:node"])
        self._verbs = _VERBS
        if not features.has("KubeletServiceAccountTokenForCredentialProviders"):
            self._verbs = {**_VERBS, "serviceaccounts": {"token": _VERBS["serviceaccounts"]["token"]}}
        if not features.has("PodCertificateRequest"):
            self._verbs = {**self._verbs, _CERTIFICATE_REQUESTS: {}}

    async def decide(self, node: str, info: RequestInfo) -> tuple[bool, str]:
        """Whether the request is allowed, and if not, why. RBAC may still allow it."""
        resource = f"{info.resource}.{info.group}".rstrip(".")
        if resource not in _VERBS:
            return policy_rules.permit(self._role, info), ""
        if resource == LEASES and info.namespace != NODE_LEASE_NAMESPACE:
            return False, f"a node's leases are in {NODE_LEASE_NAMESPACE}"
        verbs = self._verbs[resource].get(info.subresource, _Verbs())
        if info.verb in verbs.any_object.split():
            return True, ""
        if info.verb in verbs.own.split():
            return (True, "") if info.name == node else (False, f"node '{node}' may only reach the one of its own name")
        if info.verb in verbs.selected.split():
            if _selects_node(info, node):
                return True, ""
            if not info.name:
                return False, "a node must select its own with the field selector spec.nodeName"
        if info.verb not in verbs.related.split():
            return False, ""
        if info.name and await self._is_related(node, Reference(resource, info.namespace, info.name)):
            return True, ""
        return False, f"no relationship found between node '{node}' and this object"

    async def _is_related(self, node: str, wanted: Reference) -> bool:
        if wanted.resource in (RESOURCE_SLICES, _ATTACHMENTS, _CERTIFICATE_REQUESTS):
            informer = self._informers.informer(wanted.resource)
            await informer.sync()
            found = informer.get(wanted.name, wanted.namespace)
            return found is not None and found["spec"].get("nodeName") == node
        if await self._filed_under("pods", _by_need, _spell(node, wanted)):
            return True
        for volume in await self._filed_under("persistentvolumes", _by_volume_part, _spell("", wanted)):
            claim = volume["spec"].get("claimRef", {})
            mounted = Reference("persistentvolumeclaims", claim.get("namespace", ""), claim.get("name", ""))
            if await self._filed_under("pods", _by_need, _spell(node, mounted)):
                return True
        return False

    async def _filed_under(self, resource: str, function: IndexFunction, value: str) -> list[Object]:
        informer = self._informers.informer(resource)
        index = informer.index(function)
        await informer.sync()
        return index.objects(value)


def _selects_node(info: RequestInfo, node: str) -> bool:
    try:
        return FieldTerm("spec.nodeName", node) in parse_fields(info.field_selector)
    except ApiError:
        return False
