"""The watches that are served from etcd while a cacher is not ready.

They share one stream, which is open only while there are any. A watch that starts further back than that
stream's log, or falls out of it, catches up on a stream of its own. All of them outlast an outage.
"""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from apiserver.storage.etcd.cluster import Cluster
from apiserver.storage.etcd.tail import RestoredError, Tail
from apiserver.storage.protocol import Batch, CompactedError, UnavailableError
from apiserver.supervisor import Supervisor

_LOG_BYTES = 16 * 1024 * 1024
_CHANGE_OVERHEAD_BYTES = 300
_RETRY_SECONDS = 0.1


class Watches:
    def __init__(self, cluster: Cluster, supervisor: Supervisor) -> None:
        self._cluster = cluster
        self._supervisor = supervisor
        self._open = 0
        self._task: asyncio.Task[None] | None = None
        # Every change after `_start`, which is None while the shared stream has no position.
        self._log: list[Batch] = []
        self._log_bytes = 0
        self._start: int | None = None
        self._restores = 0
        self._changed = asyncio.Event()

    async def watch(self, prefix: str, after: int) -> AsyncGenerator[Batch]:
        self._open += 1
        self._task = self._task or self._supervisor.start_service(self._share(), "etcd watches")
        try:
            async with aclosing(self._batches(after)) as batches:
                async for batch in batches:
                    yield Batch([change for change in batch.changes if change.key.startswith(prefix)], batch.revision)
        finally:
            self._open -= 1
            if not self._open:
                await self.close()

    async def close(self) -> None:
        task = self._task
        self._task = None
        self._restart_log(None)
        if task:
            task.cancel()
            await asyncio.wait([task])

    async def _batches(self, after: int) -> AsyncGenerator[Batch]:
        restores = self._restores
        while restores == self._restores:
            if self._start is not None and after < self._start:
                async with aclosing(self._lasting(after)) as batches:
                    async for batch in batches:
                        yield batch
                        after = batch.revision
                        if self._start is None or after >= self._start:
                            break
            elif self._log and after < self._log[-1].revision:
                batch = self._log[bisect_right(self._log, after, key=lambda batch: batch.revision)]
                yield Batch([change for change in batch.changes if change.revision > after], batch.revision)
                after = batch.revision
            else:
                await self._changed.wait()
        raise RestoredError(after)

    async def _lasting(self, after: int) -> AsyncGenerator[Batch]:
        tail = Tail(self._cluster, with_previous=True)
        while True:
            with suppress(UnavailableError):
                async with aclosing(tail.batches(after)) as batches:
                    async for batch in batches:
                        if batch.revision > after:
                            after = batch.revision
                            yield batch
            await asyncio.sleep(_RETRY_SECONDS)

    async def _share(self) -> None:
        while True:
            try:
                newest = (await self._cluster.read(self._cluster.probe)).header.revision
                self._restart_log(newest)
                async with aclosing(self._lasting(newest)) as batches:
                    async for batch in batches:
                        self._append(batch)
            except UnavailableError:
                await asyncio.sleep(_RETRY_SECONDS)
            except CompactedError as error:
                self._restores += isinstance(error, RestoredError)
                self._restart_log(None)

    def _restart_log(self, start: int | None) -> None:
        self._log = []
        self._log_bytes = 0
        self._start = start
        self._notify()

    def _append(self, batch: Batch) -> None:
        self._log.append(batch)
        self._log_bytes += _weight(batch)
        if self._log_bytes > _LOG_BYTES and (dropped := self._log[: len(self._log) // 2]):
            del self._log[: len(dropped)]
            self._log_bytes -= sum(map(_weight, dropped))
            self._start = dropped[-1].revision
        self._notify()

    def _notify(self) -> None:
        self._changed.set()
        self._changed.clear()


def _weight(batch: Batch) -> int:
    return _CHANGE_OVERHEAD_BYTES + sum(
        _CHANGE_OVERHEAD_BYTES + len(change.value or b"") + (len(change.previous.value) if change.previous else 0)
        for change in batch.changes
    )
