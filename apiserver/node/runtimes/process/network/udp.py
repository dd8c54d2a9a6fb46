"""Relays the datagrams that come to one UDP port. Each client's port stays with one backend, as under conntrack."""

import asyncio
import socket
from collections import OrderedDict
from collections.abc import AsyncIterator, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any

from apiserver.meta.addresses import Address
from apiserver.node.runtimes.process.descriptors import readable
from apiserver.node.runtimes.process.network.routes import Route
from apiserver.node.runtimes.process.network.tasks import Tasks
from apiserver.supervisor import Supervisor
from apiserver.turns import give_way

_LONGEST_DATAGRAM = 1 << 16
# Conntrack's time for a flow that has had an answer.
_IDLE_SECONDS = 120
# Each flow takes a descriptor. Beyond this many, the one that has been quiet longest ends.
_MOST_FLOWS = 256
_MOST_WAITING = 256
Peer = tuple[Any, ...]


async def datagrams(source: socket.socket) -> AsyncIterator[tuple[bytes, Peer]]:
    while True:
        try:
            received = source.recvfrom(_LONGEST_DATAGRAM)
        except BlockingIOError:
            await readable(source.fileno())
        except OSError:
            # An earlier datagram was refused.
            pass
        else:
            yield received
        await give_way()


@dataclass(eq=False)
class _Flow:
    task: asyncio.Task[None] = field(init=False)
    # What the client has sent before the backend's socket was made.
    waiting: list[bytes] = field(default_factory=list)
    connection: socket.socket | None = None
    backend: Hashable = None
    idle: asyncio.Timeout = field(default_factory=lambda: asyncio.timeout(_IDLE_SECONDS))

    def keep_alive(self) -> None:
        if not self.idle.expired():
            self.idle.reschedule(asyncio.get_running_loop().time() + _IDLE_SECONDS)

    def send(self, datagram: bytes) -> None:
        if self.connection:
            self.keep_alive()
            with suppress(OSError):
                self.connection.send(datagram)
        elif len(self.waiting) < _MOST_WAITING:
            self.waiting.append(datagram)


class UdpListener:
    def __init__(self, bound: socket.socket, route: Route, supervisor: Supervisor) -> None:
        self.route = route
        self._socket = bound
        self._flows: OrderedDict[Peer, _Flow] = OrderedDict()
        self._tasks = Tasks(supervisor, "a UDP relay of the pods' network")
        self._tasks.start(self._receive_all())

    async def close(self) -> None:
        try:
            await self._tasks.stop()
        finally:
            self._socket.close()

    def hang_up_on(self, address: Address) -> None:
        """The pod has gone."""
        for client in [client for client in self._flows if client[0] == str(address)]:
            self._flows.pop(client).task.cancel()

    async def _receive_all(self) -> None:
        async for datagram, client in datagrams(self._socket):
            flow = self._flows.pop(client, None)
            if flow and flow.connection and not self.route.has(flow.backend):
                flow.task.cancel()
                flow = None
            if flow is None:
                flow = _Flow()
                flow.task = self._tasks.start(self._answer(flow, client))
            self._flows[client] = flow
            flow.send(datagram)
            if len(self._flows) > _MOST_FLOWS:
                self._flows.popitem(last=False)[1].task.cancel()

    async def _answer(self, flow: _Flow, client: Peer) -> None:
        try:
            # With no backend, or after a long silence, the flow ends. The client's next datagram starts another.
            with suppress(OSError):
                async with flow.idle:
                    connection, flow.backend = await self.route.connect(ip_address(client[0]))
                    with connection:
                        flow.connection = connection
                        while flow.waiting:
                            flow.send(flow.waiting.pop(0))
                        async for datagram, _ in datagrams(connection):
                            flow.keep_alive()
                            self._socket.sendto(datagram, client)
        finally:
            if self._flows.get(client) is flow:
                del self._flows[client]
