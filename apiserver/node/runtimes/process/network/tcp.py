"""Relays the TCP connections that come to the server's listeners in one namespace."""

import asyncio
import logging
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address

from apiserver.meta.addresses import Address
from apiserver.node.runtimes.process.descriptors import readable, write_all
from apiserver.node.runtimes.process.network.handshakes import Handshakes, Syn, hold_back_handshakes
from apiserver.node.runtimes.process.network.namespaces import Namespace
from apiserver.node.runtimes.process.network.netlink import family_of
from apiserver.node.runtimes.process.network.routes import Route, Target
from apiserver.node.runtimes.process.network.tasks import Tasks
from apiserver.supervisor import Supervisor
from apiserver.turns import give_way

log = logging.getLogger(__name__)
# Each takes two of the server's descriptors, of which the API needs some too.
MOST_CONNECTIONS = 4000
_CHUNK = 64 << 10
# A client that has given up never finishes its handshake.
_HANDSHAKE_SECONDS = 5
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
_NO_DESCRIPTOR_SECONDS = 0.1


async def accept(listener: socket.socket) -> tuple[socket.socket, tuple[Address, int]]:
    """The next connection, which does not block, and its client."""
    while True:
        try:
            connection, (host, port, *_) = listener.accept()
        except BlockingIOError:
            await readable(listener.fileno())
        except OSError:
            await asyncio.sleep(_NO_DESCRIPTOR_SECONDS)
        else:
            connection.setblocking(False)
            return connection, (ip_address(host), port)


class TcpListener:
    def __init__(self, bound: socket.socket, route: Route, supervisor: Supervisor) -> None:
        self.route = route
        # By their address and port, the clients whose handshake is under way.
        self.expected: dict[tuple[Address, int], asyncio.Future[socket.socket]] = {}
        self._socket = bound
        self._tasks = Tasks(supervisor, "a TCP listener of the pods' network")
        self._tasks.start(self._accept_all())

    async def close(self) -> None:
        """Its connections go on, as they do when kube-proxy's rules change."""
        try:
            await self._tasks.stop()
        finally:
            self._socket.close()

    async def _accept_all(self) -> None:
        while True:
            connection, client = await accept(self._socket)
            arrival = self.expected.get(client)
            if arrival and not arrival.done():
                arrival.set_result(connection)
            else:
                connection.close()


class TcpRelays:
    def __init__(self, namespace: Namespace, supervisor: Supervisor) -> None:
        self.listeners: dict[Target, TcpListener] = {}
        self._namespace = namespace
        self._supervisor = supervisor
        self._handshakes: dict[int, Handshakes] = {}
        self._tasks = Tasks(supervisor, "a TCP relay of the pods' network")
        self._by_peer: dict[Address, set[socket.socket]] = {}
        # The clients' connections, by the address that they dialled.
        self._by_server: dict[Address, set[socket.socket]] = {}
        self._has_told_of_limit = False

    async def listen(self, target: Target, route: Route) -> None:
        """Raises OSError."""
        family = family_of(target.address)
        if family not in self._handshakes:
            self._handshakes[family] = await Handshakes.open(self._namespace, family)
            self._tasks.start(self._answer_all(self._handshakes[family]))
        bound = await self._namespace.bind(target.address, target.port, socket.SOCK_STREAM)
        try:
            hold_back_handshakes(bound)
            bound.listen(socket.SOMAXCONN)
        except OSError:
            bound.close()
            raise
        self.listeners[target] = TcpListener(bound, route, self._supervisor)

    def has_clients_at(self, address: Address) -> bool:
        return address in self._by_server

    def hang_up_on(self, address: Address) -> None:
        """The pod has gone, and will never close its end. What it has sent is still delivered."""
        for connection in self._by_peer.get(address, ()):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    async def close(self) -> None:
        await self._tasks.stop()
        while self.listeners:
            await self.listeners.popitem()[1].close()
        while self._handshakes:
            self._handshakes.popitem()[1].close()

    async def _answer_all(self, handshakes: Handshakes) -> None:
        async for syn in handshakes.syns():
            listener = self.listeners.get(Target(syn.server, syn.server_port, "TCP"))
            if listener is None or (syn.client, syn.client_port) in listener.expected:
                continue
            if len(self._tasks) > MOST_CONNECTIONS:
                self._tell_of_limit()
                handshakes.refuse(syn)
                continue
            listener.expected[syn.client, syn.client_port] = asyncio.get_running_loop().create_future()
            self._tasks.start(self._serve(listener, handshakes, syn))

    def _tell_of_limit(self) -> None:
        if not self._has_told_of_limit:
            self._has_told_of_limit = True
            log.warning("pods have %d connections open through Services, and more are refused", MOST_CONNECTIONS)

    async def _serve(self, listener: TcpListener, handshakes: Handshakes, syn: Syn) -> None:
        with ExitStack() as connections:
            try:
                backend = connections.enter_context((await listener.route.connect(syn.client))[0])
                handshakes.accept(syn)
                async with asyncio.timeout(_HANDSHAKE_SECONDS):
                    await listener.expected[syn.client, syn.client_port]
            except OSError:
                handshakes.refuse(syn)
                return
            finally:
                arrival = listener.expected.pop((syn.client, syn.client_port))
                if arrival.done() and not arrival.cancelled():
                    client = connections.enter_context(arrival.result())
            for connection in (client, backend):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                # One that has been reset already has no peer.
                with suppress(OSError):
                    peer = ip_address(connection.getpeername()[0])
                    connections.enter_context(_listed(self._by_peer, peer, connection))
            with _listed(self._by_server, syn.server, client):
                await _relay(client, backend)


@contextmanager
def _listed(index: dict[Address, set[socket.socket]], address: Address, connection: socket.socket) -> Iterator[None]:
    index.setdefault(address, set()).add(connection)
    try:
        yield
    finally:
        index[address].remove(connection)
        if not index[address]:
            del index[address]


async def _relay(client: socket.socket, backend: socket.socket) -> None:
    try:
        async with asyncio.TaskGroup() as directions:
            directions.create_task(_copy(client, backend))
            directions.create_task(_copy(backend, client))
    except* OSError:
        # One side has reset the connection, and the other must not take that for a clean end.
        for connection in (client, backend):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)


async def _copy(source: socket.socket, sink: socket.socket) -> None:
    """Raises OSError if the source fails. If the sink does, the other direction may still have an answer to deliver."""
    while True:
        try:
            chunk = source.recv(_CHUNK)
        except BlockingIOError:
            await readable(source.fileno())
            continue
        try:
            if not chunk:
                sink.shutdown(socket.SHUT_WR)
                return
            await write_all(sink.fileno(), chunk)
        except OSError:
            return
        await give_way()
