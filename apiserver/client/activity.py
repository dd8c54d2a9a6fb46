"""Keeps count of the work that a server does by itself, so that a test can wait until there is none."""

import asyncio
from collections.abc import Coroutine
from typing import Any


class Activity:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def is_idle(self) -> bool:
        """Work that waits for a timer does not count."""
        return not self._tasks

    @property
    def names(self) -> list[str]:
        return sorted({task.get_name() for task in self._tasks})

    def start(self, work: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
        task = asyncio.create_task(work, name=name)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
