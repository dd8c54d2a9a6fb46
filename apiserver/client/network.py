"""The only way to a pod's port or a node's address.

A simulated address is never dialled, since it may belong to someone on the user's network. No other is either,
without --real-nodes: whoever can write a pod's or a node's status chooses it.
"""

import asyncio
import ipaddress
import os
import socket
from random import SystemRandom
from typing import NamedTuple

from apiserver.client.kubelet import Kubelet, KubeletHolder
from apiserver.client.objects import labels_of
from apiserver.client.protocols import Client
from apiserver.config import Config
from apiserver.meta import Object, errors
from apiserver.meta.addresses import parse_cidr, parse_ip
from apiserver.meta.problems import quote
from apiserver.meta.well_known import SIMULATED

KUBELET_PORT = 10250


class Address(NamedTuple):
    host: str
    port: int


class Endpoint(NamedTuple):
    pod: Object
    port: int


class Network:
    def __init__(self, config: Config, client: Client, machines: KubeletHolder) -> None:
        self._real_nodes = config.real_nodes
        ranges = config.service_cluster_ip_range.split(",")
        self._service_ranges = [network for each in ranges if (network := parse_cidr(each.strip()))]
        self._client = client
        self._machines = machines

    def own_kubelet(self, pod: Object) -> Kubelet | None:
        """This server's kubelet, if the pod is on one of its nodes."""
        return self._kubelet_of(pod["spec"].get("nodeName", ""))

    def is_own_node(self, name: str) -> bool:
        return self._kubelet_of(name) is not None

    def _kubelet_of(self, node_name: str) -> Kubelet | None:
        kubelet = self._machines.kubelet
        return kubelet if kubelet and kubelet.has_node(node_name) else None

    async def kubelet_address(self, node_name: str) -> Address:
        """Where a real node's kubelet listens. For any other node, an ApiError says why it cannot be reached."""
        if self._kubelet_of(node_name):
            raise errors.bad_request(f"node {quote(node_name)} is simulated, so nothing listens at its address")
        if not self._real_nodes:
            raise errors.bad_request(
                f"no containers run on this server for node {quote(node_name)}: it is not one of --nodes, "
                "and a real kubelet is reached only with --real-nodes"
            )
        node = await self._get("nodes", node_name)
        if SIMULATED in labels_of(node):
            raise errors.bad_request(f"node {quote(node_name)} is simulated by another server")
        status = node.get("status", {})
        port = status.get("daemonEndpoints", {}).get("kubeletEndpoint", {}).get("Port") or KUBELET_PORT
        for wanted in self._real_nodes.address_types:
            for address in status.get("addresses", ()):
                if address["type"] == wanted:
                    return Address(address["address"], port)
        raise errors.internal(f"node {quote(node_name)} has no address of the types {self._real_nodes.address_types}")

    async def open_port(self, pod: Object, port: int) -> socket.socket:
        """A connected socket. Raises ApiError, or OSError for a real pod that cannot be reached."""
        if kubelet := self.own_kubelet(pod):
            return await kubelet.dial(pod, port)
        node_name = pod["spec"].get("nodeName")
        address = pod.get("status", {}).get("podIP")
        if not (node_name and address):
            raise errors.bad_request("address not allowed")
        await self.kubelet_address(node_name)
        return await dial(Address(address, port), only_unicast=True)

    async def find_endpoint(self, namespace: str, service_name: str, port: str) -> Endpoint:
        """One of the ready pods behind a Service's port, which is given by its name or its number."""
        service = await self._get("services", service_name, namespace)
        if port.isascii() and port.isdigit():
            port = _port_name(service, port)
        endpoints = await self._get("endpoints", service_name, namespace)
        candidates = [
            (address, each["port"])
            for subset in endpoints.get("subsets", ())
            for each in subset.get("ports", ())
            if each.get("name", "") == port
            for address in subset.get("addresses", ())
        ]
        SystemRandom().shuffle(candidates)
        for address, number in candidates:
            if pod := await self._pod_at(address, namespace):
                return Endpoint(pod, number)
        raise errors.unavailable(f"no endpoints available for service {quote(service_name)}")

    async def find_endpoint_at(self, host: str, port: int) -> Endpoint | None:
        """For a URL: the pod behind a host that is a cluster IP, or the address of a pod on one of our nodes.

        None for any other host, which the caller may dial. Raises ApiError for such an address, or a simulated node's,
        behind which no pod runs.
        """
        address = parse_ip(host)
        if address is None:
            return None
        if not self._real_nodes and any(address in each for each in self._service_ranges):
            for service in await self._client.select("services"):
                if str(address) in service["spec"].get("clusterIPs", ()):
                    metadata = service["metadata"]
                    return await self.find_endpoint(metadata["namespace"], metadata["name"], str(port))
        # A pod on the host's network has this address if its node has none. In a URL it still means this machine.
        if not self._machines.kubelet or host == "127.0.0.1":
            return None
        holders = await self._own_pods_with(str(address))
        for pod in holders:
            if pod["status"].get("phase") == "Running":
                return Endpoint(pod, port)
        if holders:
            raise errors.unavailable(
                f"pod {quote(holders[0]['metadata']['name'])} has this address, and is not running"
            )
        for node in await self._client.select("nodes", labels=SIMULATED):
            if any(parse_ip(each["address"]) == address for each in node["status"].get("addresses", ())):
                raise errors.unavailable(f"node {quote(node['metadata']['name'])} has this address, and is simulated")
        return None

    async def _own_pods_with(self, address: str) -> list[Object]:
        # A field selector sees only a pod's first address, and a dual-stack pod has two.
        may_be_second = ":" in address or len(self._service_ranges) > 1
        pods = await self._client.select("pods", fields="" if may_be_second else f"status.podIP={address}")
        return [pod for pod in pods if {"ip": address} in pod["status"].get("podIPs", ()) and self.own_kubelet(pod)]

    async def _pod_at(self, address: Object, namespace: str) -> Object | None:
        """Anybody may write Endpoints, so an address counts only if the pod that it names has it."""
        target = address.get("targetRef", {})
        if target.get("kind") != "Pod" or not target.get("name"):
            return None
        pod = await self._client.recent("pods", target["name"], target.get("namespace") or namespace)
        if pod and any(each["ip"] == address["ip"] for each in pod.get("status", {}).get("podIPs", ())):
            return pod
        return None

    async def _get(self, resource: str, name: str, namespace: str = "") -> Object:
        found = await self._client.get(resource, name, namespace)
        if found is None:
            raise errors.not_found(self._client.resource(resource), name)
        return found


