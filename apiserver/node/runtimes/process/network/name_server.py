"""The cluster's name server, on UDP and TCP inside the router's namespace."""

import asyncio
import socket
from contextlib import ExitStack, suppress
from functools import partial

from apiserver.apis.shared.service.ranges import configured_networks
from apiserver.config import Config
from apiserver.meta.addresses import Address
from apiserver.node.runtimes.process.network.namespaces import Namespace
from apiserver.node.runtimes.process.network.tasks import Tasks
from apiserver.node.runtimes.process.network.tcp import accept
from apiserver.node.runtimes.process.network.udp import datagrams
from apiserver.node.runtimes.process.network.zone import Zone
from apiserver.supervisor import Supervisor
from apiserver.turns import give_way

_PORT = 53
_IDLE_SECONDS = 10
_MOST_CONNECTIONS = 256


def name_server_address(config: Config) -> Address:
    """The tenth of the Services' range, as kubeadm chooses it."""
    return configured_networks(config.service_cluster_ip_range)[0].network_address + 10


class NameServer:
    # Set when the controllers start, which is before any pod does.
    zone: Zone

    def __init__(self, address: Address, supervisor: Supervisor) -> None:
        self.address = address
        self._supervisor = supervisor
        self._tasks = Tasks(supervisor, "the pods' name server")
        self._sockets = ExitStack()

    async def start(self, namespace: Namespace) -> None:
        """Raises OSError."""
        with ExitStack() as sockets:
            udp = sockets.enter_context(await namespace.bind(self.address, _PORT, socket.SOCK_DGRAM))
            tcp = sockets.enter_context(await namespace.bind(self.address, _PORT, socket.SOCK_STREAM))
            tcp.listen()
            self._sockets = sockets.pop_all()
        self._tasks.start(self._serve_udp(udp))
        self._tasks.start(self._serve_tcp(tcp))

    async def stop(self) -> None:
        await self._tasks.stop()
        self._sockets.close()

    def _answer(self, query: bytes, *, is_udp: bool) -> bytes:
        from apiserver.node.runtimes.process.network.dns_messages import answer

        try:
            return answer(self.zone, query, is_udp=is_udp)
        except Exception as error:
            # One query must not end the name server.
            self._supervisor.report("answering a DNS query", error)
            return b""

    async def _serve_udp(self, listener: socket.socket) -> None:
        async for query, client in datagrams(listener):
            if answer := self._answer(query, is_udp=True):
                with suppress(OSError):
                    listener.sendto(answer, client)

    async def _serve_tcp(self, listener: socket.socket) -> None:
        while True:
            connection, _ = await accept(listener)
            if len(self._tasks) > _MOST_CONNECTIONS:
                connection.close()
            else:
                reader, writer = await asyncio.open_connection(sock=connection)
                task = self._tasks.start(self._converse(reader, writer))
                task.add_done_callback(partial(_hang_up, writer))

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Each message follows its length."""
        with suppress(OSError, asyncio.IncompleteReadError):
            while True:
                async with asyncio.timeout(_IDLE_SECONDS):
                    query = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
                    answer = self._answer(query, is_udp=False)
                    if not answer:
                        return
                    writer.write(len(answer).to_bytes(2) + answer)
                    await writer.drain()
                await give_way()


def _hang_up(writer: asyncio.StreamWriter, task: asyncio.Task[None]) -> None:
    writer.close()
