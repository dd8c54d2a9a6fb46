"""When keys expire: a heap of deadlines behind one timer, however many keys there are."""

import heapq
from collections.abc import Callable

from apiserver.clock import Clock, Timer

# Requests and watchers get a turn between this many deletions.
_KEYS_PER_TURN = 500


class Expiries:
    def __init__(self, clock: Clock, expire: Callable[[str], None]) -> None:
        self._clock = clock
        self._expire = expire
        self._due: dict[str, float] = {}
        # Also holds deadlines that no longer count. `_due` tells which do.
        self._heap: list[tuple[float, str]] = []
        self._timer: Timer | None = None
        self._closed = False

    def set(self, key: str, seconds: float) -> None:
        self._due[key] = due = self._clock.monotonic() + seconds
        heapq.heappush(self._heap, (due, key))
        if len(self._heap) > 2 * len(self._due) + _KEYS_PER_TURN:
            self._heap = sorted((due, key) for key, due in self._due.items())
        if not self._timer or due < self._timer.due:
            self._schedule()

    def discard(self, key: str) -> None:
        self._due.pop(key, None)

    def close(self) -> None:
        self._closed = True
        self._schedule()

    def _schedule(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._heap and not self._closed:
            self._timer = self._clock.call_later(self._heap[0][0] - self._clock.monotonic(), self._run)

    def _run(self) -> None:
        now = self._clock.monotonic()
        for _ in range(_KEYS_PER_TURN):
            if not self._heap or self._heap[0][0] > now:
                break
            due, key = heapq.heappop(self._heap)
            if self._due.get(key) == due:
                del self._due[key]
                self._expire(key)
        self._schedule()
