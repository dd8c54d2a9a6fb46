"""Cluster IPs. Whoever creates the IPAddress object of that name holds the address."""

from collections.abc import Iterator
from contextlib import suppress

from apiserver.apis.shared.service.ip_addresses import MANAGER, MANAGER_LABEL, address_object, parent_reference
from apiserver.apis.shared.service.ranges import address_order, configured_networks, usable_offsets
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.addresses import Address, Network, family, parse_cidr, parse_ip
from apiserver.meta.checks import at
from apiserver.meta.errors import ApiError
from apiserver.meta.options import DeleteOptions
from apiserver.meta.times import epoch_seconds
from apiserver.registry.backend import Backend

ADDRESSES = "ipaddresses.networking.k8s.io"
CIDRS = "servicecidrs.networking.k8s.io"


def held_addresses(service: Object | None) -> set[Address]:
    return {address for text in at(service, "spec", "clusterIPs") or () if (address := parse_ip(text))}


def _networks_in_service(cidrs: list[Object]) -> list[Network]:
    """Those of the ServiceCIDRs that are neither being deleted nor marked unready, the default one first."""
    return [
        network
        for cidr in sorted(cidrs, key=lambda cidr: cidr["metadata"]["name"] != "kubernetes")
        if "deletionTimestamp" not in cidr["metadata"]
        and all(c["status"] == "True" for c in cidr["status"].get("conditions", ()) if c["type"] == "Ready")
        for text in cidr["spec"].get("cidrs", ())
        if (network := parse_cidr(text))
    ]


class ClusterIPs:
    def __init__(self, context: Context, backend: Backend) -> None:
        self._client = context.client
        self._configured = configured_networks(context.config.service_cluster_ip_range)
        self._informers = context.informers
        self._taken = backend.cached_names(ADDRESSES)
        self.families = [family(network) for network in self._configured]

    async def networks(self, wanted: str) -> list[Network]:
        """The stored ranges outrank the flag, since every server on one store must use the same."""
        cidrs = self._informers.informer(CIDRS)
        await cidrs.sync()
        stored = [network for network in _networks_in_service(cidrs.objects()) if family(network) == wanted]
        return stored or [network for network in self._configured if family(network) == wanted]

    async def is_in_range(self, address: Address) -> bool:
        networks = await self.networks(family(address))
        return any(int(address) - int(network.network_address) in usable_offsets(network) for network in networks)

    async def take(self, address: Address, service: Object) -> bool:
        """False if the address has a holder."""
        try:
            await self._client.create(ADDRESSES, address_object(address, service))
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            return False
        return True

    async def take_any(self, wanted: str, service: Object) -> Address:
        for network in await self.networks(wanted):
            for address in self._seemingly_free(network):
                if await self.take(address, service):
                    return address
        raise errors.internal("failed to allocate a serviceIP: range is full")

    def _seemingly_free(self, network: Network) -> Iterator[Address]:
        for offset in address_order(network):
            address = network[offset]
            if str(address) not in self._taken:
                yield address

    async def release(self, address: Address, service: Object) -> None:
        holding = await self._client.get(ADDRESSES, str(address))
        if holding and holding["spec"].get("parentRef") == parent_reference(service):
            await self._delete(holding)

    async def holdings(self) -> list[Object]:
        return await self._client.select(ADDRESSES)

    async def repair(self, holdings: list[Object], services: list[Object], made_before: float) -> None:
        """Frees old addresses that no Service uses, and records those in use. `services` is the later reading."""
        used = {str(address): (address, service) for service in services for address in held_addresses(service)}
        for holding in holdings:
            metadata = holding["metadata"]
            is_leak = used.pop(metadata["name"], None) is None and at(metadata, "labels", MANAGER_LABEL) == MANAGER
            if is_leak and epoch_seconds(metadata["creationTimestamp"]) < made_before:
                with suppress(ApiError):
                    await self._delete(holding)
        for address, service in used.values():
            with suppress(ApiError):
                await self.take(address, service)

    async def _delete(self, holding: Object) -> None:
        metadata = holding["metadata"]
        await self._client.delete(ADDRESSES, metadata["name"], options=DeleteOptions(uid=metadata["uid"]))
