"""Linux namespaces as the server holds them: by descriptors, from which it gets sockets without ever entering one."""

import asyncio
import errno
import os
import socket
from collections.abc import Callable, Mapping, Sequence

from apiserver.meta import Object
from apiserver.meta.addresses import Address
from apiserver.node.runtimes.process.launcher import Channel, Launcher, ShimGoneError
from apiserver.node.runtimes.process.network.netlink import Netlink, family_of
from apiserver.node.runtimes.protocol import connect

_AF_NETLINK = 16


async def make_namespaces(
    launcher: Launcher, shared: Sequence[int] = (), hostname: str = "node", sysctls: Mapping[str, str] | None = None
) -> list[int]:
    """Returns the user, network, UTS and IPC namespaces. The first ones are `shared`, the rest new. Raises OSError."""
    return await launcher.ask({"type": "namespaces", "hostname": hostname, "sysctls": sysctls or {}}, shared)


def close_all(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())


class SocketMaker:
    """A shim that lasts as long as the cluster's network, since a fork for each connection would take too long."""

    def __init__(self, launcher: Launcher, router: Sequence[int]) -> None:
        """`router` has the cluster's user namespace, and the network namespace in which the shim rests."""
        self._launcher = launcher
        self._router = router
        self._channel: Channel | None = None
        self._asking = asyncio.Lock()
        # An answer is still unread, since its caller was cancelled. It must be skipped before the next request.
        self._owes_answer = False

    async def make(self, request: Object, network: Callable[[], int]) -> socket.socket:
        """Raises OSError."""
        async with self._asking:
            try:
                return await self._ask(request, network)
            except ShimGoneError:
                self.close()
                return await self._ask(request, network)

    def close(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None

    async def _ask(self, request: Object, network: Callable[[], int]) -> socket.socket:
        if self._channel is None:
            self._channel = await self._launcher.open({"type": "sockets"}, self._router)
            # It answers once when it is ready.
            self._owes_answer = True
        channel = self._channel
        if self._owes_answer:
            await channel.answer_or_error()
            close_all(channel.descriptors)
        self._owes_answer = False
        channel.send(request, [network()])
        self._owes_answer = True
        answer = await channel.answer_or_error()
        self._owes_answer = False
        if "error" in answer:
            raise OSError(answer["error"])
        if not channel.descriptors:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        return socket.socket(fileno=channel.descriptors.pop())


class Namespace:
    """One network namespace: the router's, a pod's, or a node's. Its methods raise OSError."""

    def __init__(self, maker: SocketMaker, descriptor: int) -> None:
        self._maker = maker
        self._descriptors = [os.dup(descriptor)]

    def descriptor(self) -> int:
        if not self._descriptors:
            raise ConnectionRefusedError(errno.ECONNREFUSED, "the pod has ended")
        return self._descriptors[0]

    def close(self) -> None:
        close_all(self._descriptors)

    async def new_socket(self, family: int, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        """Returns a non-blocking socket inside this namespace."""
        made = await self._maker.make({"socket": [family, kind, protocol]}, self.descriptor)
        made.setblocking(False)
        return made

    async def dial(self, address: Address, port: int, kind: int = socket.SOCK_STREAM) -> socket.socket:
        return await connect(await self.new_socket(family_of(address), kind), (str(address), port))

    async def bind(self, address: Address, port: int, kind: int) -> socket.socket:
        """A stream socket does not listen yet."""
        bound = await self.new_socket(family_of(address), kind)
        try:
            if kind == socket.SOCK_STREAM:
                bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            bound.bind((str(address), port))
        except OSError:
            bound.close()
            raise
        return bound

    async def configure(self, work: Callable[[Netlink], object]) -> None:
        connection = await self.new_socket(_AF_NETLINK, socket.SOCK_RAW)

        def run() -> None:
            with connection:
                connection.setblocking(True)
                work(Netlink(connection))

        await asyncio.to_thread(run)
