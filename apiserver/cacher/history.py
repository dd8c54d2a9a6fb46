"""One resource's recent changes, shared by all its watchers, and who is waiting for the next."""

import asyncio
from bisect import bisect_right
from collections.abc import Hashable
from operator import attrgetter
from typing import Protocol

import msgspec

from apiserver.cacher.records import NAME, NAMESPACE, Record, Selection
from apiserver.clock import real_monotonic

# Upstream's target: a watcher that was bookmarked a minute ago can still resume.
KEPT_SECONDS = 75
# However old they are, so that a quiet resource can be resumed after a long break. Also upstream's number.
KEPT_EVENTS = 100
# The bound that holds under heavy writes, and thereby the most that slow watchers can keep alive.
KEPT_BYTES = 32 * 1024 * 1024
_EVENT_OVERHEAD_BYTES = 500
_SHARED_DELIVERIES = 16
# To wake a watcher costs as much as to send it ten events. So a crowd that has just been woken rests for about
# five times as long as waking it took, and gets what has happened meanwhile in one piece.
CROWD = 16
_REST_SECONDS_EACH = 0.0005
_LONGEST_REST_SECONDS = 0.1
_revision = attrgetter("revision")


class Event(msgspec.Struct, gc=False):
    revision: int
    key: str
    old: Record | None
    new: Record | None
    time: float = 0

    @property
    def weight(self) -> int:
        return _EVENT_OVERHEAD_BYTES + (len(self.old.value) if self.old else 0)


# ADDED, MODIFIED or DELETED, and the object.
Notice = tuple[str, Record]


class Delivery(msgspec.Struct):
    """What a watcher is sent in one piece. Several watchers may be given the same one."""

    notices: list[Notice]
    # For one from the history: the position that it leads to, and whether it had no room for further events.
    revision: int = 0
    is_full: bool = False
    # The notices as bytes, in each format that a watcher has made for the others.
    encoded: dict[Hashable, bytes] = {}


class History:
    def __init__(self, start: int) -> None:
        # Every change after this revision is here.
        self.start = start
        # The revision of the last event.
        self.newest = start
        # The latest few, each by the position and the selection that it was made for.
        self.deliveries: dict[Hashable, Delivery] = {}
        self._events: list[Event] = []
        self._bytes = 0

    def append(self, event: Event) -> None:
        self._events.append(event)
        self._bytes += event.weight
        self.newest = event.revision

    def share(self, key: Hashable, delivery: Delivery) -> None:
        if len(self.deliveries) >= _SHARED_DELIVERIES:
            del self.deliveries[next(iter(self.deliveries))]
        self.deliveries[key] = delivery

    def trim(self, now: float) -> bool:
        """Drops what is too old or too much, an eighth at a time so that the cost is spread. True if it did."""
        events = self._events
        count = len(events) // 8 + 1
        too_old = len(events) - count >= KEPT_EVENTS and events[count].time < now - KEPT_SECONDS
        if not too_old and self._bytes <= KEPT_BYTES:
            return False
        self.start = events[count - 1].revision
        self._bytes -= sum(event.weight for event in events[:count])
        del events[:count]
        return True

    def after(self, revision: int, limit: int) -> list[Event]:
        """About `limit` events: a revision is never cut in two."""
        events = self._events
        if self.newest <= revision:
            return []
        if len(events) > 1 and events[-2].revision <= revision:
            return events[-1:]
        first = bisect_right(events, revision, key=_revision)
        if first + limit >= len(events):
            return events[first:]
        return events[first : bisect_right(events, events[first + limit].revision, key=_revision)]

    def undo_to(self, revision: int) -> dict[str, Record | None]:
        """What each key that has changed since a revision held at that revision."""
        return {event.key: event.old for event in reversed(self.after(revision, len(self._events)))}


class Sleeper(Protocol):
    def skip_to(self, revision: int) -> None:
        """Nothing that concerns the sleeper happened up to and including this revision."""

    def wake(self) -> None: ...


def _wake(sleepers: set[Sleeper]) -> None:
    for sleeper in sleepers:
        sleeper.wake()


# A position in `Record.fields`, and the value there.
Topic = tuple[int, str]
EVERYTHING: Topic = (-1, "")


def topic_of(selection: Selection) -> Topic:
    """The narrowest condition that any event for a selection meets."""
    equal = {position: value for position, value, must_equal in selection.fields if must_equal}
    if selection.namespace:
        equal[NAMESPACE] = selection.namespace
    narrowest_first = sorted(equal, key=lambda position: (position != NAME, position == NAMESPACE))
    return (narrowest_first[0], equal[narrowest_first[0]]) if equal else EVERYTHING


class Sleepers:
    """The watchers that have caught up, by topic. A busy watcher is not here, and costs a write nothing."""

    def __init__(self) -> None:
        self._by_topic: dict[Topic, set[Sleeper]] = {}
        self._positions: set[int] = set()
        self._rested_at = 0.0

    def add(self, topic: Topic, sleeper: Sleeper) -> None:
        self._by_topic.setdefault(topic, set()).add(sleeper)
        if topic is not EVERYTHING:
            self._positions.add(topic[0])

    def discard(self, topic: Topic, sleeper: Sleeper) -> bool:
        """True if it was asleep."""
        sleepers = self._by_topic.get(topic)
        if not sleepers or sleeper not in sleepers:
            return False
        sleepers.remove(sleeper)
        if not sleepers:
            del self._by_topic[topic]
        return True

    def wake_for(self, event: Event) -> None:
        if not self._by_topic:
            return
        topics = [EVERYTHING]
        for position in self._positions:
            for record in (event.old, event.new):
                if record:
                    topics.append((position, record.fields[position]))
        for topic in topics:
            if sleepers := self._by_topic.pop(topic, None):
                for sleeper in sleepers:
                    sleeper.skip_to(event.revision - 1)
                self._wake_when_rested(sleepers)

    def _wake_when_rested(self, sleepers: set[Sleeper]) -> None:
        wait = 0.0
        if len(sleepers) >= CROWD:
            now = real_monotonic()
            wait = min(max(0.0, self._rested_at - now), _LONGEST_REST_SECONDS)
            self._rested_at = now + wait + min(len(sleepers) * _REST_SECONDS_EACH, _LONGEST_REST_SECONDS)
        if wait:
            asyncio.get_running_loop().call_later(wait, _wake, sleepers)
        else:
            _wake(sleepers)

    def wake_all(self, quiet_until: int) -> None:
        while self._by_topic:
            for sleeper in self._by_topic.popitem()[1]:
                sleeper.skip_to(quiet_until)
                sleeper.wake()
        self._positions.clear()
