"""Keeps a kubelet's writes to its own node, and to the pods that are bound to that node."""

import base64

from cryptography import x509
from cryptography.x509.oid import NameOID

from apiserver.admission.plugin import Plugin
from apiserver.admission.refusal import refusal
from apiserver.apis.shared.pod.spec import projections
from apiserver.attributes import Attributes
from apiserver.auth.identities import node_of
from apiserver.auth.node_references import pod_references
from apiserver.client.indexes import claim_names
from apiserver.meta import Object, errors
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.well_known import MIRROR_ANNOTATION, NODE_LEASE_NAMESPACE

# Of the labels under Kubernetes' own domains, a kubelet may set these, and those under the two domains below.
_KUBELET_LABELS = {
    *(f"kubernetes.io/{name}" for name in ("hostname", "os", "arch")),
    *(f"beta.kubernetes.io/{name}" for name in ("os", "arch", "instance-type")),
    *(
        f"{domain}.kubernetes.io/{name}"
        for domain in ("topology", "failure-domain.beta")
        for name in ("zone", "region")
    ),
}
_KUBELET_DOMAINS = (".kubelet.kubernetes.io", ".node.kubernetes.io")
_KUBELET_SIGNERS = ("kubernetes.io/kubelet-serving", "kubernetes.io/kube-apiserver-client-kubelet")
_RESIZE_FIELDS = ("capacity", "conditions", "allocatedResources", "allocatedResourceStatuses")
_VOLUMES_THAT_READ_THE_API = ("csi", "glusterfs")
_PROJECTIONS_THAT_READ_THE_API = ("serviceAccountToken", "clusterTrustBundle", "podCertificate")


