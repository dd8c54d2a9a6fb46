"""The namespace at the centre of the cluster's network. Each pod is joined to it by a veth pair, and it has no way out.

It holds the addresses that no pod has: those of Services, nodes and the name server.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address, ip_interface
from itertools import count

from apiserver.meta.addresses import Address
from apiserver.node.runtimes.process.launcher import Launcher
from apiserver.node.runtimes.process.network.listeners import Listeners
from apiserver.node.runtimes.process.network.namespaces import Namespace, SocketMaker, close_all, make_namespaces
from apiserver.node.runtimes.process.network.netlink import LOOPBACK_INDEX, Interface, Netlink
from apiserver.supervisor import Supervisor

_ROUTER_SYSCTLS = {
    "ipv4/ip_forward": "1",
    "ipv6/conf/all/forwarding": "1",
    # Each datagram to a closed port is refused.
    "ipv4/icmp_ratelimit": "0",
    # A Service's address answers no ping under kube-proxy.
    "ipv4/icmp_echo_ignore_all": "1",
    "ipv6/icmp/echo_ignore_all": "1",
}
# As containerd sets them: any user may listen on any port, and ping.
_POD_SYSCTLS = {"ipv4/ip_unprivileged_port_start": "0", "ipv4/ping_group_range": "0 0"}
# For an address that comes without a range, such as a node's.
_SPARE_GATEWAYS = {4: ip_address("169.254.1.1"), 6: ip_address("fd00:169:254::1")}
# A new namespace may have a few tunnel devices already.
_FIRST_INDEX = 100


@dataclass(eq=False)
class Link:
    """A pod's network, or the one that a node's hostNetwork pods share."""

    index: int
    node: str
    addresses: list[Address]
    listeners: Listeners
    users: int = 1


class Router:
    """Its methods raise OSError."""

    def __init__(self, launcher: Launcher, supervisor: Supervisor, descriptors: list[int]) -> None:
        self._launcher = launcher
        self._supervisor = supervisor
        self._descriptors = descriptors
        self._maker = SocketMaker(launcher, descriptors[:2])
        self.namespace = Namespace(self._maker, descriptors[1])
        self.listeners = Listeners(self.namespace, supervisor)
        self._held: set[Address] = set()
        self._indexes = count(_FIRST_INDEX, 2)
        self._deleting = asyncio.Lock()

    @classmethod
    async def create(cls, launcher: Launcher, supervisor: Supervisor) -> "Router":
        return cls(launcher, supervisor, await make_namespaces(launcher, sysctls=_ROUTER_SYSCTLS))

    async def close(self) -> None:
        await self.listeners.close()
        self._maker.close()
        close_all(self._descriptors)

    async def make_pod_namespaces(self, hostname: str, link: Link | None = None) -> list[int]:
        """With the network of this link, or a new one."""
        shared = [self._descriptors[0], link.listeners.namespace.descriptor()] if link else self._descriptors[:1]
        return await make_namespaces(self._launcher, shared, hostname, _POD_SYSCTLS)

    async def add_link(self, network: int, node: str, interfaces: Sequence[Interface]) -> Link:
        """If it fails, the kernel removes the half-made link with the pod's namespace."""
        index = next(self._indexes)
        namespace = Namespace(self._maker, network)

        def at_router(netlink: Netlink) -> None:
            netlink.add_veth(index, index + 1, namespace.descriptor())
            netlink.bring_up(index)
            for interface in interfaces:
                netlink.add_address(index, ip_interface(_gateway(interface)))
                netlink.add_route(index, interface.ip)

        def at_pod(netlink: Netlink) -> None:
            netlink.bring_up(index + 1)
            for interface in interfaces:
                netlink.add_address(index + 1, interface)
                if _gateway(interface) not in interface.network:
                    netlink.add_route(index + 1, _gateway(interface))
                netlink.add_default_route(index + 1, _gateway(interface))

        try:
            await self.namespace.configure(at_router)
            await namespace.configure(at_pod)
        except BaseException:
            namespace.close()
            raise
        return Link(index, node, [each.ip for each in interfaces], Listeners(namespace, self._supervisor))

    async def delete_link(self, link: Link, *, unless: Callable[[], bool]) -> None:
        """Raises nothing. A link that is not deleted here goes a moment later, with its pod's namespace."""
        # The kernel deletes one at a time, so more threads would only wait.
        async with self._deleting:
            if not unless():
                with suppress(OSError):
                    await self.namespace.configure(lambda netlink: netlink.delete_link(link.index))

    async def hold(self, address: Address) -> None:
        if address not in self._held:
            await self.namespace.configure(lambda netlink: netlink.add_address(LOOPBACK_INDEX, ip_interface(address)))
            self._held.add(address)

    async def release(self, address: Address) -> None:
        if address in self._held:
            interface = ip_interface(address)
            await self.namespace.configure(lambda netlink: netlink.delete_address(LOOPBACK_INDEX, interface))
            self._held.remove(address)


def _gateway(interface: Interface) -> Address:
    """The first address of the node's range, which no pod is given."""
    network = interface.network
    return network[1] if network.num_addresses > 2 else _SPARE_GATEWAYS[interface.version]
