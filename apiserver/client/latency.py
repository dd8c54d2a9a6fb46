"""Makes the cluster react later, as a real one does, so that a test which lacks a wait fails here too."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from apiserver.clock import Clock, Timer, real_monotonic
from apiserver.supervisor import Supervisor

# Reactions that never end must not make a jump of the clock last for ever.
_MOST_STEPS = 200
_LONGEST_JUMP_SECONDS = 10


class _Held(NamedTuple):
    due: float
    react: Callable[[], None]
    end_work: Callable[[], None]


class Latency:
    """What it holds back is outstanding work, and happens in the order in which it came."""

    def __init__(self, clock: Clock, supervisor: Supervisor) -> None:
        # The server sets this once its manifests are loaded.
        self.seconds = 0.0
        self._clock = clock
        self._supervisor = supervisor
        self._held: deque[_Held] = deque()
        self._timer: Timer | None = None

    def later(self, name: str, react: Callable[[], None]) -> None:
        """Without latency, `react` is called at once."""
        if not self.seconds:
            react()
            return
        end_work = self._supervisor.defer(f"{name} (held back by latency)")
        self._held.append(_Held(self._clock.monotonic() + self.seconds, react, end_work))
        self._set_timer()

    async def advance_clock(self, seconds: float) -> None:
        """Moves the clock in steps, since each reaction leads to another that is held back in its turn."""
        await self._supervisor.until_idle()
        deadline = real_monotonic() + _LONGEST_JUMP_SECONDS
        for _ in range(_MOST_STEPS):
            if not self._held or seconds <= self.seconds or real_monotonic() > deadline:
                break
            self._clock.advance(self.seconds)
            seconds -= self.seconds
            await self._supervisor.until_idle()
        self._clock.advance(seconds)

    def end(self) -> None:
        """All that is held back happens now, and there is no latency from here on."""
        self.seconds = 0
        if self._timer:
            self._timer.cancel()
        while self._held:
            self._release_first()

    def _set_timer(self) -> None:
        if self._held and not self._timer:
            self._timer = self._clock.call_later(self._held[0].due - self._clock.monotonic(), self._release_due)

    def _release_due(self) -> None:
        self._timer = None
        now = self._clock.monotonic()
        while self._held and self._held[0].due <= now:
            self._release_first()
        self._set_timer()

    def _release_first(self) -> None:
        held = self._held.popleft()
        try:
            held.react()
        finally:
            held.end_work()
