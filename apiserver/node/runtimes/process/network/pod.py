"""One pod's place in the cluster's network: its namespaces, its host ports, and the ports that its scripts map."""

import errno
import socket
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import ip_address, ip_interface

from apiserver.apis.shared.pod.spec import lasting_containers
from apiserver.meta.addresses import Address, parse_cidr, parse_ip
from apiserver.node.downward import hostname
from apiserver.node.runtimes.process.network.cluster import Claim, ClusterNetwork
from apiserver.node.runtimes.process.network.localhost import LOOPBACK, dial_either_loopback
from apiserver.node.runtimes.process.network.namespaces import close_all
from apiserver.node.runtimes.process.network.netlink import Interface
from apiserver.node.runtimes.process.network.router import Link
from apiserver.node.runtimes.process.network.routes import SOCKET_KINDS, Route, Target, ToMachine, usable_addresses
from apiserver.node.runtimes.protocol import Host


@dataclass(frozen=True)
class _ToPod:
    cluster: ClusterNetwork
    target: Target

    async def connect(self, client: Address) -> tuple[socket.socket, Hashable]:
        return await self.cluster.dial(self.target), self.target

    def has(self, backend: Hashable) -> bool:
        return backend == self.target


class PodNetwork:
    """Its methods raise OSError."""

    def __init__(self, cluster: ClusterNetwork, host: Host, namespaces: list[int], link: Link) -> None:
        self.namespaces = namespaces
        self._cluster = cluster
        self._host = host
        self._link = link
        self._mapped: list[Target] = []

    @classmethod
    async def create(cls, cluster: ClusterNetwork, host: Host) -> "PodNetwork":
        spec = host.pod["spec"]
        node = host.sources.get("nodes", spec["nodeName"]) or {"spec": {}}
        addresses = usable_addresses(each["ip"] for each in host.pod["status"].get("podIPs", ()))
        interfaces = [_interface(address, node["spec"].get("podCIDRs", ())) for address in addresses]
        is_host_network = spec.get("hostNetwork", False)
        joined = await cluster.join(hostname(host.pod), spec["nodeName"], interfaces, is_host_network=is_host_network)
        return cls(cluster, host, *joined)

    async def open_host_ports(self) -> None:
        """As the portmap plugin of CNI does. A hostNetwork pod listens on the node's ports itself."""
        pod = self._host.pod
        if pod["spec"].get("hostNetwork"):
            return
        ports = [port for each in lasting_containers(pod["spec"]) for port in each.get("ports", ())]
        own = {address.version: address for address in self._link.addresses}
        routes: dict[Address, dict[Target, Route]] = {}
        for address in usable_addresses(each["ip"] for each in pod["status"].get("hostIPs", ())):
            for port in ports:
                chosen = parse_ip(port.get("hostIP", ""))
                is_here = address.version in own and (chosen is None or chosen.is_unspecified or chosen == address)
                if is_here and port.get("hostPort") and port["protocol"] in SOCKET_KINDS:
                    inside = Target(own[address.version], port["containerPort"], port["protocol"])
                    outside = Target(address, port["hostPort"], port["protocol"])
                    routes.setdefault(address, {})[outside] = _ToPod(self._cluster, inside)
        if routes:
            await self._cluster.claim(self, Claim(routes, self._warn))

    async def map_ports(self, ports: Mapping[int, int]) -> None:
        """Leads these ports of the pod to ports on the machine's loopback, in place of those that were mapped."""
        routes: dict[Target, Route] = {
            Target(address, port, "TCP"): ToMachine(LOOPBACK, local_port)
            for address in (*self._link.addresses, ip_address(LOOPBACK))
            for port, local_port in ports.items()
        }
        changes = {**dict.fromkeys(self._mapped), **routes}
        self._mapped = list(routes)
        await self._cluster.listen_inside(self._link, changes, self._warn)

    async def dial_localhost(self, port: int) -> socket.socket:
        """From inside, as port-forward does."""
        namespace = self._link.listeners.namespace
        return await dial_either_loopback(lambda address: namespace.dial(address, port))

    async def dial(self, port: int, address: Address | None = None) -> socket.socket:
        """From the node, as a probe does, and by default to the pod's first address."""
        if address is None and not self._link.addresses:
            raise OSError(errno.EHOSTUNREACH, "the pod has no address")
        address = address or self._link.addresses[0]
        if address.is_loopback and self._host.pod["spec"].get("hostNetwork"):
            # The node's loopback is the pod's.
            return await self._link.listeners.namespace.dial(address, port)
        return await self._cluster.dial(Target(address, port, "TCP"))

    async def close(self) -> None:
        close_all(self.namespaces)
        await self._cluster.claim(self, None)
        await self.map_ports({})
        await self._cluster.leave(self._link)

    def _warn(self, message: str) -> None:
        self._host.warn_once("FailedToListen", message)


def _interface(address: Address, ranges: Sequence[str]) -> Interface:
    """With the prefix of the node's range, if the address is from that."""
    for network in filter(None, map(parse_cidr, ranges)):
        if address in network:
            return ip_interface((address, network.prefixlen))
    return ip_interface(address)
