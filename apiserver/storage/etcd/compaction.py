"""Discards etcd's old history, taking turns with other servers by kube-apiserver's own convention.

Each round, a server writes `compact_rev_key` on condition that nobody has since its last round. If that holds,
it compacts up to the revision that it saw then. The key's value tells the others how far history is gone.
"""

import asyncio
import logging

from apiserver.clock import Clock, Timer
from apiserver.meta.errors import ApiError
from apiserver.storage.etcd.cluster import Cluster, DeniedError
from apiserver.storage.etcd.failures import CallError, Failure
from apiserver.storage.etcd.member import Message, messages
from apiserver.storage.protocol import COMPACTION_SECONDS, UnavailableError
from apiserver.supervisor import Supervisor

log = logging.getLogger(__name__)
# Outside the prefix, because compaction is of the whole keyspace.
KEY = b"compact_rev_key"


class Compactor:
    def __init__(self, cluster: Cluster, clock: Clock, supervisor: Supervisor) -> None:
        self._cluster = cluster
        self._supervisor = supervisor
        self._clock = clock
        # The oldest revision that can be read, as far as this server knows.
        self.compacted = 0
        # The key's version and the store's revision at the last round.
        self._version = self._revision = 0
        self._timer: Timer | None = None
        self._rounds: set[asyncio.Task[None]] = set()
        self._one_round = asyncio.Lock()

    async def start(self, *, read_only: bool) -> None:
        try:
            response = await self._cluster.read(messages.RangeRequest(key=KEY))
        except DeniedError:
            log.info("etcd's user may not read %s, so compaction is left to etcd's operator", KEY.decode())
            return
        self._learn(response)
        if not read_only:
            self._timer = self._clock.call_later(COMPACTION_SECONDS, self._start_round)

    def observe(self, stored: Message) -> None:
        """Takes any key and value from outside the prefix."""
        if stored.key == KEY and stored.value.isdigit() and len(stored.value) < 20:
            # The value is ignored if it is not in the past, as after a restore or a manual edit.
            revision = int(stored.value)
            self.compacted = max(self.compacted, revision if revision < stored.mod_revision else 0)

    def forget(self) -> None:
        """For when etcd has been restored from a snapshot, so that its revisions have gone back."""
        self.compacted = self._revision = 0

    async def compact(self, revision: int) -> None:
        try:
            await self._cluster.repeat("Compact", messages.CompactionRequest(revision=revision))
        except CallError as error:
            if error.failure is not Failure.COMPACTED:
                raise UnavailableError(f"etcd does not compact: {error}") from None
        self.compacted = max(self.compacted, revision)

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        for task in self._rounds:
            task.cancel()
        await asyncio.gather(*self._rounds, return_exceptions=True)

    def _learn(self, response: Message) -> None:
        self._revision = response.header.revision
        self._version = 0
        for stored in response.kvs:
            self._version = stored.version
            self.observe(stored)

    def _start_round(self) -> None:
        self._timer = self._clock.call_later(COMPACTION_SECONDS, self._start_round)
        task = self._supervisor.start_service(self._round(), "etcd compaction")
        self._rounds.add(task)
        task.add_done_callback(self._rounds.discard)

    async def _round(self) -> None:
        async with self._one_round:
            revision = self._revision
            claim = messages.TxnRequest(
                compare=[{"key": KEY, "target": "VERSION", "version": self._version}],
                success=[{"request_put": {"key": KEY, "value": b"%d" % revision}}],
                failure=[{"request_range": {"key": KEY}}],
            )
            try:
                response = await self._cluster.write(claim)
                if not response.succeeded:
                    self._learn(response.responses[0].response_range)
                    return
                self._version = self._version + 1
                self._revision = response.header.revision
                if revision:
                    await self.compact(revision)
            except (ApiError, CallError) as error:
                log.warning("cannot compact etcd: %s", error.message if isinstance(error, ApiError) else error)
