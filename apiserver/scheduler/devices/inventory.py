"""The classes, the pools and what claims hold of them, kept up to date one change at a time."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from apiserver.apis.shared.devices import (
    DEVICE_CLASSES,
    TAINT_RULES,
    DeviceId,
    by_pool,
    by_selected_device,
    pool_id,
    results_of,
)
from apiserver.apis.shared.resource_claims import RESOURCE_CLAIMS
from apiserver.catalog.release import Release
from apiserver.client.protocols import Informers
from apiserver.meta import Object
from apiserver.meta.well_known import RESOURCE_SLICES
from apiserver.scheduler.devices.amounts import in_parts
from apiserver.scheduler.devices.pools import Device, Pool, Supply, reaches
from apiserver.scheduler.node_info import adjust


@dataclass
class Offer:
    """The devices that one node can reach, in the order in which they are tried."""

    devices: list[Device] = field(default_factory=list)
    # The devices that are allocated exclusively to another claim.
    taken: set[Device] = field(default_factory=set)
    # The devices of which another claim has a share. They have consumed their counters already.
    shared: set[Device] = field(default_factory=set)
    left: dict[Supply, int] = field(default_factory=dict)
    # The pools that are incomplete or invalid.
    unsound: list[Pool] = field(default_factory=list)


def _by_node(resource_slice: Object) -> list[str]:
    """A slice that several nodes may reach is under ""."""
    return [resource_slice["spec"].get("nodeName", "")]


class Inventory:
    def __init__(self, informers: Informers, release: Release, on_node_change: Callable[[str], None]) -> None:
        self.release = release
        self.claims = informers.informer(RESOURCE_CLAIMS)
        self.classes = informers.informer(DEVICE_CLASSES)
        # Rises with a change that may concern any node. Other changes are counted for their nodes alone.
        self.version = 0
        self.node_versions: Counter[str] = Counter()
        self._on_node_change = on_node_change
        slices = informers.informer(RESOURCE_SLICES)
        self._slices_by_node = slices.index(_by_node)
        self._slices_by_pool = slices.index(by_pool)
        self._rules = informers.informer(TAINT_RULES).index(by_selected_device) if release.serves(TAINT_RULES) else None
        self._pools: dict[str, Pool] = {}
        self._taken: Counter[DeviceId] = Counter()
        self._shared: Counter[DeviceId] = Counter()
        self._consumed: Counter[Supply] = Counter()

    def slice_changed(self, resource_slice: Object) -> None:
        self._pools.pop(pool_id(resource_slice), None)
        self._pool_changed(pool_id(resource_slice), *_by_node(resource_slice))

    def rules_changed(self) -> None:
        self._pools.clear()
        self.version += 1

    def classes_changed(self) -> None:
        self.version += 1

    def count(self, claim: Object | None, step: int) -> None:
        """Adds or removes a claim's allocation. A device that is held for admin access stays free for others."""
        held = [result for result in results_of(claim) if not result.get("adminAccess")]
        for result in held:
            device = DeviceId.of(result)
            is_share = "shareID" in result and self.release.has("DRAConsumableCapacity")
            adjust(self._shared if is_share else self._taken, device, step)
            for name, text in result.get("consumedCapacity", {}).items():
                adjust(self._consumed, (*device, name), step * in_parts(text))
        for pool in {DeviceId.of(result).pool_id for result in held}:
            self._pool_changed(pool)

    def offer_at(self, node: Object) -> Offer:
        slices = (*self._slices_by_node.objects(node["metadata"]["name"]), *self._slices_by_node.objects(""))
        pools = map(self._pool, {pool_id(each) for each in slices if reaches(each["spec"], node)})
        offer = Offer()
        # A device that must first be prepared is the last choice.
        for pool in sorted(pools, key=lambda pool: (pool.has_binding_conditions, pool.name.split("/", 1))):
            if not pool.is_offered_at(node):
                continue
            if pool.flaw or not pool.is_complete:
                offer.unsound.append(pool)
            if not pool.flaw and (pool.is_complete or self.release.minor < 35):
                self._add_pool(offer, pool, node)
        return offer

    def _add_pool(self, offer: Offer, pool: Pool, node: Object) -> None:
        offer.left |= pool.counters
        for device in pool.devices:
            if device.id in self._taken or device.id in self._shared:
                is_shared = device.is_shareable and device.id not in self._taken
                (offer.shared if is_shared else offer.taken).add(device)
                for counter, consumed in device.counters.items():
                    offer.left[counter] -= consumed
            if reaches(device.reach, node):
                offer.devices.append(device)
                for name, capacity in device.described.get("capacity", {}).items() if device.is_shareable else ():
                    supply = (*device.id, name)
                    offer.left[supply] = in_parts(capacity["value"]) - self._consumed[supply]

    def _pool(self, name: str) -> Pool:
        if name not in self._pools:
            self._pools[name] = Pool(name, self._slices_by_pool.objects(name), self._rules, self.release)
        return self._pools[name]

    def _pool_changed(self, name: str, *also_at: str) -> None:
        nodes = {*also_at, *(node for each in self._slices_by_pool.objects(name) for node in _by_node(each))}
        if "" in nodes:
            self.version += 1
            return
        for node in nodes:
            self.node_versions[node] += 1
            self._on_node_change(node)
