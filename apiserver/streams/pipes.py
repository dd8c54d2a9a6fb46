"""One interface for everything that carries bytes both ways: a socket, a WebSocket, a channel or a SPDY stream."""

import asyncio
import socket
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, Protocol

CHUNK = 64 << 10
# How long a peer has to read the last bytes and hang up. Closing first could make the kernel discard them.
LINGER = 30


class Pipe(Protocol):
    async def read(self) -> bytes:
        """The next bytes, or none once the peer has finished or left."""

    async def write(self, data: bytes) -> None:
        """Waits while the peer is behind. Raises ConnectionError if it has left."""

    async def finish(self) -> None:
        """Tells the peer that no more will be written, if the protocol can. It never raises."""


class SocketPipe:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def of(cls, connected: socket.socket) -> "SocketPipe":
        return cls(*await asyncio.open_connection(sock=connected))

    async def read(self) -> bytes:
        try:
            return await self._reader.read(CHUNK)
        except OSError:
            return b""

    async def write(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError("the connection is closed")
        self._writer.write(data)
        try:
            await self._writer.drain()
        except OSError as error:
            raise ConnectionResetError(str(error)) from None

    async def finish(self) -> None:
        if self._writer.is_closing() or not self._writer.can_write_eof():
            return
        try:
            self._writer.write_eof()
        except OSError:
            self.close()

    def close(self) -> None:
        transport = self._writer.transport
        if not transport.is_closing() and transport.get_write_buffer_size():
            # A close first sends what has been written, which the peer may never take.
            asyncio.get_running_loop().call_later(LINGER, transport.abort)
        self._writer.close()


async def chunks(pipe: Pipe) -> AsyncIterator[bytes]:
    while data := await pipe.read():
        yield data


async def read_at_most(pipe: Pipe, size: int) -> bytes:
    """Reads to the end, and keeps the beginning."""
    kept = b""
    async for data in chunks(pipe):
        kept += data[: size - len(kept)]
    return kept


async def copy(source: Pipe, target: Pipe) -> None:
    """Returns when the source has ended or the target has left."""
    try:
        async for data in chunks(source):
            await target.write(data)
    except ConnectionError:
        return
    await target.finish()


async def splice(client: Pipe, server: Pipe, patience: float = 1) -> None:
    """Copies both ways until the server ends. Once the client has ended, the server has `patience` seconds more."""
    async with running(copy(client, server)) as upload, running(copy(server, client)) as download:
        await asyncio.wait([upload, download], return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait([download], timeout=patience)


@asynccontextmanager
async def running(work: Coroutine[Any, Any, object]) -> AsyncIterator[asyncio.Task[object]]:
    """Runs the work beside the block, and cancels it at the block's end. If it failed, that is raised there."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
