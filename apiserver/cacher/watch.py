"""One watch: a position in a resource's changes, advanced from the cache's history or from storage.

The position is a revision, which means the same in both, so a watch moves between them without losing an event.
"""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import NamedTuple

from apiserver.cacher import reads
from apiserver.cacher.cacher import Cacher
from apiserver.cacher.history import Event, topic_of
from apiserver.cacher.records import Record, Selection
from apiserver.cacher.states import Source, State
from apiserver.clock import Timer
from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.storage.protocol import Change, Entry
from apiserver.turns import give_way

# Upstream's rhythm: one a minute, and a last one shortly before the deadline.
BOOKMARK_SECONDS = 60
LAST_BOOKMARK_SECONDS = 2
# Bounds what one watcher writes before the others get their turn.
BATCH_EVENTS = 128
# Bounds what is held for a watcher that does not read. A batch ends with the object that passes it.
BATCH_BYTES = 256 * 1024
# Each takes a stream of its own from the store.
MOST_FALLBACK_WATCHES = 1024


class Bookmark(NamedTuple):
    revision: int
    ends_initial_events: bool = False


# ADDED, MODIFIED or DELETED, and the object.
Notice = tuple[str, Record]


def _notice(event: Event) -> Notice:
    if event.new:
        return "MODIFIED" if event.old else "ADDED", event.new
    assert event.old
    return "DELETED", event.old.at(event.revision)


def _count_in_batch(records: Iterable[Record | None]) -> int:
    """How many of these go into the next batch."""
    count = 0
    size = 0
    for record in records:
        count += 1
        size += len(record.value) if record else 0
        if size >= BATCH_BYTES:
            break
    return count


def _first_batch(events: list[Event]) -> list[Event]:
    """A revision is never cut in two."""
    count = _count_in_batch(event.new or event.old for event in events)
    while count < len(events) and events[count].revision == events[count - 1].revision:
        count += 1
    return events[:count]


