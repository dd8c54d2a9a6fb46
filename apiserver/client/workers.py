"""Runs jobs in one task, and in more only while all of those are blocked, as they are by a webhook that hangs.

Upstream's controllers have a fixed number of workers. On one event loop a second worker gains nothing while the first
can run, and it would cost the rollout its order and some CPU time.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from apiserver.supervisor import Supervisor
from apiserver.turns import is_giving_way

# A worker counts as blocked if two checks in a row find it on the same job, and it is not just yielding.
_LOOK_SECONDS = 0.01


class Workers:
    """`count_jobs` tells how many jobs could start now. `do_job` takes one of them before its first `await`.

    A worker ends when no job is left. The workers double at each look that finds them all blocked, up to `most`.
    """

    def __init__(
        self,
        name: str,
        supervisor: Supervisor,
        count_jobs: Callable[[], int],
        do_job: Callable[[], Awaitable[None]],
        most: int,
        *,
        is_urgent: bool = True,
    ) -> None:
        self._name = name
        self._supervisor = supervisor
        self._count_jobs = count_jobs
        self._do_job = do_job
        self._most = most
        self._is_urgent = is_urgent
        # Each worker, with whether the last look found it on the job that it has now.
        self._workers: dict[asyncio.Task[Any], bool] = {}
        self._next_look: asyncio.TimerHandle | None = None

    def wake(self) -> None:
        """Call it when there is a new job."""
        if self._workers:
            self._plan_look()
        elif self._count_jobs():
            self._start_worker()

    async def finish(self) -> None:
        """The caller works as the first worker, and returns once all jobs are done."""
        try:
            await self._work()
            while self._workers:
                await asyncio.wait(list(self._workers))
        finally:
            await self.stop()

    async def stop(self) -> None:
        self._cancel_look()
        if workers := list(self._workers):
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
            # One that was cancelled before its first step has not removed itself.
            self._workers.clear()

    def _start_worker(self) -> None:
        self._workers[self._supervisor.start(self._work(), self._name, is_urgent=self._is_urgent)] = False

    async def _work(self) -> None:
        worker = asyncio.current_task()
        assert worker
        try:
            while jobs := self._count_jobs():
                self._workers[worker] = False
                if jobs > 1:
                    self._plan_look()
                await self._do_job()
        finally:
            self._workers.pop(worker, None)
            if not self._workers:
                self._cancel_look()

    def _plan_look(self) -> None:
        if self._next_look is None and self._most > 1:
            self._next_look = asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._look)

    def _cancel_look(self) -> None:
        if self._next_look:
            self._next_look.cancel()
            self._next_look = None

    def _look(self) -> None:
        self._next_look = None
        wanted = min(self._count_jobs(), len(self._workers), self._most - len(self._workers))
        if not wanted:
            return
        are_all_blocked = all(was_seen and not is_giving_way(worker) for worker, was_seen in self._workers.items())
        self._workers = dict.fromkeys(self._workers, True)
        if are_all_blocked:
            for _ in range(wanted):
                self._start_worker()
        self._plan_look()
