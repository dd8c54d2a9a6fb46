"""The server's end of spawner.py: asks it for namespaces, sockets and processes."""

import asyncio
import json
import logging
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from apiserver.meta import Object
from apiserver.node.runtimes.process import spawner
from apiserver.node.runtimes.process.descriptors import readable, writable, write_all

log = logging.getLogger(__name__)
_SHIM_GONE = "a process of the runtime has died"


class LaunchError(OSError):
    """The spawner could not do what it was asked."""


class ShimGoneError(LaunchError):
    """The shim has died."""


class Channel:
    """The connection to one shim: the process that the spawner forks to carry out one request."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._received = b""
        # The file descriptors that came with its answers. Whoever takes them from here must close them.
        self.descriptors: list[int] = []

    async def answer(self) -> Object:
        """Raises LaunchError."""
        answer = await self.answer_or_error()
        if "error" in answer:
            raise LaunchError(answer["error"])
        return answer

    async def answer_or_error(self) -> Object:
        """Raises ShimGoneError."""
        while b"\n" not in self._received:
            if not await self._receive():
                raise ShimGoneError(_SHIM_GONE)
        line, _, self._received = self._received.partition(b"\n")
        answer: Object = json.loads(line)
        return answer

    def send(self, request: Object, descriptors: Sequence[int]) -> None:
        """A further short request, once the one before has been answered. Raises OSError."""
        try:
            socket.send_fds(self._connection, [json.dumps(request).encode()], descriptors)
        except ConnectionError:
            raise ShimGoneError(_SHIM_GONE) from None

    def signal(self, number: int) -> None:
        with suppress(OSError):
            self._connection.send(bytes([number]))

    def kill_all(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)

    async def wait_and_close(self) -> None:
        """Returns once the shim has gone, and with it all that it started."""
        try:
            while await self._receive():
                pass
        finally:
            self.close()

    def close(self) -> None:
        self._connection.close()
        while self.descriptors:
            os.close(self.descriptors.pop())

    async def _receive(self) -> bool:
        await readable(self._connection.fileno())
        try:
            data, descriptors, _, _ = socket.recv_fds(self._connection, 1 << 16, spawner.MOST_DESCRIPTORS)
        except BlockingIOError:
            return True
        except ConnectionError:
            return False
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self._received += data
        self.descriptors += descriptors
        return bool(data)


class Launcher:
    def __init__(self, folder: Path) -> None:
        """The folder is removed after the last process has gone, even if the server is killed."""
        self._folder = folder
        self._sending = asyncio.Lock()
        self._start_spawner()

    async def close(self) -> None:
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        self._control.close()
        if await asyncio.to_thread(self._process.wait):
            # The spawner died before it could remove the folder.
            await asyncio.to_thread(spawner.remove_tree, str(self._folder))

    async def open(self, request: Object, descriptors: Sequence[int]) -> Channel:
        """Raises OSError."""
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                ours.setblocking(False)
                await self._send([theirs.fileno(), *descriptors])
            await write_all(ours.fileno(), json.dumps(request).encode() + b"\n")
        except BaseException:
            ours.close()
            raise
        return Channel(ours)

    async def ask(self, request: Object, descriptors: Sequence[int] = ()) -> list[int]:
        """For a request that is answered with descriptors. Raises OSError."""
        channel = await self.open(request, descriptors)
        try:
            await channel.answer()
            received = channel.descriptors.copy()
            channel.descriptors.clear()
            return received
        finally:
            channel.close()

    def _start_spawner(self) -> None:
        control, theirs = socket.socketpair()
        with theirs:
            try:
                # In a session of its own, it survives the Ctrl+C that ends the server, and can clean up.
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", spawner.__file__, str(self._folder)],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,
                )
            except OSError:
                control.close()
                raise
        control.setblocking(False)
        self._control = control

    async def _send(self, descriptors: list[int]) -> None:
        async with self._sending:
            try:
                await self._send_once(descriptors)
            except ConnectionError:
                # What it has started goes on, since each shim has a channel of its own.
                exit_code = await asyncio.to_thread(self._process.wait)
                log.warning("the process runtime's spawner ended with %d, and is started again", exit_code)
                dead = self._control
                self._start_spawner()
                dead.close()
                await self._send_once(descriptors)

    async def _send_once(self, descriptors: list[int]) -> None:
        while True:
            try:
                socket.send_fds(self._control, [b"."], descriptors)
                return
            except BlockingIOError:
                await writable(self._control.fileno())