class NodeRestriction(Plugin):
    async def mutate(self, attributes: Attributes) -> None:
        """It changes nothing, but must see a node as it was sent, before another plugin taints it."""
        node = node_of(attributes.user)
        if node is None:
            return
        why = await self._objection(node, attributes) if node else "has no name"
        if why:
            raise refusal(attributes, f"node {quote(node)} {why}")

    async def _objection(self, node: str, attributes: Attributes) -> str:
        """Why the write is forbidden, as words that follow the node's name in the message. Empty if it is allowed."""
        new = attributes.new or {}
        name = attributes.name
        match attributes.resource.name:
            case "pods":
                return await self._pod_objection(node, attributes)
            case "nodes":
                return _node_objection(node, attributes)
            case "persistentvolumeclaims":
                return _claim_objection(attributes)
            case "serviceaccounts" if attributes.subresource == "token":
                return await self._token_objection(node, attributes, new["spec"])
            case "leases.coordination.k8s.io" if attributes.namespace != NODE_LEASE_NAMESPACE or name != node:
                return "can only access node lease with the same name as the requesting node"
            case "csinodes.storage.k8s.io" if name != node:
                return "can only access CSINode with the same name as the requesting node"
            case "resourceslices.resource.k8s.io" if (attributes.old or new)["spec"].get("nodeName") != node:
                return "can only write ResourceSlices with its own nodeName"
            case "certificatesigningrequests.certificates.k8s.io" if attributes.operation == "CREATE":
                return _request_objection(node, new["spec"])
            case "podcertificaterequests.certificates.k8s.io":
                return await self._pod_certificate_objection(node, attributes)
        return ""

    async def _existing(self, resource: str, name: str, namespace: str = "") -> Object:
        found = await self.context.client.recent(resource, name, namespace)
        if found is None:
            raise errors.not_found(self.context.client.resource(resource), name)
        return found

    async def _pod_objection(self, node: str, attributes: Attributes) -> str:
        new = attributes.new or {}
        action = (attributes.operation, attributes.subresource)
        if action == ("CREATE", ""):
            return await self._mirror_pod_objection(node, new)
        verbs = {
            ("DELETE", ""): "delete",
            ("CREATE", "eviction"): "evict",
            ("UPDATE", "status"): "update pod status for",
        }
        if action not in verbs:
            return "can only create mirror pods, and delete, evict and report on its own"
        old = attributes.old or await self._existing("pods", attributes.name, attributes.namespace)
        if old["spec"].get("nodeName") != node:
            return f"can only {verbs[action]} pods with spec.nodeName set to itself"
        if attributes.subresource != "status":
            return ""
        if new["metadata"].get("labels") != old["metadata"].get("labels"):
            return "cannot update labels through pod status"
        for field in ("resourceClaimStatuses", "extendedResourceClaimStatus"):
            if new["status"].get(field) != old["status"].get(field):
                return f"cannot update status.{field}"
        return ""

    async def _mirror_pod_objection(self, node: str, pod: Object) -> str:
        if MIRROR_ANNOTATION not in pod["metadata"].get("annotations", ()):
            return "can only create mirror pods"
        if pod["spec"].get("nodeName") != node:
            return "can only create pods with spec.nodeName set to itself"
        owners = pod["metadata"].get("ownerReferences", ())
        itself = {"apiVersion": "v1", "kind": "Node", "name": node, "controller": True}
        if len(owners) != 1 or not itself.items() <= owners[0].items() or owners[0].get("blockOwnerDeletion"):
            return "can only create pods with a single controller owner reference, set to itself and not blocking"
        if owners[0].get("uid") != (await self._existing("nodes", node))["metadata"]["uid"]:
            return "has another uid than the pod's owner reference"
        if _reads_the_api(pod):
            return "can not create pods that reference other objects"
        return ""

    async def _token_objection(self, node: str, attributes: Attributes, spec: Object) -> str:
        bound = spec.get("boundObjectRef") or {}
        if (bound.get("apiVersion"), bound.get("kind")) != ("v1", "Pod") or not (
            bound.get("name") and bound.get("uid")
        ):
            return "can only request a token that is bound to a pod, by its name and uid"
        pod = await self._existing("pods", bound["name"], attributes.namespace)
        if pod["metadata"]["uid"] != bound["uid"] or pod["spec"].get("nodeName") != node:
            return "can only request a token that is bound to a pod of its own"
        if not self.context.release.has("ServiceAccountNodeAudienceRestriction"):
            return ""
        audience, *others = spec.get("audiences") or [""]
        if others:
            return "may only request 0 or 1 audiences"
        if audience in await self._audiences_of(pod):
            return ""
        right = RequestInfo(
            verb="request-serviceaccounts-token-audience",
            path="",
            resource=audience,
            namespace=attributes.namespace,
            name=attributes.name,
        )
        if await self.context.access.allows(attributes.user, right):
            return ""
        return f"may not request the audience {quote(audience)}, which none of the pod's volumes asks for"

    async def _pod_certificate_objection(self, node: str, attributes: Attributes) -> str:
        """A signer takes the request's word for which pod it is for, so each name and uid in it must be true."""
        spec = (attributes.new or {}).get("spec", {})
        if attributes.operation != "CREATE" or spec["nodeName"] != node:
            return "can only create PodCertificateRequests, with its own nodeName"
        pod = await self._existing("pods", spec["podName"], attributes.namespace)
        if pod["spec"].get("nodeName") != node or MIRROR_ANNOTATION in pod["metadata"].get("annotations", ()):
            return "can only request a certificate for a pod of its own that is no mirror pod"
        account = spec["serviceAccountName"]
        if pod["spec"].get("serviceAccountName") != account:
            return "can only request a certificate for the pod's service account"
        named = {
            "nodeUID": await self._existing("nodes", node),
            "podUID": pod,
            "serviceAccountUID": await self._existing("serviceaccounts", account, attributes.namespace),
        }
        for field, obj in named.items():
            if spec[field] != obj["metadata"]["uid"]:
                return f"has given a spec.{field} that is not that of {quote(obj['metadata']['name'])}"
        signer = spec["signerName"]
        mounted = [each["podCertificate"].get("signerName") for each in _projections(pod) if "podCertificate" in each]
        right = RequestInfo(
            verb="request-serviceaccounts-podcertificate-signer",
            path="",
            group=attributes.resource.group,
            version=attributes.resource.version,
            resource=signer.replace("/", ":"),
            namespace=attributes.namespace,
            name=account,
        )
        if (
            self.context.release.minor < 37
            or signer in mounted
            or await self.context.access.allows(attributes.user, right)
        ):
            return ""
        return f"may not request the signer {quote(signer)}, which none of the pod's volumes asks for"

    async def _audiences_of(self, pod: Object) -> set[str]:
        client = self.context.client
        volumes = pod["spec"].get("volumes", ())
        tokens = [each["serviceAccountToken"] for each in _projections(pod) if "serviceAccountToken" in each]
        drivers = [volume["csi"]["driver"] for volume in volumes if "csi" in volume]
        for name in claim_names(pod):
            claim = await client.recent("persistentvolumeclaims", name, pod["metadata"]["namespace"])
            volume_name = claim["spec"].get("volumeName") if claim else None
            volume = await client.recent("persistentvolumes", volume_name) if volume_name else None
            if volume and "csi" in volume["spec"]:
                drivers.append(volume["spec"]["csi"]["driver"])
        for name in drivers:
            if driver := await client.recent("csidrivers.storage.k8s.io", name):
                tokens += driver["spec"].get("tokenRequests", ())
        return {token.get("audience", "") for token in tokens}


