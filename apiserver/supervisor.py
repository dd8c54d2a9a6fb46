"""The parent of all of a server's background tasks, as a nursery is in trio.

It knows what work is outstanding, so that a test can wait until there is none.
It keeps each unexpected exception, so that a test cannot pass because a part of the cluster crashed.
"""

import asyncio
import logging
import traceback
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from apiserver.turns import next_turn

log = logging.getLogger(__name__)
Result = TypeVar("Result")
# How long a jump of the clock, and the like, waits for the work that came before it.
_FINISHING_SECONDS = 2
# A backlog does not tell when it is cleared, so it is asked again: at first each turn, then at this interval.
_QUICK_LOOKS = 5
_POLL_SECONDS = 0.001
_MOST_FAILURES_KEPT = 100


class Failure(NamedTuple):
    # What was being done, such as "replicaset-controller on default/web".
    what: str
    error: BaseException

    def __str__(self) -> str:
        return f"{self.what} failed:\n{''.join(traceback.format_exception(self.error))}"


class Supervisor:
    """Use it on the server's event loop only. It outlasts a restart of the server, as the pods do."""

    def __init__(self) -> None:
        # The first of each kind of failure, oldest first. Another thread may read it.
        self.failures: list[Failure] = []
        self.failure_count = 0
        self.has_failed = asyncio.Event()
        self._failure_kinds: set[object] = set()
        self._children: set[asyncio.Task[Any]] = set()
        # The name of each piece of outstanding work, by its task or by a token.
        self._work: dict[object, str] = {}
        self._not_urgent: set[object] = set()
        self._deferred: dict[object, str] = {}
        self._backlogs: dict[Callable[[], bool], str] = {}
        self._work_is_done = asyncio.Event()

    def start(self, work: Coroutine[Any, Any, Result], name: str, *, is_urgent: bool = True) -> asyncio.Task[Result]:
        """Starts a task that ends by itself. It is outstanding work until then."""
        task = self.start_service(work, name)
        self._work[task] = name
        if not is_urgent:
            self._not_urgent.add(task)
        return task

    def start_service(self, service: Coroutine[Any, Any, Result], name: str) -> asyncio.Task[Result]:
        """Starts a task that waits for most of its life. The cluster can be at rest while it runs."""
        task = asyncio.create_task(service, name=name)
        self._children.add(task)
        task.add_done_callback(self._child_ended)
        return task

    def begin(self, name: str) -> Callable[[], None]:
        """Counts work that is not a task as outstanding. Returns what ends it, which may be called more than once."""
        token = object()
        self._work[token] = name
        return lambda: self._end(token)

    def defer(self, name: str) -> Callable[[], None]:
        """As `begin`, for work that is paced and may never end. It is outstanding, but `until_idle` leaves it out."""
        token = object()
        self._deferred[token] = name
        return lambda: self._end(token)

    def add_backlog(self, name: str, has_work: Callable[[], bool]) -> Callable[[], object]:
        """For work that is too frequent to announce. It is asked for when someone waits. Returns what removes it."""
        self._backlogs[has_work] = name
        return lambda: self._backlogs.pop(has_work, None)

    @property
    def is_idle(self) -> bool:
        """Work that waits for a timer counts only if its owner has called `begin` or `defer`."""
        return not self._deferred and not self._is_busy

    @property
    def _is_busy(self) -> bool:
        return bool(self._work) or any(has_work() for has_work in self._backlogs)

    @property
    def has_urgent_work(self) -> bool:
        return len(self._work) > len(self._not_urgent)

    @property
    def outstanding(self) -> list[str]:
        """The names of the work that is under way."""
        backlogs = (name for has_work, name in self._backlogs.items() if has_work())
        return sorted({*self._work.values(), *self._deferred.values(), *backlogs})

    async def until_idle(self, seconds: float = _FINISHING_SECONDS) -> bool:
        """Whether all work ended in that time. It returns early if only deferred work is left.

        A test's jump of the clock waits for this. What the test has just asked for then happens first, as it would
        have in real time.
        """
        if not self._is_busy:
            return self.is_idle
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                looks = 0
                while self._is_busy:
                    if self._work:
                        self._work_is_done.clear()
                        await self._work_is_done.wait()
                        looks = 0
                    else:
                        looks += 1
                        await (next_turn() if looks <= _QUICK_LOOKS else asyncio.sleep(_POLL_SECONDS))
        return self.is_idle

    def report(self, what: str, error: BaseException) -> None:
        """Records an unexpected exception that its catcher survives. A repeat is counted, but not logged again."""
        self.failure_count += 1
        places = tuple((frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__))
        kind = (type(error), places)
        if kind in self._failure_kinds:
            return
        log.error("%s failed", what, exc_info=error)
        if len(self.failures) < _MOST_FAILURES_KEPT:
            self._failure_kinds.add(kind)
            self.failures.append(Failure(what, error))
            self.has_failed.set()

    def forget_failures(self) -> None:
        """For a server that goes on to another test. A failure that comes again is then kept again."""
        self.failures = []
        self._failure_kinds.clear()
        self.has_failed.clear()

    def supervise_callbacks(self) -> None:
        """Also keeps the exceptions of timers and other callbacks. For a server that has its event loop to itself."""
        asyncio.get_running_loop().set_exception_handler(self._loop_failed)

    async def close(self) -> None:
        """Ends the tasks that their owners have left. The parts stop first, in their own order."""
        while self._children:
            for task in self._children:
                task.cancel()
            await asyncio.wait(self._children)

    def _child_ended(self, task: asyncio.Task[Any]) -> None:
        self._children.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.report(task.get_name(), error)
        self._end(task)

    def _end(self, token: object) -> None:
        self._work.pop(token, None)
        self._deferred.pop(token, None)
        self._not_urgent.discard(token)
        if not self._work:
            self._work_is_done.set()

    def _loop_failed(self, loop: asyncio.AbstractEventLoop, details: dict[str, Any]) -> None:
        # The loop also tells of clients' broken connections here, which are no fault of the server's.
        if details["message"].startswith("Exception in callback") and "exception" in details:
            self.report("a callback", details["exception"])
        else:
            loop.default_exception_handler(details)
