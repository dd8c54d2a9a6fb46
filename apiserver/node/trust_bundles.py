"""The file of a clusterTrustBundle projection. It follows upstream's pkg/kubelet/clustertrustbundle."""

import re

from apiserver.client.protocols import Informer
from apiserver.meta import Object
from apiserver.meta.selectors import from_object, matches_labels
from apiserver.node.sources import ConfigError

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----")
_LINE = 64


def trust_anchors(projection: Object, bundles: Informer | None) -> bytes:
    """Each certificate once, without the text between them. Raises ConfigError."""
    if bundles is None:
        raise ConfigError("ClusterTrustBundles are not served by this cluster")
    selected = _selected(projection, bundles)
    if not selected and not projection.get("optional"):
        if "name" in projection:
            raise ConfigError(f'while getting ClusterTrustBundle: "{projection["name"]}" not found')
        raise ConfigError("combination of signerName and labelSelector matched zero ClusterTrustBundles")
    texts = (bundle["spec"]["trustBundle"] for bundle in selected)
    bodies = {"".join(body.split()) for text in texts for body in _CERTIFICATE.findall(text)}
    # A kubelet shuffles them, so their order in the bundles must not show here either.
    return "".join(map(_as_pem, sorted(bodies))).encode()


def _selected(projection: Object, bundles: Informer) -> list[Object]:
    if "name" in projection:
        return [*filter(None, [bundles.get(projection["name"])])]
    if "labelSelector" not in projection:
        return []
    selector = from_object(projection["labelSelector"])
    return [
        bundle
        for bundle in bundles.objects()
        if bundle["spec"].get("signerName") == projection["signerName"]
        and matches_labels(selector, bundle["metadata"].get("labels"))
    ]


def _as_pem(body: str) -> str:
    lines = [body[start : start + _LINE] for start in range(0, len(body), _LINE)]
    return "\n".join(["-----BEGIN CERTIFICATE-----", *lines, "-----END CERTIFICATE-----", ""])
