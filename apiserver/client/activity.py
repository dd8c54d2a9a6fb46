"""Keeps count of the work that a server does by itself, so that a test can wait until there is none."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

_POLL_SECONDS = 0.005
_FINISHING_SECONDS = 2


class Activity:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        self._giving_way: set[asyncio.Task[None]] = set()

    @property
    def is_idle(self) -> bool:
        """Work that waits for a timer does not count."""
        return not self._tasks

    @property
    def has_urgent_work(self) -> bool:
        return len(self._tasks) > len(self._giving_way)

    @property
    def names(self) -> list[str]:
        return sorted({task.get_name() for task in self._tasks})

    async def until_idle(self, seconds: float = _FINISHING_SECONDS) -> bool:
        """Whether the work came to rest in that time.

        A test's jump of the clock, and the like, waits for this. What the test has just asked for then happens first,
        as it would have in real time.
        """
        deadline = time.monotonic() + seconds
        while True:
            # A write starts its controller's work only when the feed and the informers have had their turns.
            for _ in range(5):
                await asyncio.sleep(0)
                if not self.is_idle:
                    break
            else:
                return True
            if time.monotonic() >= deadline:
                return False
            await asyncio.sleep(_POLL_SECONDS)

    def start(self, work: Coroutine[Any, Any, None], name: str, *, is_urgent: bool = True) -> asyncio.Task[None]:
        task = asyncio.create_task(work, name=name)
        self._tasks.add(task)
        if not is_urgent:
            self._giving_way.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._giving_way.discard(task)
