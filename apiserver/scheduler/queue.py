"""The pods that wait for a node: by priority, and parked while nothing has happened that could help them.

Parked pods that are alike form a group, and a change may wake only one of them. These rules keep the rest from being
left behind:

1. If a pod goes back to the group that it came from, it still fits nowhere, and so neither do the others.
2. After any other outcome, such as a binding, a nomination or an error, one more of that group is woken.
3. A pod that is nominated for a node has room there that the others lack. So those of a group that are nominated for
   one node form a group of their own too, of which a change on that node wakes one.
"""

import heapq
import itertools
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from apiserver.client.protocols import Key
from apiserver.clock import Clock, Timer
from apiserver.scheduler.framework import Change

# After an error. It is shorter than upstream's 1 to 10 s, so that a test need not wait once the cause has gone.
_FIRST_BACK_OFF_SECONDS = 0.01
_LONGEST_BACK_OFF_SECONDS = 1.0
# A change need wake only one pod of a group. In a group this small it wakes all, to keep their messages current.
_SMALL_GROUP = 8


@dataclass(slots=True)
class _Entry:
    # The highest priority first, and then the first to come.
    place: tuple[int, int]
    is_active: bool = False
    likeness: Hashable = None
    node: str = ""
    errors: int = 0
    timer: Timer | None = None


class SchedulingQueue:
    def __init__(self, clock: Clock, on_work: Callable[[], None]) -> None:
        self._clock = clock
        self._on_work = on_work
        self._entries: dict[Key, _Entry] = {}
        self._arrivals = itertools.count()
        self._active: list[tuple[tuple[int, int], Key]] = []
        # By likeness.
        self._parked: dict[Hashable, dict[Key, None]] = {}
        self._waiting_for: dict[Change, dict[Hashable, None]] = {change: {} for change in Change}
        # The nominees, by node and likeness.
        self._waiting_at: dict[str, dict[Hashable, dict[Key, None]]] = {}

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

    def send_to_back(self, key: Key) -> None:
        """Has a pod that was just tried come again, after the others of its priority."""
        entry = self._entries.get(key)
        if entry and not entry.is_active:
            entry.place = (entry.place[0], next(self._arrivals))
            self.activate(key)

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
            self._regroup(entry, None)

    def park(self, key: Key, likeness: Hashable, cured_by: Change, node: str = "") -> None:
        """`node` is the one that it is nominated for."""
        entry = self._entries.get(key)
        if entry is None or entry.is_active:
            return
        self._release(key, entry)
        entry.errors = 0
        self._regroup(entry, likeness, node)
        self._parked.setdefault(likeness, {})[key] = None
        if node:
            self._waiting_at.setdefault(node, {}).setdefault(likeness, {})[key] = None
        for change in cured_by:
            self._waiting_for[change][likeness] = None

    def back_off(self, key: Key) -> None:
        entry = self._entries.get(key)
        if entry is None or entry.is_active:
            return
        self._release(key, entry)
        self._regroup(entry, None)
        seconds = min(_FIRST_BACK_OFF_SECONDS * 2 ** min(entry.errors, 20), _LONGEST_BACK_OFF_SECONDS)
        entry.errors += 1
        entry.timer = self._clock.call_later(seconds, lambda: self.activate(key))

    def activate_at(self, key: Key, moment: float) -> None:
        """For a pod that has just been parked. `moment` is in seconds since the epoch."""
        entry = self._entries.get(key)
        if entry and not entry.is_active:
            entry.timer = self._clock.call_later(moment - self._clock.now(), lambda: self.activate(key))

    def notice(self, change: Change, node: str = "") -> None:
        """`node` is where there may now be more room."""
        for nominees in list(self._waiting_at.get(node, {}).values()):
            self._wake(nominees, 1)
        for likeness in list(self._waiting_for[change]):
            self._wake(self._parked[likeness], self._woken_by(change, likeness))

    def stop(self) -> None:
        for key, entry in self._entries.items():
            self._release(key, entry)

    def _woken_by(self, change: Change, likeness: Hashable) -> int | None:
        """How many of a group. None stands for all."""
        # Pods whose volumes were alike may differ after a change to one volume or class.
        if change is Change.STORAGE:
            return None
        return None if len(self._parked[likeness]) <= _SMALL_GROUP else 1

    def _regroup(self, entry: _Entry, likeness: Hashable, node: str = "") -> None:
        if (likeness, node) != (entry.likeness, entry.node):
            self._wake(self._waiting_at.get(entry.node, {}).get(entry.likeness, ()), 1)
            self._wake(self._parked.get(entry.likeness, ()), 1)
            entry.likeness = likeness
            entry.node = node

    def _wake(self, keys: Iterable[Key], most: int | None) -> None:
        for key in list(itertools.islice(keys, most)):
            self.activate(key)

    def _release(self, key: Key, entry: _Entry) -> None:
        """Takes a pod out of its back-off, or from among the parked."""
        if entry.timer:
            entry.timer.cancel()
            entry.timer = None
        at_node = self._waiting_at.get(entry.node, {})
        if key in at_node.get(entry.likeness, ()):
            del at_node[entry.likeness][key]
            if not at_node[entry.likeness]:
                del at_node[entry.likeness]
            if not at_node:
                del self._waiting_at[entry.node]
        alike = self._parked.get(entry.likeness)
        if alike is None:
            return
        alike.pop(key, None)
        if not alike:
            del self._parked[entry.likeness]
            for waiting in self._waiting_for.values():
                waiting.pop(entry.likeness, None)
