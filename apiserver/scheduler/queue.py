"""The pods that wait for a node: by priority, and parked while nothing has happened that could help them."""

import heapq
import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from apiserver.client.protocols import Key
from apiserver.clock import Clock, Timer
from apiserver.scheduler.framework import Change

# After an error. It is shorter than upstream's 1 to 10 s, so that a test need not wait once the cause has gone.
_FIRST_BACK_OFF_SECONDS = 0.01
_LONGEST_BACK_OFF_SECONDS = 1.0
# Of parked pods that are alike, a change wakes this many. Each that is then placed wakes one more.
_WOKEN_AT_ONCE = 8


@dataclass(slots=True)
class _Entry:
    # The highest priority first, and then the first to come.
    place: tuple[int, int]
    is_active: bool = False
    likeness: Hashable = None
    errors: int = 0
    back_off: Timer | None = None


class SchedulingQueue:
    def __init__(self, clock: Clock, on_work: Callable[[], None]) -> None:
        self._clock = clock
        self._on_work = on_work
        self._entries: dict[Key, _Entry] = {}
        self._arrivals = itertools.count()
        self._active: list[tuple[tuple[int, int], Key]] = []
        # By likeness. Pods that are alike fit on the same nodes: if the first still does not, neither do the rest.
        self._parked: dict[Hashable, dict[Key, None]] = {}
        self._waiting_for: dict[Change, dict[Hashable, None]] = {change: {} for change in Change}

    def add(self, key: Key, priority: int) -> None:
        if key not in self._entries:
            self._entries[key] = _Entry((-priority, next(self._arrivals)))
        self.activate(key)

    def activate(self, key: Key) -> None:
        """Has a pod tried again at once, if it is one that waits."""
        entry = self._entries.get(key)
        if entry and not entry.is_active:
            self._release(key, entry)
            entry.is_active = True
            heapq.heappush(self._active, (entry.place, key))
            self._on_work()

    def pop(self) -> Key | None:
        """The next pod to try. It stays in the queue, where a change during the attempt can activate it again."""
        while self._active:
            place, key = heapq.heappop(self._active)
            entry = self._entries.get(key)
            if entry and entry.place == place:
                entry.is_active = False
                return key
        return None

    def remove(self, key: Key) -> None:
        if entry := self._entries.pop(key, None):
            self._release(key, entry)
            self._wake(entry.likeness, 1)

    def park(self, key: Key, likeness: Hashable, cured_by: Change) -> None:
        entry = self._entries.get(key)
        if entry is None or entry.is_active:
            return
        self._release(key, entry)
        entry.errors = 0
        entry.likeness = likeness
        self._parked.setdefault(likeness, {})[key] = None
        for change in cured_by:
            self._waiting_for[change][likeness] = None

    def back_off(self, key: Key) -> None:
        entry = self._entries.get(key)
        if entry is None or entry.is_active:
            return
        seconds = min(_FIRST_BACK_OFF_SECONDS * 2 ** min(entry.errors, 20), _LONGEST_BACK_OFF_SECONDS)
        entry.errors += 1
        entry.back_off = self._clock.call_later(seconds, lambda: self.activate(key))

    def notice(self, change: Change) -> None:
        for likeness in list(self._waiting_for[change]):
            self._wake(likeness, _WOKEN_AT_ONCE)

    def stop(self) -> None:
        for key, entry in self._entries.items():
            self._release(key, entry)

    def _wake(self, likeness: Hashable, most: int) -> None:
        for key in list(itertools.islice(self._parked.get(likeness, ()), most)):
            self.activate(key)

    def _release(self, key: Key, entry: _Entry) -> None:
        """Takes a pod out of its back-off, or from among the parked."""
        if entry.back_off:
            entry.back_off.cancel()
            entry.back_off = None
        alike = self._parked.get(entry.likeness)
        if alike is None:
            return
        alike.pop(key, None)
        if not alike:
            del self._parked[entry.likeness]
            for waiting in self._waiting_for.values():
                waiting.pop(entry.likeness, None)
