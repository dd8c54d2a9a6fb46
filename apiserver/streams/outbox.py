"""The output that waits for one client of an exec or an attach."""

import asyncio
from collections import deque

from apiserver.client.kubelet import Stdio

# How much waits for a slow client before the writer is held back.
_SIZE = 128 << 10
# More than a process can leave in its two pipes when it exits.
_SIZE_AT_THE_END = 4 << 20
# Counted for each write, so that many short ones are bounded too.
_WRITE_OVERHEAD = 128


class Outbox:
    def __init__(self, client: Stdio) -> None:
        self._writers = {"stdout": client.stdout, "stderr": client.stderr}
        self._waiting: deque[tuple[str, bytes]] = deque()
        self._size = 0
        self._limit = _SIZE
        self._is_finished = False
        self._has_output = asyncio.Event()
        self._has_room = asyncio.Event()

    async def put(self, stream: str, data: bytes) -> None:
        """Waits while the client is behind."""
        if self._is_finished:
            return
        self._waiting.append((stream, data))
        self._size += len(data) + _WRITE_OVERHEAD
        self._has_output.set()
        while self._size > self._limit and not self._is_finished:
            self._has_room.clear()
            await self._has_room.wait()

    def make_room_for_the_rest(self) -> None:
        """The container has ended, so the writer must be able to finish without the client."""
        self._limit = _SIZE_AT_THE_END
        self._has_room.set()

    def finish(self) -> None:
        """What is here is still delivered. Whatever comes later is dropped."""
        self._is_finished = True
        self._has_output.set()
        self._has_room.set()

    async def deliver(self) -> None:
        """Returns once it is finished and empty."""
        while self._waiting or not self._is_finished:
            if not self._waiting:
                self._has_output.clear()
                await self._has_output.wait()
                continue
            stream, data = self._waiting.popleft()
            if write := self._writers[stream]:
                await write(data)
            self._size -= len(data) + _WRITE_OVERHEAD
            self._has_room.set()