async def dial(address: Address, *, only_unicast: bool = False) -> socket.socket:
    """With `only_unicast`, this machine's loopback and the link-local range are refused, whatever name leads there."""
    loop = asyncio.get_running_loop()
    failure = OSError(f"{address.host} has no address")
    try:
        found = await loop.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except (UnicodeError, ValueError, OverflowError):
        raise failure from None
    if only_unicast and not all(is_global_unicast(str(target[0])) for *_, target in found):
        raise errors.bad_request("address not allowed")
    for family, *_, target in found:
        connection = socket.socket(family, socket.SOCK_STREAM)
        connection.setblocking(False)
        try:
            await loop.sock_connect(connection, target)
        except OSError as error:
            connection.close()
            # Programs look for "connection refused", which the event loop words otherwise.
            failure = OSError(f"{address.host} port {address.port}: {os.strerror(error.errno or 0).lower()}")
        except BaseException:
            connection.close()
            raise
        else:
            return connection
    raise failure


def is_global_unicast(text: str) -> bool:
    """In Go's sense, which includes the private ranges."""
    address = ipaddress.ip_address(text)
    address = getattr(address, "ipv4_mapped", None) or address
    is_local = address.is_loopback or address.is_link_local or address.is_unspecified
    return not (is_local or address.is_multicast or str(address) == "255.255.255.255")


def _port_name(service: Object, number: str) -> str:
    for port in service["spec"].get("ports", ()):
        if str(port["port"]) == number.lstrip("0"):
            return str(port.get("name", ""))
    raise errors.unavailable(f"no service port {number} found for service {quote(service['metadata']['name'])}")
