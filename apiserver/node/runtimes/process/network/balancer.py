"""Chooses the endpoint for a connection to one port of a Service. It follows kube-proxy's pkg/proxy/topology.go."""

import errno
import socket
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from random import SystemRandom

from apiserver.clock import Clock
from apiserver.meta.addresses import Address
from apiserver.node.runtimes.process.network.cluster import ClusterNetwork
from apiserver.node.runtimes.process.network.routes import Target
from apiserver.node.runtimes.process.network.slices import Endpoint


class Affinity:
    """`sessionAffinity: ClientIP`. It outlasts changes of the Service's endpoints."""

    def __init__(self, clock: Clock) -> None:
        self.seconds = 0
        self._clock = clock
        # Each client's backend and the time of its latest connection, oldest first.
        self._latest: dict[Address, tuple[Target, float]] = {}

    def choose(self, client: Address, candidates: list[Target]) -> Target:
        now = self._clock.monotonic()
        while self._latest and now - self._latest[oldest := next(iter(self._latest))][1] >= self.seconds:
            del self._latest[oldest]
        backend, _ = self._latest.pop(client, (None, now))
        if backend is None or backend not in candidates:
            # Not round robin: a test that relied on that would fail under kube-proxy.
            backend = SystemRandom().choice(candidates)
        self._latest[client] = (backend, now)
        return backend


@dataclass(frozen=True, eq=False)
class Balancer:
    cluster: ClusterNetwork
    endpoints: Mapping[Target, Endpoint]
    affinity: Affinity
    # `internalTrafficPolicy: Local`.
    stays_on_node: bool = False

    async def connect(self, client: Address) -> tuple[socket.socket, Hashable]:
        node = self.cluster.node_of(client)
        near = {target: each for target, each in self.endpoints.items() if not self.stays_on_node or each.node == node}
        # Pods that are being deleted get traffic only while no other is ready.
        candidates = [target for target, each in near.items() if each.is_ready] or list(near)
        if not candidates:
            raise ConnectionRefusedError(errno.ECONNREFUSED, "no endpoint is on the client's node")
        backend = self.affinity.choose(client, candidates)
        if isinstance(self.cluster.route_at(backend), Balancer):
            # kube-proxy translates an address only once. Here a Service that is its own endpoint would loop.
            raise ConnectionRefusedError(errno.ECONNREFUSED, "the endpoint is a Service")
        return await self.cluster.dial(backend), backend

    def has(self, backend: Hashable) -> bool:
        if not isinstance(backend, Target) or backend not in self.endpoints:
            return False
        return self.endpoints[backend].is_ready or not any(each.is_ready for each in self.endpoints.values())
