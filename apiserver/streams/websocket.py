"""A WebSocket as a pipe, and Kubernetes' channels in it: each message starts with the number of its channel."""

import asyncio
import base64
import binascii
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Protocol

from aiohttp import WSMsgType
from aiohttp.web_ws import WebSocketResponse

from apiserver.streams.inboxes import Inbox, Inboxes
from apiserver.streams.pipes import CHUNK

V4 = "v4.channel.k8s.io"
V4_BASE64 = "v4.base64.channel.k8s.io"
V5 = "v5.channel.k8s.io"

# From v5 on, a message on this channel names another that the client has finished writing.
_CLOSE_CHANNEL = 255
# While a larger message waits for its reader, not even the next one is taken in.
_LARGE_MESSAGE = 1 << 20


class Pausable(Protocol):
    def pause_reading(self) -> None: ...

    def resume_reading(self) -> None: ...


class WebSocketPipe:
    def __init__(self, response: WebSocketResponse, connection: Pausable) -> None:
        self._response = response
        self._connection = connection
        self.protocol = response.ws_protocol or ""

    async def read(self) -> bytes:
        try:
            async for message in self._response:
                if message.type not in (WSMsgType.BINARY, WSMsgType.TEXT):
                    break
                data: bytes | str = message.data
                if data:
                    return data.encode() if isinstance(data, str) else data
        except ConnectionError:
            pass  # A ping could not be answered.
        return b""

    @contextmanager
    def paused(self) -> Iterator[None]:
        """aiohttp would otherwise take in one more message, however large, before it stopped reading."""
        self._connection.pause_reading()
        try:
            yield
        finally:
            self._connection.resume_reading()

    async def write(self, data: bytes | str) -> None:
        # aiohttp's writers all wait on one future. Cancelling one of them would cancel the rest.
        if not await asyncio.shield(self._send(data)):
            raise ConnectionResetError("the WebSocket is closed")

    async def finish(self) -> None:
        """A WebSocket cannot be half closed."""

    async def close_with(self, data: bytes | str) -> None:
        """The last message and the close leave in one turn of the loop, so that they arrive together.

        A client may close its socket at that message while another of its threads still reads, as httpx-ws does.
        Unless the close has ended that thread, it reads from whichever connection gets the descriptor next.
        """
        await self._send(data)
        await self._response.close()

    async def _send(self, data: bytes | str) -> bool:
        try:
            if isinstance(data, str):
                await self._response.send_str(data)
            else:
                await self._response.send_bytes(data)
        except ConnectionError:
            return False
        return True


class Channels:
    """`receive` must be running for anything to arrive."""

    def __init__(self, pipe: WebSocketPipe) -> None:
        self._pipe = pipe
        self._is_base64 = "base64" in pipe.protocol
        self._inboxes = Inboxes()
        self._readable: dict[int, Inbox] = {}

    def open(self, number: int, *, readable: bool = False) -> "Channel":
        """What the client sends on any channel but a readable one is dropped."""
        inbox = Inbox(self._inboxes)
        if readable:
            self._readable[number] = inbox
        else:
            inbox.end()
        return Channel(self, number, inbox)

    async def receive(self, output: "Channel") -> None:
        """Hands out messages until the client leaves. `output` is one on which the client ignores an empty message."""
        send_nothing = partial(output.write, b"")
        try:
            while message := await self._pipe.read():
                number, data = self._decode(message)
                if number == _CLOSE_CHANNEL and self._pipe.protocol == V5:
                    self._on_close(data)
                elif inbox := self._readable.get(number):
                    inbox.put(data)
                    with self._pipe.paused() if len(data) > _LARGE_MESSAGE else nullcontext():
                        await self._inboxes.wait_for_room(inbox, send_nothing)
                # Frees the message now, since the wait for the next one may be long.
                del message, data
        except binascii.Error:
            pass  # Input that cannot be decoded ends the connection, as if the client had left.
        finally:
            for inbox in self._readable.values():
                inbox.end()

    async def send(self, number: int, data: bytes) -> None:
        await self._pipe.write(self._encode(number, data))

    async def close_with(self, number: int, data: bytes) -> None:
        """Call it once `receive` has ended."""
        await self._pipe.close_with(self._encode(number, data))

    def _encode(self, number: int, data: bytes) -> bytes | str:
        if self._is_base64:
            return chr(ord("0") + number) + base64.b64encode(data).decode()
        return bytes([number]) + data

    def _decode(self, message: bytes) -> tuple[int, bytes | memoryview]:
        data = memoryview(message)[1:]
        if self._is_base64:
            return message[0] - ord("0"), binascii.a2b_base64(data)
        return message[0], data

    def _on_close(self, data: bytes | memoryview) -> None:
        if len(data) == 1 and data[0] in self._readable:
            self._readable[data[0]].end()


class Channel:
    def __init__(self, channels: Channels, number: int, inbox: Inbox) -> None:
        self._channels = channels
        self._number = number
        self._inbox = inbox

    async def read(self) -> bytes:
        return await self._inbox.get()

    async def write(self, data: bytes) -> None:
        """Empty data is sent too, as a message with only the channel's number."""
        for start in range(0, len(data) or 1, CHUNK):
            await self._channels.send(self._number, data[start : start + CHUNK])

    async def finish(self) -> None:
        """Only a client can close a channel."""

    async def close(self) -> None:
        """Drops whatever else arrives, so that it cannot hold the other channels back."""
        self._inbox.discard()
