"""Runs the informers' work after the change that caused it, in order and in short turns of the event loop."""

from collections import deque
from collections.abc import Iterator
from typing import Protocol

from apiserver.clock import real_monotonic
from apiserver.supervisor import Supervisor
from apiserver.turns import give_way

# A generator, which yields wherever it may be interrupted.
Job = Iterator[None]
# Most steps take less time than asking whether to give way, so that is asked only this often.
_ASKING_SECONDS = 0.0005


class Lister(Protocol):
    async def listed(self) -> None: ...


class Dispatcher:
    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor
        self._jobs: deque[Job] = deque()
        self._has_task = False
        self.submitted = 0
        self.finished = 0
        # The informers that are still listing from storage, and will submit jobs when they are done.
        self.listing: set[Lister] = set()

    def submit(self, job: Job) -> int:
        """Returns the job's number, for `finish`."""
        self._jobs.append(job)
        self.submitted += 1
        if not self._has_task:
            self._has_task = True
            self.supervisor.start(self._finish_all(), "the informers")
        return self.submitted

    async def finish(self, number: int) -> None:
        """Returns once the jobs up to this one are done. The caller does them, which saves it a turn of the loop."""
        ask_at = real_monotonic() + _ASKING_SECONDS
        while self.finished < number:
            self._step()
            if self.finished < number and real_monotonic() > ask_at:
                await give_way()
                ask_at = real_monotonic() + _ASKING_SECONDS

    async def _finish_all(self) -> None:
        while self._jobs:
            await self.finish(self.submitted)
        self._has_task = False

    def _step(self) -> None:
        try:
            for _ in self._jobs[0]:
                return
        except Exception as error:
            self.supervisor.report("an informer", error)
        self._jobs.popleft()
        self.finished += 1
