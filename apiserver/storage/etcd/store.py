"""The Store protocol in etcd's terms."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Self

from apiserver.clock import Clock
from apiserver.config import EtcdConfig, StartupError
from apiserver.meta.errors import ApiError
from apiserver.storage.etcd.bursts import Bursts
from apiserver.storage.etcd.cluster import Cluster
from apiserver.storage.etcd.compaction import Compactor
from apiserver.storage.etcd.failures import CallError, Failure
from apiserver.storage.etcd.leases import Leases
from apiserver.storage.etcd.member import Message, messages
from apiserver.storage.etcd.probe import RevisionProbe
from apiserver.storage.etcd.tail import BARRIER_KEY, RestoredError, Tail, decode_key
from apiserver.storage.etcd.watches import Watches
from apiserver.storage.protocol import (
    Batch,
    CompactedError,
    ConflictError,
    Entry,
    FullError,
    FutureRevisionError,
    OutcomeUnknownError,
    Page,
    UnavailableError,
)
from apiserver.supervisor import Supervisor

log = logging.getLogger(__name__)
# An event that is on its way arrives within this time. If a reader still waits then, a barrier key is written.
BARRIER_SECONDS = 0.005
_MOD_REVISION = messages.Compare.MOD


class EtcdStore:
    def __init__(self, config: EtcdConfig, clock: Clock, supervisor: Supervisor, *, read_only: bool) -> None:
        self._cluster = Cluster(config)
        self._supervisor = supervisor
        self._read_only = read_only
        self._prefix = self._cluster.prefix
        self._probe = RevisionProbe(self._cluster, supervisor)
        self._watches = Watches(self._cluster, supervisor)
        self._leases = Leases(self._cluster)
        self._bursts = Bursts(feed_lag=lambda: self._last_written - self._followed)
        self._compactor = Compactor(self._cluster, clock, supervisor)
        self._tail = Tail(self._cluster, with_previous=False, on_other_key=self._compactor.observe)
        # How far `follow` has come, and the furthest that a reader has waited for since the last barrier.
        self._followed = self._wanted = 0
        self._last_written = 0
        self._barrier: asyncio.Task[None] | None = None
        self._full = False

    @classmethod
    async def open(cls, config: EtcdConfig, clock: Clock, supervisor: Supervisor, *, read_only: bool = False) -> Self:
        """Raises StartupError."""
        store = cls(config, clock, supervisor, read_only=read_only)
        try:
            await store._start()
        except BaseException as error:
            await store.close()
            if isinstance(error, ApiError):
                raise StartupError(error.message) from None
            raise
        return store

    async def _start(self) -> None:
        # A first watch finds out whether the user is confined to the prefix.
        async with aclosing(self.follow(await self.revision())) as batches:
            with suppress(CompactedError):
                await anext(batches)
        if self._tail.confined:
            log.info("etcd's user is confined to %s", decode_key(self._prefix))
        await self._compactor.start(read_only=self._read_only)
        self._cluster.logs_trouble = True

    @property
    def compacted(self) -> int:
        return self._compactor.compacted

    async def revision(self) -> int:
        return await self._probe.ask()

    def revision_at_hand(self) -> int | None:
        return None

    async def get(self, key: str) -> tuple[Entry | None, int]:
        response = await self._cluster.read(messages.RangeRequest(key=self._whole(key)))
        return _only_entry(key, response), response.header.revision

    async def range(self, start: str, end: str, *, revision: int = 0, limit: int = 0) -> Page:
        bounds = {"key": self._whole(start), "range_end": self._whole(end)}
        if start >= end:
            # etcd denies a confined user any range that is inside out.
            bounds = {"key": self._cluster.probe.key}
        try:
            request = messages.RangeRequest(**bounds, revision=revision, limit=limit)
            response = await self._cluster.read(request, large=True)
        except CallError as error:
            raise CompactedError(revision) if error.failure is Failure.COMPACTED else FutureRevisionError from None
        skip = len(self._prefix)
        entries = [Entry(decode_key(each.key[skip:]), each.value, each.mod_revision) for each in response.kvs]
        # The header has the newest revision, whichever was read.
        return Page(entries, revision or response.header.revision, response.count)

    async def put(self, key: str, value: bytes, *, expected: int, ttl: int = 0) -> int:
        whole = self._whole(key)
        transaction = self._transaction(whole, expected)
        put = transaction.success.add().request_put
        put.key = whole
        put.value = value
        held = self._leases.take(key)
        try:
            lease = await self._leases.lasting(ttl, held) if ttl else None
        except CallError as error:
            raise self._out_of_space(error) from None
        if lease:
            put.lease = lease.id
        is_same_lease = bool(held and lease and held.id == lease.id)
        try:
            revision = await self._commit(key, expected, transaction)
        except ConflictError:
            self._leases.keep(key, lease if is_same_lease else held)
            await self._leases.revoke(None if is_same_lease else lease)
            raise
        if lease:
            self._leases.keep(key, lease)
        if held and not is_same_lease:
            await self._leases.revoke(held)
        if self._full:
            self._full = False
            log.info("etcd takes writes again")
        return revision

    async def delete(self, key: str, *, expected: int) -> int:
        whole = self._whole(key)
        transaction = self._transaction(whole, expected)
        transaction.success.add().request_delete_range.key = whole
        held = self._leases.take(key)
        try:
            revision = await self._commit(key, expected, transaction)
        except ConflictError:
            self._leases.keep(key, held)
            raise
        await self._leases.revoke(held)
        return revision

    async def follow(self, after: int) -> AsyncGenerator[Batch]:
        self._followed = after
        try:
            async with aclosing(self._tail.batches(after)) as batches:
                async for batch in batches:
                    self._followed = batch.revision
                    yield batch
        except RestoredError:
            log.warning("etcd no longer has the writes up to revision %d: it was restored or replaced", after)
            self._compactor.forget()
            raise

    def at_hand(self, after: int) -> Batch | None:
        return None

    def watch(self, prefix: str, after: int) -> AsyncGenerator[Batch]:
        return self._watches.watch(prefix, after)

    def hurry(self, revision: int) -> bool:
        if not self._tail.confined or revision <= self._followed:
            return True
        if self._read_only:
            return False
        self._wanted = max(self._wanted, revision)
        self._barrier = self._barrier or self._supervisor.start_service(self._write_barriers(), "an etcd barrier")
        return True

    async def compact(self, revision: int) -> None:
        self._refuse_if_read_only()
        await self._compactor.compact(min(revision, await self.revision()))

    async def close(self) -> None:
        if barrier := self._barrier:
            barrier.cancel()
            await asyncio.wait([barrier])
        for part in (self._compactor, self._watches, self._probe, self._cluster):
            await part.close()

    def _whole(self, key: str) -> bytes:
        return self._prefix + key.encode(errors="surrogateescape")

    def _refuse_if_read_only(self) -> None:
        if self._read_only:
            raise UnavailableError("it was opened read-only")

    def _transaction(self, whole_key: bytes, expected: int) -> Message:
        """Has the condition, and reads the key if that fails."""
        self._refuse_if_read_only()
        transaction = messages.TxnRequest()
        transaction.compare.add(key=whole_key, target=_MOD_REVISION, mod_revision=expected)
        transaction.failure.add().request_range.key = whole_key
        return transaction

    async def _commit(self, key: str, expected: int, transaction: Message) -> int:
        try:
            async with self._bursts:
                response = await self._cluster.write(transaction)
        except CallError as error:
            if error.failure is Failure.NO_LEASE:
                raise UnavailableError("the key's lease ended before it was written") from None
            full = self._out_of_space(error)
            # The write that takes etcd over its quota can be applied and still be answered with this error.
            if await self._is_still_at(key, expected):
                raise full from None
            raise OutcomeUnknownError(f"etcd is out of space: {error}") from None
        if not response.succeeded:
            raise ConflictError(_only_entry(key, response.responses[0].response_range))
        revision: int = response.header.revision
        self._last_written = revision
        return revision

    async def _is_still_at(self, key: str, revision: int) -> bool:
        try:
            current, _ = await self.get(key)
        except ApiError:
            return False
        return (current.revision if current else 0) == revision

    def _out_of_space(self, error: CallError) -> FullError:
        full = FullError(f"{error} (compact and defragment etcd, then disarm its alarm)")
        if not self._full:
            self._full = True
            log.error("%s", full.message)
        return full

    async def _write_barriers(self) -> None:
        """Gives the watch on the prefix an event that is later than any revision a reader has learned of."""
        barrier = messages.TxnRequest(success=[{"request_put": {"key": self._whole(BARRIER_KEY)}}])
        try:
            while wanted := self._wanted:
                self._wanted = 0
                await asyncio.sleep(BARRIER_SECONDS)
                if wanted > self._followed:
                    # If it fails, the readers time out and fall back to storage.
                    with suppress(ApiError, CallError):
                        await self._cluster.write(barrier)
        finally:
            self._barrier = None


def _only_entry(key: str, response: Message) -> Entry | None:
    return next((Entry(key, stored.value, stored.mod_revision) for stored in response.kvs), None)