class Watch:
    def __init__(
        self,
        cacher: Cacher,
        selection: Selection,
        *,
        revision: int | None,
        initial_events: bool,
        mark_initial_end: bool = False,
        bookmarks: bool = False,
        seconds: float | None = None,
    ) -> None:
        """Raises what refuses the watch outright. Later failures come out of `stream`."""
        self._cacher = cacher
        self._selection = selection
        self._topic = topic_of(selection)
        self._wanted = revision
        self._initial_events = initial_events
        self._mark_initial_end = mark_initial_end
        self._bookmarks = bookmarks
        self._seconds = seconds
        self.source = reads.choose_source(cacher, cheap=False)
        if revision and not initial_events and cacher.horizon <= revision < cacher.history.start:
            self.source = Source.STORAGE
        if self.source is Source.STORAGE and len(cacher.watchers) >= MOST_FALLBACK_WATCHES:
            raise errors.too_many_requests(f"too many watches of {cacher.name} to serve them from storage", 1)
        # Every change up to this revision has been handed out.
        self._position = 0
        self._start = 0
        self._initial: list[Record] | None = None
        self._woken = asyncio.Event()
        self._timers: dict[str, Timer] = {}
        self._bookmark_due = False
        self._ended = False
        self._error: ApiError | None = None

    async def start(self) -> None:
        """Fixes where the watch begins. A client that has its answer's head may count on any later write."""
        cacher = self._cacher
        wanted = self._wanted
        try:
            if self._initial_events:
                listing, self.source = await reads.select(cacher, self._selection, reads.Read(revision=wanted))
                self._initial = listing.records
                self._position = listing.revision
            elif wanted:
                if wanted < cacher.horizon:
                    raise errors.expired(f"too old resource version: {wanted} ({cacher.horizon})")
                self._position = wanted
            elif wanted == 0 and self.source is Source.CACHE:
                self._position = cacher.revision
            else:
                self._position = await cacher.store.revision()
        except ApiError as error:
            self.end(error)
        self._start = self._position

    async def stream(self) -> AsyncGenerator[list[Notice] | Bookmark]:
        self._cacher.watchers.add(self)
        self._set_timers()
        try:
            if self._initial is not None:
                while self._initial:
                    count = _count_in_batch(self._initial[:BATCH_EVENTS])
                    yield [("ADDED", record) for record in self._initial[:count]]
                    del self._initial[:count]
                    await give_way()
                if self._mark_initial_end:
                    yield Bookmark(self._position, ends_initial_events=True)
            while not self._ended and self._choose_source():
                turns = self._from_cache() if self.source is Source.CACHE else self._from_storage()
                async with aclosing(turns):
                    async for notices in turns:
                        if notices:
                            yield notices
                        if self._bookmark_due:
                            self._bookmark_due = False
                            if self._position > self._start:
                                yield Bookmark(self._position)
            if self._error:
                raise self._error
        finally:
            self._cacher.watchers.discard(self)
            self._cacher.sleepers.discard(self._topic, self)
            for timer in self._timers.values():
                timer.cancel()

    def skip_to(self, revision: int) -> None:
        self._position = max(self._position, revision)

    def wake(self) -> None:
        self._woken.set()

    def reconsider(self) -> None:
        if self._cacher.sleepers.discard(self._topic, self):
            self.skip_to(self._cacher.revision)
        self.wake()

    def end(self, error: ApiError | None = None) -> None:
        self._ended = True
        self._error = self._error or error
        self.reconsider()

    def _cache_has_what_follows(self) -> bool:
        return self._cacher.state is State.READY and self._position >= self._cacher.history.start

    def _choose_source(self) -> bool:
        """False where the stream is to end, so that the client resumes."""
        cacher = self._cacher
        self.source = Source.CACHE if self._cache_has_what_follows() else Source.STORAGE
        if self._position < cacher.horizon:
            raise errors.expired(f"too old resource version: {self._position} ({cacher.horizon})")
        return cacher.state is State.READY or (cacher.fall_back and cacher.state is not State.STOPPED)

    async def _from_cache(self) -> AsyncGenerator[list[Notice]]:
        cacher = self._cacher
        while self._cache_has_what_follows():
            waiting = cacher.history.after(self._position, BATCH_EVENTS)
            events = _first_batch(waiting) if len(waiting) > 1 else waiting
            is_behind = len(waiting) >= BATCH_EVENTS or len(waiting) > len(events)
            del waiting  # A watcher that does not read must keep only its own batch alive.
            if events:
                self._position = events[-1].revision
            if events or self._bookmark_due:
                yield self._notices(events)
                if is_behind:
                    await give_way()
            elif not self._ended:
                self._woken.clear()
                cacher.sleepers.add(self._topic, self)
                await self._woken.wait()
                continue
            if self._ended:
                return

    async def _from_storage(self) -> AsyncGenerator[list[Notice]]:
        batches = self._cacher.store.watch(self._selection.prefix, self._position)
        arrival = asyncio.ensure_future(anext(batches))
        try:
            while not self._ended and not self._cache_has_what_follows():
                self._woken.clear()
                arrival.add_done_callback(lambda _: self._woken.set())
                if not self._bookmark_due:
                    await self._woken.wait()
                if not arrival.done():
                    yield []
                    continue
                batch = arrival.result()
                arrival = asyncio.ensure_future(anext(batches))
                notices = self._notices([self._event(change) for change in batch.changes])
                while (count := _count_in_batch(record for _, record in notices[:BATCH_EVENTS])) < len(notices):
                    yield notices[:count]
                    del notices[:count]
                    await give_way()
                self._position = max(self._position, batch.revision)
                yield notices
        finally:
            arrival.cancel()
            await asyncio.gather(arrival, return_exceptions=True)
            await batches.aclose()

    def _event(self, change: Change) -> Event:
        decode = self._cacher.decode
        new = None if change.value is None else decode(Entry(change.key, change.value, change.revision))
        return Event(change.revision, change.key, decode(change.previous) if change.previous else None, new)

    def _notices(self, events: list[Event]) -> list[Notice]:
        selection = self._selection
        if not selection.is_selective:
            return [_notice(e) for e in events if e.key.startswith(selection.prefix) and (e.new or e.old)]
        matches = selection.matches
        notices = []
        for event in events:
            old = event.old if event.old and matches(event.old) else None
            if event.new and matches(event.new):
                notices.append(("MODIFIED" if old else "ADDED", event.new))
            elif old:
                notices.append(("DELETED", old.at(event.revision)))
        return notices

    def _set_timers(self) -> None:
        call_later = self._cacher.clock.call_later
        if self._bookmarks:
            self._timers["bookmark"] = call_later(BOOKMARK_SECONDS, self._request_bookmark)
            if self._seconds and self._seconds > LAST_BOOKMARK_SECONDS:
                self._timers["last"] = call_later(self._seconds - LAST_BOOKMARK_SECONDS, self._request_bookmark)
        if self._seconds:
            self._timers["deadline"] = call_later(self._seconds, self.end)

    def _request_bookmark(self) -> None:
        self._timers["bookmark"].cancel()
        self._timers["bookmark"] = self._cacher.clock.call_later(BOOKMARK_SECONDS, self._request_bookmark)
        self._bookmark_due = True
        self.reconsider()
