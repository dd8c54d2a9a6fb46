"""A set of the supervisor's children that end together."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from apiserver.supervisor import Supervisor


class Tasks:
    def __init__(self, supervisor: Supervisor, name: str) -> None:
        self._supervisor = supervisor
        self._name = name
        self._running: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def start(self, service: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._supervisor.start_service(service, self._name)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def stop(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)
