"""The range that Service addresses come from, and the address of the `kubernetes` Service."""

from collections.abc import Iterator

from apiserver.apis.core.initial import kubernetes_service
from apiserver.apis.shared.service.ip_addresses import address_object
from apiserver.apis.shared.service.ranges import configured_networks
from apiserver.catalog.release import Release
from apiserver.config import Config
from apiserver.meta import Object


def objects(config: Config, release: Release) -> Iterator[tuple[str, Object]]:
    networks = configured_networks(config.service_cluster_ip_range)
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "",
        "message": "Kubernetes default Service CIDR is ready",
    }
    spec = {"cidrs": [str(network) for network in networks]}
    yield "servicecidrs", {"metadata": {"name": "kubernetes"}, "spec": spec, "status": {"conditions": [ready]}}
    yield "ipaddresses", address_object(networks[0][1], kubernetes_service(config))
