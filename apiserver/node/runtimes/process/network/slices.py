"""A Service's EndpointSlices, as the Service proxy and the name server both read them."""

from collections.abc import Iterator
from typing import NamedTuple

from apiserver.client.objects import labels_of
from apiserver.meta import Object
from apiserver.meta.addresses import Address, parse_ip
from apiserver.meta.well_known import SERVICE_NAME_LABEL


class Endpoint(NamedTuple):
    address: Address
    hostname: str
    node: str
    is_ready: bool
    # It is being deleted, and still passes its readiness probe.
    is_draining: bool
    # Those of its slice that have a number.
    ports: list[Object]


def by_service(endpoint_slice: Object) -> list[str]:
    """An index of slices, by "NAMESPACE/NAME"."""
    name = labels_of(endpoint_slice).get(SERVICE_NAME_LABEL)
    return [f"{endpoint_slice['metadata']['namespace']}/{name}"] if name else []


def endpoints_of(endpoint_slice: Object) -> Iterator[Endpoint]:
    if endpoint_slice["addressType"] == "FQDN":
        return
    ports = [port for port in endpoint_slice.get("ports") or () if port.get("port")]
    for endpoint in endpoint_slice.get("endpoints") or ():
        conditions = endpoint.get("conditions", {})
        # Only the first address has a meaning.
        if address := parse_ip(endpoint["addresses"][0]):
            yield Endpoint(
                address=address,
                hostname=endpoint.get("hostname", ""),
                node=endpoint.get("nodeName", ""),
                is_ready=conditions.get("ready", True),
                is_draining=conditions.get("serving", True) and conditions.get("terminating", False),
                ports=ports,
            )
