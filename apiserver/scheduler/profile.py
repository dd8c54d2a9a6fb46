"""Which plugins judge a pod, in upstream's order. A node's first rejection is the one that is reported."""

from collections.abc import Iterator

from apiserver.context import Context
from apiserver.scheduler.devices import extended
from apiserver.scheduler.devices.inventory import Inventory
from apiserver.scheduler.framework import Plugin
from apiserver.scheduler.limits import refuse_too_many_rules
from apiserver.scheduler.plugins import topology_spread
from apiserver.scheduler.plugins.dynamic_resources import DynamicResources
from apiserver.scheduler.plugins.node_rules import NodeAffinity, TaintToleration
from apiserver.scheduler.plugins.pod_affinity import InterPodAffinity
from apiserver.scheduler.plugins.resources import NodePorts, NodeResourcesFit
from apiserver.scheduler.plugins.volume_binding import Storage, VolumeBinding
from apiserver.scheduler.plugins.volume_limits import NodeVolumeLimits, VolumeRestrictions
from apiserver.scheduler.pod_info import PodInfo
from apiserver.scheduler.snapshot import Snapshot


class Profile:
    def __init__(self, context: Context, snapshot: Snapshot, inventory: Inventory) -> None:
        self._clock = context.clock
        self._release = context.release
        self._snapshot = snapshot
        self._siblings = topology_spread.Siblings(context.informers)
        self._storage = Storage(context.informers)
        self._inventory = inventory
        self._has_devices = context.release.has("DynamicResourceAllocation")
        self._has_extended = self._has_devices and context.release.has("DRAExtendedResource")
        if self._has_extended:
            inventory.classes.index(extended.by_resource_name)
            inventory.claims.index(extended.by_pod)

    def plugins_for(self, pod: PodInfo) -> Iterator[Plugin]:
        """Plugins that do not apply to this pod are left out. Raises UnschedulableError and NotReadyError."""
        snapshot = self._snapshot
        refuse_too_many_rules(pod.spec, len(snapshot.nodes))
        providers = extended.classes_providing(pod.requests, self._inventory.classes) if self._has_extended else {}
        devices = None
        if providers or (self._has_devices and "resourceClaims" in pod.spec):
            devices = DynamicResources(pod, providers, self._inventory, snapshot, self._clock)
        yield TaintToleration(pod)
        if NodeAffinity.applies_to(pod):
            yield NodeAffinity(pod)
        if pod.ports:
            yield NodePorts(pod)
        yield NodeResourcesFit(pod, providers)
        if pod.claims:
            claims = self._storage.claims_of(pod)
            yield VolumeRestrictions(claims, snapshot)
            yield NodeVolumeLimits(pod, self._storage, self._release)
            yield VolumeBinding(claims, self._storage, snapshot, self._release)
        yield from topology_spread.plugins_for(pod, snapshot, self._siblings)
        affinity = InterPodAffinity(pod, snapshot)
        if affinity.counted:
            yield affinity
        if devices:
            yield devices
