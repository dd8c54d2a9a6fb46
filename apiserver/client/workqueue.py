"""A queue of keys, each handled once however often it was added, and again later if that fails."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from apiserver.clock import Clock, Timer
from apiserver.meta.errors import ApiError
from apiserver.supervisor import Supervisor
from apiserver.turns import give_way, next_turn

log = logging.getLogger(__name__)
Item = TypeVar("Item", bound=Hashable)
_FIRST_RETRY_SECONDS = 0.005
# Short, so that a test need not wait once it has removed what made a write fail.
_LONGEST_RETRY_SECONDS = 5.0
# A round that took longer than this is followed by a rest as long, in which changes pile up and merge.
# Without it, the owner of a thousand pods would read them all again for each pod that starts.
_BRIEF_ROUND_SECONDS = 0.005
_LONGEST_REST_SECONDS = 0.2


class WorkQueue(Generic[Item]):
    """It has a task only while it has work, and handles one key at a time."""

    def __init__(
        self, name: str, handle: Callable[[Item], Awaitable[None]], clock: Clock, supervisor: Supervisor
    ) -> None:
        self._name = name
        self._handle = handle
        self._clock = clock
        self._supervisor = supervisor
        self._pending: dict[Item, None] = {}
        self._failures: dict[Item, int] = {}
        self._timers: dict[Item, Timer] = {}
        self._worker: asyncio.Task[None] | None = None
        self._is_running = False

    def start(self) -> None:
        self._is_running = True
        self._wake()

    async def stop(self) -> None:
        self._is_running = False
        if self._worker:
            self._worker.cancel()
            await asyncio.wait([self._worker])
        for key in list(self._timers):
            self._cancel_timer(key)

    def add(self, key: Item) -> None:
        self._pending[key] = None
        self._wake()

    def requeue_after(self, key: Item, seconds: float) -> None:
        """Of several calls for one key, the earliest time holds. Handling a key cancels its timer."""
        timer = self._timers.get(key)
        if timer is None or timer.due > self._clock.monotonic() + seconds:
            self._cancel_timer(key)
            self._timers[key] = self._clock.call_later(seconds, lambda: self.add(key))

    def requeue_at(self, key: Item, moment: float) -> None:
        """`moment` is in seconds since the epoch, on the server's clock."""
        self.requeue_after(key, moment - self._clock.now())

    def _wake(self) -> None:
        if self._is_running and self._pending and not self._worker:
            self._worker = self._supervisor.start(self._work(), self._name)

    async def _work(self) -> None:
        while self._pending:
            started = time.monotonic()
            for key in list(self._pending):
                del self._pending[key]
                await self._attempt(key)
                await give_way()
            await next_turn()
            took = time.monotonic() - started
            if self._pending and took > _BRIEF_ROUND_SECONDS:
                await asyncio.sleep(min(took, _LONGEST_REST_SECONDS))
        self._worker = None

    async def _attempt(self, key: Item) -> None:
        self._cancel_timer(key)
        failures = self._failures.pop(key, 0)
        try:
            await self._handle(key)
        except Exception as error:
            if isinstance(error, ApiError):
                log.debug("%s will try %r again: %s", self._name, key, error.message)
            else:
                self._supervisor.report(f"{self._name} on {key!r}", error)
            self._failures[key] = failures + 1
            self.requeue_after(key, min(_FIRST_RETRY_SECONDS * 2 ** min(failures, 20), _LONGEST_RETRY_SECONDS))

    def _cancel_timer(self, key: Item) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
