"""Runs the informers' work after the change that caused it, in order and in short turns of the event loop."""

from collections import deque
from collections.abc import Iterator
from typing import Protocol

from apiserver.supervisor import Supervisor
from apiserver.turns import give_way

# A generator, which yields wherever it may be interrupted.
Job = Iterator[None]


class Lister(Protocol):
    async def listed(self) -> None: ...


class Dispatcher:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._jobs: deque[Job] = deque()
        self._has_task = False
        self.submitted = 0
        self.finished = 0
        # Those of its informers that are listing from storage. They have jobs yet to submit.
        self.listing: set[Lister] = set()

    def submit(self, job: Job) -> int:
        """Returns the job's number, for `finish`."""
        self._jobs.append(job)
        self.submitted += 1
        if not self._has_task:
            self._has_task = True
            self._supervisor.start(self._finish_all(), "the informers")
        return self.submitted

    async def finish(self, number: int) -> None:
        """Returns once the jobs up to this one are done. The caller does them, which saves it a turn of the loop."""
        while self.finished < number:
            self._step()
            if self.finished < number:
                await give_way()

    async def _finish_all(self) -> None:
        while self._jobs:
            await self.finish(self.submitted)
        self._has_task = False

    def _step(self) -> None:
        try:
            for _ in self._jobs[0]:
                return
        except Exception as error:
            self._supervisor.report("an informer", error)
        self._jobs.popleft()
        self.finished += 1
