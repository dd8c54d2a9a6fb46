"""The objects of the core group that every cluster has."""

from collections.abc import Iterator
from datetime import UTC, datetime

from apiserver.apis.shared.service.ranges import configured_networks
from apiserver.catalog.release import Release
from apiserver.clock import real_time
from apiserver.config import Config
from apiserver.meta import Object
from apiserver.meta.addresses import family
from apiserver.meta.well_known import ENDPOINT_SLICES

NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")
_USUAL_PORT = 6443
# The endpoint of the `kubernetes` Service, in the simulated nodes' range. Nothing listens there.
_CONTROL_PLANE = {"IPv4": "172.18.0.1", "IPv6": "fd00:172:18::1"}


def kubernetes_service(config: Config) -> Object:
    """The Service through which pods find the API. It has the first address of the first range."""
    address = configured_networks(config.service_cluster_ip_range)[0][1]
    labels = {"component": "apiserver", "provider": "kubernetes"}
    spec = {
        "ports": [{"name": "https", "protocol": "TCP", "port": 443, "targetPort": config.port or _USUAL_PORT}],
        "clusterIP": str(address),
        "clusterIPs": [str(address)],
        "type": "ClusterIP",
        "sessionAffinity": "None",
        "ipFamilies": [family(address)],
        "ipFamilyPolicy": "SingleStack",
        "internalTrafficPolicy": "Cluster",
    }
    metadata = {"name": "kubernetes", "namespace": "default", "labels": labels}
    return {"metadata": metadata, "spec": spec, "status": {"loadBalancer": {}}}


def _kubernetes_endpoints(service: Object) -> Iterator[tuple[str, Object]]:
    """Charts and operators read these, to let their pods through to the API server."""
    metadata = {"name": "kubernetes", "namespace": "default"}
    address_type = service["spec"]["ipFamilies"][0]
    address = _CONTROL_PLANE[address_type]
    ports = [{"name": "https", "port": service["spec"]["ports"][0]["targetPort"], "protocol": "TCP"}]
    endpoints = {
        "metadata": {**metadata, "labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}},
        "subsets": [{"addresses": [{"ip": address}], "ports": ports}],
    }
    yield "endpoints", endpoints
    endpoint_slice = {
        "metadata": {**metadata, "generation": 1, "labels": {"kubernetes.io/service-name": "kubernetes"}},
        "addressType": address_type,
        "endpoints": [{"addresses": [address], "conditions": {"ready": True}}],
        "ports": ports,
    }
    yield ENDPOINT_SLICES, endpoint_slice


def objects(config: Config, release: Release) -> Iterator[tuple[str, Object]]:
    service = kubernetes_service(config)
    for name in NAMESPACES:
        metadata = {"name": name, "labels": {"kubernetes.io/metadata.name": name}}
        yield (
            "namespaces",
            {"metadata": metadata, "spec": {"finalizers": ["kubernetes"]}, "status": {"phase": "Active"}},
        )
    yield "services", service
    if config.full_cluster:
        yield from _kubernetes_endpoints(service)
    # Only the real controller manager reads it, and logs errors without it. So other clusters do without it.
    if config.controllers == ("none",):
        metadata = {"namespace": "kube-system", "name": "kube-apiserver-legacy-service-account-token-tracking"}
        today = datetime.fromtimestamp(real_time(), UTC).date()
        yield "configmaps", {"metadata": metadata, "data": {"since": today.isoformat()}}
