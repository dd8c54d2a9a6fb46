"""A pod's own network and host name. It has a loopback, a way to the API server, and no way out."""

import asyncio
import os
import socket
from contextlib import suppress

from apiserver.apis.shared.pod.spec import containers
from apiserver.meta import Object
from apiserver.node.downward import CLUSTER_DOMAIN, full_hostname, hostname, short_hostname
from apiserver.node.runtimes.process.descriptors import chunks, readable, write_all
from apiserver.node.runtimes.process.launcher import Launcher

LOOPBACK = "127.0.0.1"
# It reaches a server that listens on every address, and not one that listens on localhost only.
OUTSIDE = "127.0.0.2"
_API_BY_NAME = "127.0.0.3"
_API_NAMES = "kubernetes kubernetes.default kubernetes.default.svc kubernetes.default.svc.cluster.local"
_HTTPS = 443
_NAMESPACES = 4


class PodNetwork:
    def __init__(self, launcher: Launcher, descriptors: list[int]) -> None:
        self._launcher = launcher
        self.namespaces = descriptors[:_NAMESPACES]
        self._listeners = [socket.socket(fileno=descriptor) for descriptor in descriptors[_NAMESPACES:]]

    @classmethod
    async def create(cls, launcher: Launcher, pod: Object, api_port: int) -> "PodNetwork":
        """Inside, the API server is at the same port of 127.0.0.1, and by its usual names. Raises OSError."""
        listen = [(LOOPBACK, api_port)]
        ports = {port["containerPort"] for each in containers(pod["spec"]) for port in each.get("ports", ())}
        if _HTTPS not in ports:
            listen.append((_API_BY_NAME, _HTTPS))
        addresses = (each["ip"] for each in pod["status"].get("podIPs", ()))
        address = next((each for each in addresses if ":" not in each and each != LOOPBACK), "")
        request = {"type": "namespaces", "hostname": hostname(pod), "address": address, "listen": listen}
        return cls(launcher, await launcher.ask(request))

    def close(self) -> None:
        for listener in self._listeners:
            listener.close()
        while self.namespaces:
            os.close(self.namespaces.pop())

    async def new_socket(self, family: int) -> socket.socket:
        """Raises OSError."""
        if not self.namespaces:
            raise ConnectionRefusedError("the pod has ended")
        (descriptor,) = await self._launcher.ask({"type": "socket", "family": family}, self.namespaces)
        return socket.socket(fileno=descriptor)

    async def relay_to_api(self, address: tuple[str, int]) -> None:
        """Lasts until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for listener in self._listeners:
                tasks.create_task(_accept(listener, address, tasks))


def hosts_file(pod: Object) -> str:
    name = short_hostname(pod)
    if "subdomain" in pod["spec"]:
        name = f"{full_hostname(pod)}\t{name}"
    lines = [f"{LOOPBACK}\tlocalhost", "::1\tlocalhost", f"{_API_BY_NAME}\t{_API_NAMES}"]
    lines += [f"{each['ip']}\t{name}" for each in pod["status"].get("podIPs", ())]
    lines += ["\t".join([alias["ip"], *alias.get("hostnames", ())]) for alias in pod["spec"].get("hostAliases", ())]
    return "".join(f"{line}\n" for line in lines)


def resolver_file(pod: Object) -> str:
    """No name server answers, but programs read the cluster's domain and their namespace from this file."""
    spec = pod["spec"]
    own = spec.get("dnsConfig", {})
    searches = own.get("searches", [])
    options = {}
    policy = spec["dnsPolicy"]
    if policy == "ClusterFirstWithHostNet" or (policy == "ClusterFirst" and not spec.get("hostNetwork")):
        services = f"svc.{CLUSTER_DOMAIN}"
        searches = [f"{pod['metadata']['namespace']}.{services}", services, CLUSTER_DOMAIN, *searches]
        options["ndots"] = "ndots:5"
    for option in own.get("options", ()):
        name = option["name"]
        options[name] = f"{name}:{option['value']}" if option.get("value") else name
    lines = {"search": searches, "nameserver": [LOOPBACK], "options": options.values()}
    return "".join(f"{keyword} {' '.join(words)}\n" for keyword, words in lines.items() if words)


async def _accept(listener: socket.socket, address: tuple[str, int], tasks: asyncio.TaskGroup) -> None:
    listener.setblocking(False)
    while True:
        await readable(listener.fileno())
        with suppress(OSError):
            inner, _ = listener.accept()
            tasks.create_task(_relay(inner, address))


async def _relay(inner: socket.socket, address: tuple[str, int]) -> None:
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    with suppress(OSError), inner, socket.socket(family) as outer:
        for connection in (inner, outer):
            connection.setblocking(False)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        await asyncio.get_running_loop().sock_connect(outer, address)
        async with asyncio.TaskGroup() as directions:
            directions.create_task(_copy(inner, outer))
            directions.create_task(_copy(outer, inner))


async def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        async for chunk in chunks(source.fileno()):
            await write_all(sink.fileno(), chunk)
        sink.shutdown(socket.SHUT_WR)
