"""Allocates and releases a Service's cluster IPs and node ports.

They are reserved before the Service is stored, and released after the write that removes them. A crash in between can
therefore leak one, but never give it out twice. Writes of Services run the repair that reclaims such leaks.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field

from apiserver.apis.core.service_cluster_ips import ClusterIPs, held_addresses
from apiserver.apis.shared.service import spec as facts
from apiserver.apis.shared.service.families import settle_families
from apiserver.apis.shared.service.node_ports import Bitmap, DryRunBitmap, NodePorts, assign_node_ports, held_ports
from apiserver.attributes import Attributes
from apiserver.codec import json
from apiserver.context import Context
from apiserver.meta import Object, errors, names
from apiserver.meta.addresses import Address, parse_ip
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import Problems, invalid, under
from apiserver.registry.allocation import Allocation, Finish
from apiserver.registry.backend import Backend

# A reservation this old belongs to no write that is still under way: kube-apiserver ends a request after a minute.
LEAK_SECONDS = 60


@dataclass
class Holding:
    """Addresses and node ports of one Service."""

    service: Object
    addresses: set[Address] = field(default_factory=set)
    ports: set[int] = field(default_factory=set)


def _refuse(service: Object, problems: Problems) -> None:
    if found := under("spec", problems):
        raise errors.invalid("", "Service", service["metadata"].get("name", ""), found)


class Allocator(Allocation):
    def __init__(self, context: Context, backend: Backend) -> None:
        self._context = context
        self._addresses = ClusterIPs(context, backend)
        self._ports = NodePorts(backend.store)
        self._repaired_at = -math.inf

    async def reserve(self, attributes: Attributes) -> Finish:
        assert attributes.new is not None
        # An IPAddress cannot refer to a Service without a proper name, and that write is bound to be refused.
        is_doomed = self._context.config.read_only or not attributes.name or bool(names.path_segment(attributes.name))
        old = attributes.old["spec"] if attributes.old else {}
        reserved = await self._reserve(attributes, attributes.new, old, dry_run=attributes.dry_run or is_doomed)

        async def finish(stored: bool | None) -> None:
            # An update that removes the last finalizer removes the Service, and leaves `new` empty.
            if stored is False or attributes.new is None:
                await self.release(reserved)

        return finish

    async def _reserve(self, attributes: Attributes, service: Object, old: Object, *, dry_run: bool) -> Holding:
        """Fills in the spec, and returns what was newly reserved. `old` is the spec before, or empty."""
        spec = service["spec"]
        holding = Holding(service)
        if old:
            facts.keep_allocated(spec, old)
        facts.follow_cluster_ip(spec, old)
        in_release = self._context.release.run
        _refuse(service, await attributes.compute(in_release, settle_families, spec, old, self._addresses.families))
        if not dry_run:
            await self._repair_if_due()
        try:
            await self._reserve_addresses(holding, old, dry_run)
            if facts.may_have_node_ports(spec):
                await self._reserve_ports(holding, old, dry_run)
        except ApiError:
            await self.release(holding)
            raise
        return holding

    async def release(self, holding: Holding) -> None:
        """Never fails, since the write's outcome is settled. What stays behind is left to the repair."""
        for address in holding.addresses:
            with suppress(ApiError):
                await self._addresses.release(address, holding.service)
        with suppress(ApiError):
            await self._ports.release(holding.ports)

    async def release_given_up(self, new: Object | None, old: Object) -> None:
        ports = held_ports(old["spec"]) - held_ports(new["spec"] if new else {})
        await self.release(Holding(old, held_addresses(old) - held_addresses(new), ports))

    async def _reserve_addresses(self, holding: Holding, old: Object, dry_run: bool) -> None:
        service = holding.service
        spec = holding.service["spec"]
        if not facts.has_cluster_ip(spec) or facts.is_headless(spec) or facts.is_headless(old):
            return
        ips = spec.setdefault("clusterIPs", [])
        for index, family in enumerate(spec["ipFamilies"]):
            # An update can only add a second address. Any other change is refused by validation.
            if index < len(old.get("clusterIPs", ())):
                continue
            if index < len(ips) and (address := parse_ip(ips[index])):
                if why := await self._take_named(address, service, dry_run):
                    _refuse(service, [invalid("clusterIPs", ips, f"failed to allocate IP {address}: {why}")])
            elif dry_run:
                # A placeholder that no real Service can have.
                address = (await self._addresses.networks(family))[0].network_address
            else:
                address = await self._addresses.take_any(family, service)
            if index >= len(ips):
                ips.append(str(address))
            if not dry_run:
                holding.addresses.add(address)
        spec["clusterIP"] = ips[0]

    async def _take_named(self, address: Address, service: Object, dry_run: bool) -> str:
        if not await self._addresses.is_in_range(address):
            if self._context.release.has("MultiCIDRServiceAllocator"):
                return "the provided network does not match the current range"
            ranges = ", ".join(map(str, await self._addresses.networks(f"IPv{address.version}")))
            return f"provided IP is not in the valid range. The range of valid IPs is {ranges}"
        return "" if dry_run or await self._addresses.take(address, service) else "provided IP is already allocated"

    async def _reserve_ports(self, holding: Holding, old: Object, dry_run: bool) -> None:
        service = holding.service
        wanted = holding.service["spec"]

        def assign(bitmap: Bitmap) -> None:
            service["spec"] = json.deep_copy(wanted)
            _refuse(service, assign_node_ports(service["spec"], old, bitmap))

        if dry_run:
            assign(await self._ports.read(DryRunBitmap))
        else:
            holding.ports.update((await self._ports.change(assign)).taken)

    async def _repair_if_due(self) -> None:
        clock = self._context.clock
        now = clock.monotonic()
        if now - self._repaired_at < LEAK_SECONDS:
            return
        self._repaired_at = now
        made_before = clock.now() - LEAK_SECONDS
        holdings = await self._addresses.holdings()
        bitmap = await self._ports.read()
        services = await self._context.client.select("services")
        await self._addresses.repair(holdings, services, made_before)
        await self._ports.repair(bitmap, services, now, now - LEAK_SECONDS)
