"""Shares the event loop between long answers and everything else."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
# A turn of the loop that is over sooner than this had nothing else to do.
_IDLE_TURN_SECONDS = 0.00005
# While others have work, they get this many times as long as the latest piece took.
_OTHERS_SHARE = 4


class Turns:
    """One for a server. However many long answers are under way, a turn of the loop works on only one of them."""

    def __init__(self) -> None:
        self._on_the_loop = asyncio.Lock()
        self._in_a_thread = asyncio.Lock()
        self._latest_seconds = 0.0

    async def on_the_loop(self, work: Callable[[], T]) -> T:
        """For a few milliseconds of work."""
        async with self._on_the_loop:
            await self._give_way()
            started = time.thread_time()
            result = work()
            self._latest_seconds = time.thread_time() - started
            return result

    async def in_a_thread(self, work: Callable[[], T]) -> T:
        """For work that cannot be cut into pieces. Only one thread at a time competes with the loop."""
        async with self._in_a_thread:
            return await asyncio.to_thread(work)

    async def _give_way(self) -> None:
        """The loop accepts one connection a turn, so a crowd of new clients needs many turns between two pieces."""
        deadline = time.thread_time() + _OTHERS_SHARE * self._latest_seconds
        while True:
            before = time.thread_time()
            await asyncio.sleep(0)
            now = time.thread_time()
            if now - before < _IDLE_TURN_SECONDS or now > deadline:
                return
