"""One watch: a position in a resource's changes, advanced from the cache's history or from storage.

The position is a revision, which means the same in both, so a watch moves between them without losing an event.
"""

import asyncio
import math
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from functools import partial
from typing import NamedTuple

from apiserver.cacher import reads
from apiserver.cacher.cacher import Cacher
from apiserver.cacher.history import Delivery, Event, Notice, topic_of
from apiserver.cacher.records import Record, Selection
from apiserver.cacher.states import Source, State
from apiserver.clock import Timer
from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.storage.protocol import Batch, Change, Entry
from apiserver.turns import give_way

# As upstream: a bookmark every minute, and a last one shortly before the deadline.
BOOKMARK_SECONDS = 60
LAST_BOOKMARK_SECONDS = 2
# Bounds what one watcher writes before the others get their turn.
BATCH_EVENTS = 128
# Bounds what is held for a watcher that does not read. A batch ends with the object that passes it.
BATCH_BYTES = 256 * 1024
# Each takes a stream of its own from the store.
MOST_FALLBACK_WATCHES = 1024
_READY = State.READY


class Bookmark(NamedTuple):
    revision: int
    ends_initial_events: bool = False
    # The last of those events, which go out in one write with it.
    preceded_by: Delivery | None = None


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
        self._selected = (selection.prefix, selection.labels, selection.fields)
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
        # Done once the watch is to look for work again.
        self._woken: asyncio.Future[None] | None = None
        # One timer serves the bookmarks and the deadline.
        self._timer: Timer | None = None
        self._deadline = math.inf
        self._bookmark_due = False
        self._ended = False
        self._error: ApiError | None = None

    async def start(self) -> None:
        """Fixes the starting revision.

        A client that has the response's headers will get the event of any later write.
        """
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

    async def stream(self) -> AsyncGenerator[Delivery | Bookmark]:
        cacher = self._cacher
        cacher.watchers.add(self)
        now = cacher.clock.monotonic()
        self._deadline = now + (self._seconds or math.inf)
        self._set_timer(now)
        try:
            if self._initial is not None:
                delivery = self._next_initial(self._initial)
                while self._initial:
                    yield delivery
                    await give_way()
                    delivery = self._next_initial(self._initial)
                if self._mark_initial_end:
                    yield Bookmark(self._position, ends_initial_events=True, preceded_by=delivery)
                elif delivery.notices:
                    yield delivery
            while not self._ended and self._choose_source():
                if self.source is Source.STORAGE:
                    async with aclosing(self._from_storage()) as items:
                        async for item in items:
                            yield item
                    continue
                while self._cache_has_what_follows():
                    if self._position < cacher.history.newest:
                        delivery = self._next_from_cache()
                        if delivery.notices:
                            yield delivery
                        if delivery.is_full:
                            await give_way()
                    elif not (self._ended or self._bookmark_due):
                        cacher.sleepers.add(self._topic, self)
                        await self._sleep()
                        continue
                    if self._bookmark_due and (bookmark := self._take_bookmark()):
                        yield bookmark
                    if self._ended:
                        break
            if self._error:
                raise self._error
        finally:
            cacher.watchers.discard(self)
            cacher.sleepers.discard(self._topic, self)
            if self._timer:
                self._timer.cancel()
                self._timer = None

    def skip_to(self, revision: int) -> None:
        if revision > self._position:
            self._position = revision

    def wake(self) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_result(None)

    def reconsider(self) -> None:
        if self._cacher.sleepers.discard(self._topic, self):
            self.skip_to(self._cacher.revision)
        self.wake()

    def end(self, error: ApiError | None = None) -> None:
        self._ended = True
        self._error = self._error or error
        self.reconsider()

    def _sleep(self) -> asyncio.Future[None]:
        self._woken = asyncio.get_running_loop().create_future()
        return self._woken

    def _cache_has_what_follows(self) -> bool:
        return self._cacher.state is _READY and self._position >= self._cacher.history.start

    def _choose_source(self) -> bool:
        """False where the stream is to end, so that the client resumes."""
        cacher = self._cacher
        self.source = Source.CACHE if self._cache_has_what_follows() else Source.STORAGE
        if self._position < cacher.horizon:
            raise errors.expired(f"too old resource version: {self._position} ({cacher.horizon})")
        return cacher.state is State.READY or (cacher.fall_back and cacher.state is not State.STOPPED)

    @staticmethod
    def _next_initial(remaining: list[Record]) -> Delivery:
        count = _count_in_batch(remaining[:BATCH_EVENTS])
        delivery = Delivery([("ADDED", record) for record in remaining[:count]])
        del remaining[:count]
        return delivery

    def _next_from_cache(self) -> Delivery:
        """Watchers of one selection mostly stand at the same position. The first chooses the events for all."""
        history = self._cacher.history
        key = (self._position, self._selected)
        delivery = history.deliveries.get(key)
        if delivery is None:
            waiting = history.after(self._position, BATCH_EVENTS)
            events = _first_batch(waiting) if len(waiting) > 1 else waiting
            revision = events[-1].revision
            delivery = Delivery(self._notices(events), revision, is_full=revision < history.newest)
            if delivery.notices and len(self._cacher.watchers) > 1:
                history.share(key, delivery)
        self._position = delivery.revision
        return delivery

    async def _from_storage(self) -> AsyncGenerator[Delivery | Bookmark]:
        batches = self._cacher.store.watch(self._selection.prefix, self._position)

        def ask() -> asyncio.Future[Batch]:
            arrival = asyncio.ensure_future(anext(batches))
            arrival.add_done_callback(lambda _: self.wake())
            return arrival

        arrival = ask()
        try:
            while not self._ended and not self._cache_has_what_follows():
                if not (arrival.done() or self._bookmark_due):
                    await self._sleep()
                if arrival.done():
                    batch = arrival.result()
                    arrival = ask()
                    notices = self._notices([self._event(change) for change in batch.changes])
                    while notices:
                        count = _count_in_batch(record for _, record in notices[:BATCH_EVENTS])
                        yield Delivery(notices[:count])
                        del notices[:count]
                        await give_way()
                    self.skip_to(batch.revision)
                if self._bookmark_due and (bookmark := self._take_bookmark()):
                    yield bookmark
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

    def _take_bookmark(self) -> Bookmark | None:
        self._bookmark_due = False
        return Bookmark(self._position) if self._position > self._start else None

    def _set_timer(self, now: float) -> None:
        due = self._deadline
        if self._bookmarks and now < (last_bookmark := self._deadline - LAST_BOOKMARK_SECONDS):
            due = min(now + BOOKMARK_SECONDS, last_bookmark)
        if due < math.inf:
            self._timer = Timer(self._cacher.clock, due, partial(self._on_time, due))
            self._timer.schedule()

    def _on_time(self, due: float) -> None:
        # The event loop may be a millisecond early, and a test's clock may have jumped past the deadline too.
        now = max(due, self._cacher.clock.monotonic())
        self._bookmark_due = self._bookmark_due or due < self._deadline
        if now >= self._deadline:
            self.end()
        else:
            self._set_timer(now)
            self.reconsider()
