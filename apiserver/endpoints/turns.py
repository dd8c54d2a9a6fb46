"""Shares the event loop between long answers and everything else."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Turns:
    """One for a server. However many long answers are under way, a turn of the loop works on only one of them."""

    def __init__(self) -> None:
        self._on_the_loop = asyncio.Lock()
        self._in_a_thread = asyncio.Lock()

    async def on_the_loop(self, work: Callable[[], T]) -> T:
        """For a few milliseconds of work."""
        async with self._on_the_loop:
            await asyncio.sleep(0)
            return work()

    async def in_a_thread(self, work: Callable[[], T]) -> T:
        """For work that cannot be cut into pieces. Only one thread at a time competes with the loop."""
        async with self._in_a_thread:
            return await asyncio.to_thread(work)
