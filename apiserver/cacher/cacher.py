"""Keeps one resource in memory: lists it, follows the feed, and moves between the states.

No `await` falls inside a change to the cache, so a reader never sees half of one.
"""

import asyncio
import logging
from collections import Counter
from itertools import islice
from typing import Protocol

from apiserver.cacher.contents import Contents
from apiserver.cacher.fallback import list_from_storage
from apiserver.cacher.feed import RETRY_SECONDS, Feed
from apiserver.cacher.history import Event, History, Sleepers
from apiserver.cacher.records import Decoder, Selection, UndecodableError
from apiserver.cacher.states import TRANSITIONS, Source, State, Trigger
from apiserver.clock import Clock
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.storage.protocol import Change, Entry

log = logging.getLogger(__name__)
# To look up a member of an enum takes as long as the rest of the tests that every request makes.
_READY = State.READY
_SAMPLED_OBJECTS = 8


class Watcher(Protocol):
    source: Source

    def end(self, error: ApiError | None = None) -> None: ...
    def reconsider(self) -> None:
        """The cacher's state has changed."""


class Cacher:
    def __init__(
        self,
        name: str,
        key_prefix: str,
        decode: Decoder,
        feed: Feed,
        clock: Clock,
        *,
        fall_back: bool = True,
    ) -> None:
        self.name = name
        self.key_prefix = key_prefix
        self.decode = decode
        self.feed = feed
        self.store = feed.store
        self.clock = clock
        self.fall_back = fall_back
        self.state = State.INITIALIZING
        self.state_since = clock.monotonic()
        # Why the last attempt to list failed.
        self.trouble = ""
        self.contents = Contents()
        self.history = History(0)
        # A watch from before this revision gets 410 in every state. It advances as history expires, and not on a pause.
        self.horizon = 0
        # The revision of this server's last write. What the server reads for its own decisions is at least as new.
        self.last_written = 0
        self.watchers: set[Watcher] = set()
        self.sleepers = Sleepers()
        self.served: Counter[Source] = Counter()
        self.fallbacks_under_way = 0
        self._own_revision = 0
        # The feed's changes, held back while the cacher lists or lags.
        self._backlog: list[Change] | None = None
        self._listing: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()
        self._key_changed = asyncio.Event()
        feed.follow(key_prefix, self)
        if revision := feed.empty_since.pop(key_prefix, None):
            self._become_ready(revision)
        else:
            self._start_listing()

    @property
    def revision(self) -> int:
        """The revision that `contents` shows. It moves with the feed only while the feed is being applied."""
        following = self.state is _READY and self._backlog is None
        return max(self._own_revision, self.feed.revision) if following else self._own_revision

    @property
    def is_following(self) -> bool:
        """Ready, and with every change that the feed has brought."""
        return self.state is _READY and self._backlog is None

    def note_write(self, revision: int) -> None:
        """Says that this server has written to the resource."""
        self.last_written = max(self.last_written, revision)
        self.feed.last_written = max(self.feed.last_written, revision)

    @property
    def is_current(self) -> bool:
        """Ready, following the feed, and with all of this server's own writes."""
        return self._backlog is None and self.feed.revision >= self.last_written and self.state is _READY

    @property
    def is_empty(self) -> bool:
        return not self.contents.records

    def estimate_list_bytes(self, limit: int) -> float:
        """The size of a list, judged by a few of the objects. Only a positive `limit` counts."""
        records = self.contents.records
        sizes = [len(records[key].value) for key in islice(records, _SAMPLED_OBJECTS)]
        count = min(len(records), limit) if limit > 0 else len(records)
        return count * sum(sizes) / len(sizes) if sizes else 0

    def status(self) -> Object:
        counts = {
            "revision": self.revision,
            "objects": len(self.contents.records),
            "watchers": len(self.watchers),
        }
        trouble = {"error": self.trouble} if self.trouble else {}
        return {"resource": self.name, "state": self.state.value, **counts, **trouble}

    async def settled(self) -> None:
        """Waits until the cacher has listed, failed to, or been paused or stopped."""
        await self._settled.wait()

    async def reach(self, revision: int, *, patient: bool = True) -> bool:
        """Waits a short while for a revision. False if it was not reached, or the cacher is no longer ready.

        A caller that can turn to storage is not `patient`, and does not wait for a cacher known to lag.
        """
        if self.revision < revision and (patient or self._backlog is None):
            await self.feed.wait_until(lambda: self.revision >= revision or self.state is not State.READY, revision)
        return self.revision >= revision and self.state is State.READY

    def pause(self) -> None:
        self._move("pause")

    def resume(self) -> None:
        self._move("resume")

    def stop(self) -> None:
        self.feed.unfollow(self.key_prefix, self)
        self._move("stop")
        self.end_watches()

    def end_watches(self, error: ApiError | None = None) -> None:
        for watcher in self.watchers:
            watcher.end(error)

    def fall_behind(self) -> None:
        """Stays ready but applies nothing more, as a cache does whose watch has stalled."""
        if self.state is State.READY and self._backlog is None:
            self._own_revision = self.revision
            self._backlog = []

    def catch_up(self) -> None:
        if self.state is State.READY:
            backlog = self._backlog or []
            self._backlog = None
            for change in backlog:
                self.apply(change)
            self.feed.notify()

    def expire_history(self, revision: int) -> None:
        """Answers 410 to the watches that are open, and to any that starts before a revision."""
        self.end_watches(errors.expired(f"too old resource version: history begins at {revision}"))
        self.horizon = min(revision, self.revision) if self.state is State.READY else revision

    def history_lost(self) -> None:
        self.end_watches(errors.expired("too old resource version: storage has lost that history"))
        self._move("invalidated")
        self.horizon = self.last_written = 0

    def apply(self, change: Change) -> None:
        if self._backlog is not None:
            self._backlog.append(change)
            self._key_changed.set()
        elif self.state is State.READY and change.revision > self._own_revision:
            self._record(change)

    def _record(self, change: Change) -> None:
        try:
            new = None if change.value is None else self.decode(Entry(change.key, change.value, change.revision))
        except UndecodableError:
            self._own_revision = change.revision - 1
            self._backlog = []
            self._move("invalidated")
            return
        now = self.clock.monotonic()
        event = Event(change.revision, change.key, self.contents.replace(change.key, new), new, now)
        self.history.append(event)
        if self.history.trim(now):
            self.horizon = max(self.horizon, self.history.start)
        self.sleepers.wake_for(event)

    def _move(self, trigger: Trigger) -> None:
        target = TRANSITIONS[self.state].get(trigger)
        if target is None:
            return
        if self.state is State.READY:
            self._own_revision = self.revision
            self.sleepers.wake_all(self._own_revision)
        if target is not self.state:
            self.state = target
            self.state_since = self.clock.monotonic()
        if target is not State.READY:
            self._backlog = None
            if self._listing:
                self._listing.cancel()
        if target is State.INITIALIZING:
            self._start_listing()
        else:
            self._settled.set()
        for watcher in self.watchers:
            watcher.reconsider()
        self.feed.notify()

    def _start_listing(self) -> None:
        self._settled.clear()
        self._listing = self.feed.supervisor.start_service(self._list_until_done(), f"listing {self.name}")

    async def _list_until_done(self) -> None:
        while True:
            self._backlog = []
            try:
                listing = await list_from_storage(self.store, self.decode, Selection(self.key_prefix + "/"))
                break
            except ApiError as error:
                if error.message != self.trouble:
                    log.warning("cannot list: %s", error.message, extra={"resource": self.name})
                self.trouble = error.message
                self._settled.set()
                if isinstance(error, UndecodableError):
                    await self._next_change_of(error.key)
                else:
                    await asyncio.sleep(RETRY_SECONDS)
        self.contents = Contents(listing.records)
        self._become_ready(listing.revision)
        self.catch_up()

    def _become_ready(self, revision: int) -> None:
        self.history = History(revision)
        self._own_revision = revision
        self.trouble = ""
        self._listing = None
        self.horizon = self.horizon or revision
        self._move("listed")

    async def _next_change_of(self, key: str) -> None:
        while not any(change.key == key for change in self._backlog or ()):
            self._backlog = []
            self._key_changed.clear()
            await self._key_changed.wait()
