"""What has arrived for the streams of one shared connection, and has not been read.

Neither SPDY nor the channel protocols have flow control. So one slow reader stops the whole connection.
While a connection is not being read, its client's disconnect goes unnoticed, since it waits behind the unread data.
Only a write detects it. So a client that has been blocked for a while is sent empty messages.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from apiserver.streams.pipes import CHUNK, running

# How much may wait for one stream, and for all of a connection's.
_INBOX_SIZE = 256 << 10
_CONNECTION_SIZE = 8 << 20
# Counted for each message, so that many short ones are bounded too.
_MESSAGE_OVERHEAD = 256
# A client may close with its last input still on the way, and the first empty message would make its kernel drop that.
# So it is sent only once nothing has been read for this long.
_PATIENCE_SECONDS = 5
# aiohttp's client waits for an answer to its close until it has heard nothing for ten seconds.
_KEEPALIVE_SECONDS = 12


class Inboxes:
    def __init__(self) -> None:
        self.size = 0
        # Set when something is taken out, or an inbox ends.
        self.changed = asyncio.Event()

    def is_holding_back(self, inbox: "Inbox") -> bool:
        return not inbox.has_ended and (inbox.is_full or self.size > _CONNECTION_SIZE)

    async def wait_for_room(self, inbox: "Inbox", send_nothing: Callable[[], Awaitable[None]]) -> None:
        """Call it after a `put`, before the connection is read again."""
        while self.is_holding_back(inbox):
            self.changed.clear()
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self.changed.wait()
            except TimeoutError:
                async with running(_keep_alive(send_nothing)):
                    await self.changed.wait()


class Inbox:
    """For one stream."""

    def __init__(self, inboxes: Inboxes) -> None:
        self.size = 0
        self.has_ended = False
        self._inboxes = inboxes
        # Views, since a WebSocket message can be too large to copy.
        self._messages: deque[memoryview] = deque()
        self._readable = asyncio.Event()

    @property
    def is_full(self) -> bool:
        """One message alone does not fill it, so a client can send all of its input at once and then close."""
        return self.size > _INBOX_SIZE and len(self._messages) > 1

    def put(self, data: bytes | memoryview) -> None:
        if data and not self.has_ended:
            self._messages.append(memoryview(data))
            self._count(len(data) + _MESSAGE_OVERHEAD)
            self._readable.set()

    async def get(self) -> bytes:
        while not self._messages:
            if self.has_ended:
                return b""
            self._readable.clear()
            await self._readable.wait()
        message = self._messages.popleft()
        if len(message) > CHUNK:
            self._messages.appendleft(message[CHUNK:])
            self._count(-CHUNK)
        else:
            self._count(-len(message) - _MESSAGE_OVERHEAD)
        self._inboxes.changed.set()
        return bytes(message[:CHUNK])

    def end(self) -> None:
        """What is here can still be read. Whatever comes later is dropped."""
        self.has_ended = True
        self._readable.set()
        self._inboxes.changed.set()

    def discard(self) -> None:
        """Nobody will read it any more."""
        self._messages.clear()
        self._count(-self.size)
        self.end()

    def _count(self, change: int) -> None:
        self.size += change
        self._inboxes.size += change


async def _keep_alive(send_nothing: Callable[[], Awaitable[None]]) -> None:
    with suppress(ConnectionError):
        while True:
            await send_nothing()
            await asyncio.sleep(_KEEPALIVE_SECONDS)
