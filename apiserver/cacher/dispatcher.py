"""Runs the informers' work after the change that caused it, in order and in short turns of the event loop."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Iterator
from typing import Protocol

log = logging.getLogger(__name__)
_TURN_SECONDS = 0.005
# A generator, which yields wherever it may be interrupted.
Job = Iterator[None]


class Lister(Protocol):
    async def listed(self) -> None: ...


class Dispatcher:
    def __init__(self) -> None:
        self._jobs: deque[Job] = deque()
        self._is_scheduled = False
        self.submitted = 0
        self.finished = 0
        # Those of its informers that are listing from storage. They have jobs yet to submit.
        self.listing: set[Lister] = set()

    def submit(self, job: Job) -> int:
        """Returns the job's number, for `finish`."""
        self._jobs.append(job)
        self.submitted += 1
        self._schedule()
        return self.submitted

    async def finish(self, number: int) -> None:
        """Returns once the jobs up to this one are done. The caller does them, which saves it a turn of the loop."""
        while self.finished < number:
            self._work()
            if self.finished < number:
                await asyncio.sleep(0)

    def _schedule(self) -> None:
        if self._jobs and not self._is_scheduled:
            self._is_scheduled = True
            asyncio.get_running_loop().call_soon(self._take_turn)

    def _take_turn(self) -> None:
        self._is_scheduled = False
        self._work()
        self._schedule()

    def _work(self) -> None:
        deadline = time.monotonic() + _TURN_SECONDS
        while self._jobs and time.monotonic() < deadline:
            try:
                for _ in self._jobs[0]:
                    if time.monotonic() >= deadline:
                        return
            except Exception:
                log.exception("an informer failed")
            self._jobs.popleft()
            self.finished += 1
