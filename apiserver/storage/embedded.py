"""A small multi-version store in memory: the present state, and a log that can undo it."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from sortedcontainers import SortedDict

from apiserver.clock import Clock, real_time
from apiserver.storage.expiry import Expiries
from apiserver.storage.protocol import (
    COMPACTION_SECONDS,
    Batch,
    Change,
    CompactedError,
    ConflictError,
    Entry,
    FutureRevisionError,
    Page,
)

# Under heavy writes, time alone would let history grow to gigabytes.
HISTORY_BYTES = 64 * 1024 * 1024
_CHANGE_OVERHEAD_BYTES = 200
_BATCH_CHANGES = 500


def unused_revision() -> int:
    """The time in microseconds. Writes come slower than that, so no earlier store has counted this far."""
    return int(real_time() * 1_000_000)


class EmbeddedStore:
    def __init__(self, clock: Clock, revision: int = 0) -> None:
        self._clock = clock
        self._entries: SortedDict[str, Entry] = SortedDict()
        self.compacted = self._revision = revision or unused_revision()
        # One change for each revision after `compacted`.
        self._log: list[Change] = []
        self._log_bytes = 0
        self._changed = asyncio.Event()
        self._expiries = Expiries(clock, self._expire)
        self._schedule_compaction()

    async def revision(self) -> int:
        return self._revision

    def revision_at_hand(self) -> int | None:
        return self._revision

    async def get(self, key: str) -> tuple[Entry | None, int]:
        return self._entries.get(key), self._revision

    async def range(self, start: str, end: str, *, revision: int = 0, limit: int = 0) -> Page:
        revision = revision or self._revision
        if revision > self._revision:
            raise FutureRevisionError
        then = {c.key: c.previous for c in reversed(self._changes_after(revision)) if start <= c.key < end}
        first = self._entries.bisect_left(start)
        last = self._entries.bisect_left(end)
        count = max(0, last - first) + sum(bool(entry) - (key in self._entries) for key, entry in then.items())
        keys = self._entries.islice(first, min(last, first + limit + len(then)) if limit else last)
        entries = [self._entries[key] for key in keys if key not in then]
        if then:
            entries = sorted([*entries, *filter(None, then.values())], key=lambda entry: entry.key)
        return Page(entries[: limit or None], revision, count)

    async def put(self, key: str, value: bytes, *, expected: int, ttl: int = 0) -> int:
        self._check(key, expected)
        return self._apply(key, value, ttl)

    async def delete(self, key: str, *, expected: int) -> int:
        self._check(key, expected)
        return self._apply(key, None)

    async def follow(self, after: int) -> AsyncGenerator[Batch]:
        if not self.compacted <= after <= self._revision:
            raise CompactedError(after)
        yield Batch([], after)
        async with aclosing(self.watch("", after)) as batches:
            async for batch in batches:
                yield batch

    def at_hand(self, after: int) -> Batch | None:
        if not self.compacted <= after < self._revision:
            return None
        changes = self._changes_after(after, _BATCH_CHANGES)
        return Batch(changes, changes[-1].revision)

    async def watch(self, prefix: str, after: int) -> AsyncGenerator[Batch]:
        while True:
            while after >= self._revision:
                await self._changed.wait()
            changes = self._changes_after(after, _BATCH_CHANGES)
            after = changes[-1].revision
            yield Batch([c for c in changes if c.key.startswith(prefix)] if prefix else changes, after)

    def hurry(self, revision: int) -> bool:
        return True

    async def compact(self, revision: int) -> None:
        self._compact(revision)

    async def close(self) -> None:
        self._compaction.cancel()
        self._expiries.close()

    def _expire(self, key: str) -> None:
        self._apply(key, None)

    def _check(self, key: str, expected: int) -> None:
        current = self._entries.get(key)
        if (current.revision if current else 0) != expected:
            raise ConflictError(current)

    def _apply(self, key: str, value: bytes | None, ttl: int = 0) -> int:
        self._revision += 1
        change = Change(key, self._revision, value, self._entries.get(key))
        if value is None:
            self._entries.pop(key, None)
        else:
            self._entries[key] = Entry(key, value, self._revision)
        if ttl:
            self._expiries.set(key, ttl)
        else:
            self._expiries.discard(key)
        self._log.append(change)
        self._log_bytes += _weight(change)
        if self._log_bytes > HISTORY_BYTES:
            self._compact(self.compacted + len(self._log) // 4)
        self._changed.set()
        self._changed.clear()
        return self._revision

    def _changes_after(self, revision: int, limit: int = 0) -> list[Change]:
        if revision < self.compacted:
            raise CompactedError(revision)
        first = revision - self.compacted
        return self._log[first : first + limit if limit else None]

    def _compact(self, revision: int) -> None:
        dropped = min(revision, self._revision) - self.compacted
        if dropped > 0:
            self._log_bytes -= sum(map(_weight, self._log[:dropped]))
            del self._log[:dropped]
            self.compacted += dropped

    def _schedule_compaction(self) -> None:
        def run(revision: int) -> None:
            self._compact(revision)
            self._schedule_compaction()

        self._compaction = self._clock.call_later(COMPACTION_SECONDS, partial(run, self._revision))


def _weight(change: Change) -> int:
    """The memory that only history keeps alive."""
    return _CHANGE_OVERHEAD_BYTES + (len(change.previous.value) if change.previous else 0)
