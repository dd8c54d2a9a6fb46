"""The server's notion of time, which a test can move forward.

freezegun and time-machine replace the functions of the `time` module for every thread of a test's process.
They would not stop a real cluster's time, so they do not stop this one's.
"""

import asyncio
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import chain

# In place of `time.monotonic`, for every deadline and span. Windows has no clock that freezegun leaves alone.
real_monotonic: Callable[[], float] = (
    time.monotonic if sys.platform == "win32" else partial(time.clock_gettime, time.CLOCK_MONOTONIC)
)


def real_time() -> float:
    """Seconds since the epoch. Call it only while a server starts, when its test cannot begin or end a freeze."""
    time_machine = sys.modules.get("time_machine")
    if time_machine and time_machine.escape_hatch.is_travelling():
        return float(time_machine.escape_hatch.time.time())
    return time.time() if sys.platform == "win32" else time.clock_gettime(time.CLOCK_REALTIME)


class Timer:
    """A callback that runs once, when its clock reaches `due`."""

    def __init__(self, clock: "Clock", due: float, callback: Callable[[], object]) -> None:
        self._clock = clock
        self._callback = callback
        self.due = due
        self._handle: asyncio.TimerHandle | None = None

    def cancel(self) -> None:
        self._clock.timers.discard(self)
        if self._handle:
            self._handle.cancel()

    def schedule(self) -> None:
        self.cancel()
        self._clock.timers.add(self)
        delay = max(0.0, self.due - self._clock.monotonic())
        self._handle = asyncio.get_running_loop().call_later(delay, self._fire)

    def _fire(self) -> None:
        self.cancel()
        self._callback()


class Clock:
    """Real time plus an offset.

    Whatever the API shows or promises (timestamps, expiry, watch deadlines, bookmarks) follows this clock.
    Deadlines on I/O do not, so that advancing it never fails a call that is under way.
    """

    def __init__(self) -> None:
        self.timers: set[Timer] = set()
        self._offset = 0.0
        # The timers of the tasks in `sleep`. They stay here after they have fired, until their task runs again.
        self._sleeping: set[Timer] = set()

    def now(self) -> float:
        """Seconds since the epoch, for timestamps."""
        return time.time() + self._offset

    def monotonic(self) -> float:
        """Seconds for measuring spans: a jump of the system's date does not move it."""
        return real_monotonic() + self._offset

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        timer = Timer(self, self.monotonic() + seconds, callback)
        timer.schedule()
        return timer

    async def sleep(self, seconds: float) -> None:
        elapsed = asyncio.Event()
        timer = self.call_later(seconds, elapsed.set)
        self._sleeping.add(timer)
        try:
            await elapsed.wait()
        finally:
            self._sleeping.discard(timer)
            timer.cancel()

    def has_due_timers(self) -> bool:
        """Whether something is about to happen, as it is right after a jump."""
        now = self.monotonic()
        return any(timer.due <= now for timer in chain(self.timers, self._sleeping))

    def advance(self, seconds: float) -> None:
        """Moves time forward. Call it on the server's event loop."""
        if seconds < 0:
            raise ValueError("the clock only moves forward")
        self._offset += seconds
        for timer in sorted(self.timers, key=lambda timer: timer.due):
            timer.schedule()


class SteadyClock(Clock):
    """For a server in a test's process. It reads the date once, and counts on from there."""

    def __init__(self) -> None:
        super().__init__()
        self._epoch = real_time() - real_monotonic()

    def now(self) -> float:
        return self._epoch + self.monotonic()
