"""Makes the cluster react later, as a real one does, so that a test which lacks a wait fails here too."""

from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from apiserver.clock import Clock, Timer, real_monotonic
from apiserver.supervisor import Supervisor

Item = TypeVar("Item", bound=Hashable)
# Reactions that never end must not make a jump of the clock last for ever.
_MOST_STEPS = 200
_LONGEST_JUMP_SECONDS = 10
# An object that never stops changing must still be reconciled.
_MOST_LATENCIES_OF_A_STEP = 4


class _Held(NamedTuple):
    due: float
    react: Callable[[], None]
    end_work: Callable[[], None]


class Latency:
    """What it holds back is outstanding work, and happens in the order in which it came."""

    def __init__(self, clock: Clock, supervisor: Supervisor) -> None:
        # The server sets this once its manifests are loaded.
        self.seconds = 0.0
        self.clock = clock
        self._supervisor = supervisor
        self._held: deque[_Held] = deque()
        self._timer: Timer | None = None

    def later(self, name: str, react: Callable[[], None]) -> None:
        """Without latency, `react` is called at once."""
        if not self.seconds:
            react()
            return
        end_work = self._supervisor.defer(f"{name} (held back by latency)")
        self._held.append(_Held(self.clock.monotonic() + self.seconds, react, end_work))
        self._set_timer()

    async def advance_clock(self, seconds: float) -> None:
        """Moves the clock in steps, since each reaction leads to another that is held back in its turn."""
        await self._supervisor.until_idle()
        deadline = real_monotonic() + _LONGEST_JUMP_SECONDS
        for _ in range(_MOST_STEPS):
            if not self._held or seconds <= self.seconds or real_monotonic() > deadline:
                break
            self.clock.advance(self.seconds)
            seconds -= self.seconds
            await self._supervisor.until_idle()
        self.clock.advance(seconds)

    def end(self) -> None:
        """All that is held back happens now, and there is no latency from here on."""
        self.seconds = 0
        if self._timer:
            self._timer.cancel()
        while self._held:
            self._release_first()

    def _set_timer(self) -> None:
        if self._held and not self._timer:
            self._timer = self.clock.call_later(self._held[0].due - self.clock.monotonic(), self._release_due)

    def _release_due(self) -> None:
        self._timer = None
        now = self.clock.monotonic()
        while self._held and self._held[0].due <= now:
            self._release_first()
        self._set_timer()

    def _release_first(self) -> None:
        held = self._held.popleft()
        try:
            held.react()
        finally:
            held.end_work()


@dataclass(slots=True)
class _Step:
    began: float
    # How many of the changes that it is for are still held back.
    changes: int = 0


class LateKeys(Generic[Item]):
    """Releases each key of a work queue once its last change is as old as the latency.

    A controller reads current objects, since it relies on seeing its own writes. So a step that was made for an earlier
    change would act on a later one too early. The earlier change waits instead, which can hide no missing wait.
    """

    def __init__(self, latency: Latency, name: str, release: Callable[[Item], None]) -> None:
        self.latency = latency
        self._name = name
        self._release = release
        self._steps: dict[Item, _Step] = {}

    def add(self, key: Item) -> None:
        self._steps.setdefault(key, _Step(self.latency.clock.monotonic())).changes += 1
        self.latency.later(self._name, partial(self._on_change_due, key))

    def _on_change_due(self, key: Item) -> None:
        step = self._steps[key]
        step.changes -= 1
        now = self.latency.clock.monotonic()
        if not step.changes:
            del self._steps[key]
            self._release(key)
        elif now - step.began >= _MOST_LATENCIES_OF_A_STEP * self.latency.seconds:
            step.began = now
            self._release(key)
