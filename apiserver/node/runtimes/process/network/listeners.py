"""The ports on which the server listens in one namespace, for either protocol."""

import socket

from apiserver.meta.addresses import Address
from apiserver.node.runtimes.process.network.namespaces import Namespace
from apiserver.node.runtimes.process.network.routes import Route, Target
from apiserver.node.runtimes.process.network.tcp import TcpListener, TcpRelays
from apiserver.node.runtimes.process.network.udp import UdpListener
from apiserver.supervisor import Supervisor


class Listeners:
    """One task at a time changes them."""

    def __init__(self, namespace: Namespace, supervisor: Supervisor) -> None:
        self.namespace = namespace
        self._supervisor = supervisor
        self._tcp = TcpRelays(namespace, supervisor)
        self._udp: dict[Target, UdpListener] = {}

    async def set(self, target: Target, route: Route) -> None:
        """Raises OSError."""
        listener: TcpListener | UdpListener | None = self._tcp.listeners.get(target) or self._udp.get(target)
        if listener:
            listener.route = route
        elif target.protocol == "TCP":
            await self._tcp.listen(target, route)
        else:
            bound = await self.namespace.bind(target.address, target.port, socket.SOCK_DGRAM)
            self._udp[target] = UdpListener(bound, route, self._supervisor)

    async def discard(self, target: Target) -> None:
        """From now on the kernel refuses what comes there."""
        if listener := self._tcp.listeners.pop(target, None) or self._udp.pop(target, None):
            await listener.close()

    def has_clients_at(self, address: Address) -> bool:
        """Only TCP connections count. kube-proxy ends the UDP flows of a Service that has gone."""
        return self._tcp.has_clients_at(address)

    def hang_up_on(self, address: Address) -> None:
        self._tcp.hang_up_on(address)
        for listener in self._udp.values():
            listener.hang_up_on(address)

    async def close(self) -> None:
        """Closes the listeners, their connections, and the namespace."""
        await self._tcp.close()
        for target in list(self._udp):
            await self.discard(target)
        self.namespace.close()