def _projections(pod: Object) -> list[Object]:
    return [source for volume in pod["spec"].get("volumes", ()) for source in projections(volume)]


def _reads_the_api(pod: Object) -> bool:
    spec = pod["spec"]
    if any(pod_references(pod)) or spec.get("resourceClaims"):
        return True
    if any(kind in volume for volume in spec.get("volumes", ()) for kind in _VOLUMES_THAT_READ_THE_API):
        return True
    return any(kind in source for source in _projections(pod) for kind in _PROJECTIONS_THAT_READ_THE_API)


def _node_objection(node: str, attributes: Attributes) -> str:
    if attributes.name != node:
        return f"is not allowed to modify node {quote(attributes.name)}"
    new = attributes.new
    if new is None or attributes.operation == "CONNECT":
        return ""
    old = attributes.old or {"metadata": {}, "spec": {}}
    if new["spec"].get("configSource") not in (None, old["spec"].get("configSource")):
        return "is not allowed to set configSource"
    if attributes.old and new["spec"].get("taints") != old["spec"].get("taints"):
        return "is not allowed to modify taints"
    if attributes.old and new["metadata"].get("ownerReferences") != old["metadata"].get("ownerReferences"):
        return "is not allowed to modify ownerReferences"
    changed = new["metadata"].get("labels", {}).items() ^ old["metadata"].get("labels", {}).items()
    reserved = sorted({key for key, _ in changed if _is_reserved(key)})
    return f"is not allowed to modify labels: {', '.join(reserved)}" if reserved else ""


def _is_reserved(label: str) -> bool:
    if "/" not in label or label in _KUBELET_LABELS:
        return False
    domain = "." + label.partition("/")[0]
    return domain.endswith((".kubernetes.io", ".k8s.io")) and not domain.endswith(_KUBELET_DOMAINS)


def _claim_objection(attributes: Attributes) -> str:
    if attributes.subresource != "status" or not attributes.new or not attributes.old:
        return "may only update PVC status"
    if _but_for_resizing(attributes.new) != _but_for_resizing(attributes.old):
        return f"is not allowed to update fields other than those of status in {', '.join(_RESIZE_FIELDS)}"
    return ""


def _but_for_resizing(claim: Object) -> Object:
    metadata = {
        key: value for key, value in claim["metadata"].items() if key not in ("resourceVersion", "managedFields")
    }
    status = {key: value for key, value in claim["status"].items() if key not in _RESIZE_FIELDS}
    return {**claim, "metadata": metadata, "status": status}


def _request_objection(node: str, spec: Object) -> str:
    if spec.get("signerName") not in _KUBELET_SIGNERS:
        return ""
    try:
        subject = x509.load_pem_x509_csr(base64.b64decode(spec.get("request") or "")).subject
    except ValueError:
        return "sent a certificate request that cannot be parsed"
    names = [attribute.value for attribute in subject.get_attributes_for_oid(NameOID.COMMON_NAME)]
    return "" if names == [f"system:node:{node}"] else f"can only create a node CSR with CN=system:node:{node}"
