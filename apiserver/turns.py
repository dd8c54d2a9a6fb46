"""Shares the event loop between long work and everything else.

A loop whose length users choose calls `give_way` at each step. These are the rules:

1. A turn of the event loop has a few milliseconds for such work. Until they are used up, `give_way` does not wait.
2. The task that uses them up joins a line. The tasks in line go on one at a time, so a hundred long lists delay a
   request no more than one does.
3. Any other task only waits for a turn that has time left. So a short job never queues behind the long ones.

Time is the thread's CPU time, so that a busy machine does not change where work is cut.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

Result = TypeVar("Result")
# A request needs a few turns, so it may wait a few times as long as this.
_SLICE_SECONDS = 0.005
# A turn that is over sooner than this had nothing to do.
_IDLE_TURN_SECONDS = 0.00005
# The loop accepts one connection a turn, so a crowd of new clients needs many turns between two slices.
# While others have work, they get this many times as long as the latest slice took.
_OTHERS_SHARE = 4


class _Turns:
    """The state of one event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.one_thread = asyncio.Lock()
        # When this turn's time for long work is used up. None until someone has asked in this turn.
        self.slice_ends: float | None = None
        # The task that was last allowed to go on in this turn.
        self.latest: asyncio.Task[Any] | None = None
        # The tasks that could run, and only wait for their turn.
        self.giving_way: set[asyncio.Task[Any] | None] = set()
        self._line: deque[asyncio.Future[None]] = deque()
        self._is_serving_line = False

    @property
    def has_long_work(self) -> bool:
        return bool(self._line)

    def begin_slice(self) -> None:
        if self.slice_ends is None:
            self.loop.call_soon(self._end_turn)
        self.slice_ends = time.thread_time() + _SLICE_SECONDS

    async def wait_in_line(self) -> None:
        place = self.loop.create_future()
        self._line.append(place)
        if not self._is_serving_line:
            self._is_serving_line = True
            self._begin_others_share(slice_began=time.thread_time() - _SLICE_SECONDS)
        await self.wait(place)

    async def wait_behind_line(self) -> None:
        """Waits until the last task that is now in line has had its slice, without joining the line."""
        has_begun = asyncio.Event()
        self._line[-1].add_done_callback(lambda _: has_begun.set())
        await self.wait(has_begun.wait())

    async def wait(self, turn: Awaitable[object]) -> None:
        task = asyncio.current_task()
        self.giving_way.add(task)
        try:
            await turn
        finally:
            self.giving_way.discard(task)

    def _end_turn(self) -> None:
        self.slice_ends = None
        self.latest = None

    def _begin_others_share(self, slice_began: float) -> None:
        if not self._line:
            self._is_serving_line = False
            return
        now = time.thread_time()
        share_ends = now + _OTHERS_SHARE * min(now - slice_began, _SLICE_SECONDS)
        self.loop.call_soon(self._serve_line, now, share_ends)

    def _serve_line(self, turn_began: float, share_ends: float) -> None:
        now = time.thread_time()
        others_have_work = now - turn_began > _IDLE_TURN_SECONDS
        if others_have_work and now < share_ends:
            self.loop.call_soon(self._serve_line, now, share_ends)
            return
        place = self._line.popleft()
        if not place.cancelled():
            place.set_result(None)
        # This runs right after the task that was woken.
        self.loop.call_soon(self._begin_others_share, now)


_of_thread = threading.local()


def _turns() -> _Turns:
    loop = asyncio.get_running_loop()
    turns: _Turns | None = getattr(_of_thread, "turns", None)
    if turns is None or turns.loop is not loop:
        turns = _Turns(loop)
        _of_thread.turns = turns
    return turns


async def give_way() -> None:
    """Lets other tasks run if this turn of the event loop has taken long. Otherwise it returns at once."""
    turns = _turns()
    task = asyncio.current_task()
    while turns.slice_ends is not None and time.thread_time() > turns.slice_ends:
        if turns.latest is task:
            await turns.wait_in_line()
            turns.begin_slice()
            break
        await next_turn()
    if turns.slice_ends is None:
        turns.begin_slice()
    turns.latest = task


async def let_long_work_pass(seconds: float, is_hurried: Callable[[], bool] = lambda: False) -> None:
    """Waits while other tasks are in line, for at most about this much CPU time. On a quiet loop it returns at once.

    It is for work that merges, such as a status that counts pods, and that rule 3 would let run after every slice.
    """
    turns = _turns()
    ends = time.thread_time() + seconds
    while turns.has_long_work and time.thread_time() < ends and not is_hurried():
        await turns.wait_behind_line()


def next_turn() -> Awaitable[None]:
    """Lets the tasks that are ready now run first. This is for order. Long work calls `give_way`."""
    return _turns().wait(asyncio.sleep(0))


def is_giving_way(task: asyncio.Task[Any]) -> bool:
    """Whether a task waits only for its turn. Any other task that is not running waits for something to happen."""
    return task in _turns().giving_way


async def in_a_thread(work: Callable[[], Result]) -> Result:
    """For work that cannot be cut into steps. Only one such thread at a time competes with the loop."""
    async with _turns().one_thread:
        return await asyncio.to_thread(work)
