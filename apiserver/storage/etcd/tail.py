"""Reads etcd's changes in order, and notices when any are missing.

It watches the whole keyspace. There every revision has an event, so the events alone say how far the watch has
come, and a gap shows. etcd's progress notifications could overtake events before 3.4.31 and 3.5.13.
"""

import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from apiserver.storage.etcd.cluster import Cluster, DeniedError
from apiserver.storage.etcd.failures import CallError, Failure, classify
from apiserver.storage.etcd.member import Message, messages
from apiserver.storage.protocol import Batch, Change, CompactedError, Entry, UnavailableError

log = logging.getLogger(__name__)
# Under the prefix, where kube-apiserver has only folders.
BARRIER_KEY = "revision-barrier"
_DELETE = 1


class RestoredError(CompactedError):
    """etcd's history is no longer the one that was being read."""


def decode_key(key: bytes) -> str:
    return key.decode(errors="surrogateescape")


def end_of(prefix: bytes) -> bytes:
    return prefix[:-1] + bytes([prefix[-1] + 1])


class Tail:
    def __init__(
        self, cluster: Cluster, *, with_previous: bool, on_other_key: Callable[[Message], None] | None = None
    ) -> None:
        self._cluster = cluster
        self._with_previous = with_previous
        self._on_other_key = on_other_key
        # Whether etcd's user may watch only the prefix. Then changes elsewhere go unseen, and gaps are normal.
        self.confined = False
        self._last_put: Message = None

    async def batches(self, after: int) -> AsyncGenerator[Batch]:
        """The first batch is empty, and says that the watch stands. Raises ApiError when the stream breaks."""
        newest = await self._check_history(after)
        # A watch that starts at the compaction revision can lose a delete, so start one earlier and be refused.
        # With nothing to catch up on there is no such risk, and etcd spares the watch its 100 ms catch-up cycle.
        start = after if after < newest else after + 1
        for key, end in ((b"\0", b"\0"), (self._cluster.prefix, end_of(self._cluster.prefix))):
            request = messages.WatchCreateRequest(
                key=key, range_end=end, start_revision=start, prev_kv=self._with_previous
            )
            async with aclosing(self._cluster.watch(request)) as responses:
                async for response in responses:
                    if response.compact_revision:
                        raise CompactedError(after)
                    if response.canceled:
                        if classify("", response.cancel_reason).failure is Failure.DENIED:
                            break
                        raise UnavailableError(f"etcd ended the watch: {response.cancel_reason}")
                    if response.created:
                        self.confined = key != b"\0"
                    batch = self._batch(response.events, after)
                    if response.created or batch.revision > after:
                        after = batch.revision
                        yield batch
        raise DeniedError(f"etcd does not let the user watch {decode_key(self._cluster.prefix)}")

    async def _check_history(self, after: int) -> int:
        """Returns etcd's revision.

        A restored etcd keeps its cluster id, and other writers may already have taken it past `after` again.
        Then only its contents tell: the last write that this tail saw is no longer at its revision.
        """
        newest: int = (await self._cluster.read(self._cluster.probe)).header.revision
        if newest < after or not await self._still_has_last_put():
            self._last_put = None
            raise RestoredError(after)
        return newest

    async def _still_has_last_put(self) -> bool:
        if (put := self._last_put) is None:
            return True
        try:
            response = await self._cluster.read(messages.RangeRequest(key=put.key, revision=put.mod_revision))
        except DeniedError:
            return True
        except CallError as error:
            return error.failure is Failure.COMPACTED
        return [(found.mod_revision, found.value) for found in response.kvs] == [(put.mod_revision, put.value)]

    def _batch(self, events: list[Message], after: int) -> Batch:
        prefix = self._cluster.prefix
        changes = []
        reached = after
        for event in events:
            stored = event.kv
            revision = stored.mod_revision
            whole_key = stored.key
            deleted = event.type == _DELETE
            if revision <= after:
                continue
            if revision > reached + 1 and not self.confined:
                log.warning("etcd's watch skipped from revision %d to %d", reached, revision)
                raise CompactedError(after)
            reached = revision
            if not deleted:
                self._last_put = stored
            if not whole_key.startswith(prefix):
                if self._on_other_key:
                    self._on_other_key(stored)
            elif (key := decode_key(whole_key[len(prefix) :])) != BARRIER_KEY:
                previous = self._previous(key, event, after) if self._with_previous else None
                changes.append(Change(key, revision, None if deleted else stored.value, previous))
        return Batch(changes, reached)

    @staticmethod
    def _previous(key: str, event: Message, after: int) -> Entry | None:
        if event.HasField("prev_kv"):
            return Entry(key, event.prev_kv.value, event.prev_kv.mod_revision)
        # etcd reads the previous value as it sends the event, and leaves it out if compaction has taken it.
        if event.kv.create_revision != event.kv.mod_revision:
            raise CompactedError(after)
        return None
