"""The embedded store with a file behind it.

Reads come from memory. A write goes to the file first, along with the others that arrived during the last commit,
and reaches memory only then: nobody sees, or is refused because of, a write that a crash could undo.
"""

import asyncio
import logging
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self

from apiserver.clock import Clock
from apiserver.meta.errors import ApiError
from apiserver.storage.embedded import EmbeddedStore
from apiserver.storage.protocol import Entry, UnavailableError
from apiserver.storage.sqlite_file import MOST_ROWS, Row, SqliteFile
from apiserver.supervisor import Supervisor

log = logging.getLogger(__name__)
# The wait before another try at deleting an expired key, when the disk has refused.
_EXPIRY_RETRY_SECONDS = 5


class _Write(NamedTuple):
    key: str
    value: bytes | None
    ttl: int
    # Gets the revision, or the error. None for an expiry, which nobody waits for.
    outcome: "asyncio.Future[int] | None"


class DurableStore(EmbeddedStore):
    def __init__(
        self,
        clock: Clock,
        supervisor: Supervisor,
        file: SqliteFile,
        thread: ThreadPoolExecutor,
        revision: int,
        rows: list[Row],
    ) -> None:
        super().__init__(clock, revision)
        self._supervisor = supervisor
        self._file = file
        self._thread = thread
        self._entries.update({row.key: Entry(row.key, row.value or b"", row.revision) for row in rows})
        for row in rows:
            if row.expires and not file.read_only:
                self._expiries.set(row.key, row.expires / 1000 - clock.now())
        self._queue: deque[_Write] = deque()
        # The keys with a write that is queued or being committed. Each has one at most.
        self._busy: set[str] = set()
        self._committed = asyncio.Event()
        self._committer: asyncio.Task[None] | None = None
        self._trouble = ""
        self._closed = False

    @classmethod
    async def open(cls, folder: Path, clock: Clock, supervisor: Supervisor, *, read_only: bool = False) -> Self:
        """Raises StartupError."""
        file = SqliteFile(folder, read_only=read_only)
        thread = ThreadPoolExecutor(1, "sqlite")
        try:
            return cls(clock, supervisor, file, thread, *await asyncio.wrap_future(thread.submit(file.open)))
        except BaseException:
            thread.submit(file.close)
            thread.shutdown()
            raise

    async def put(self, key: str, value: bytes, *, expected: int, ttl: int = 0) -> int:
        return await self._write(key, value, expected, ttl)

    async def delete(self, key: str, *, expected: int) -> int:
        return await self._write(key, None, expected, 0)

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        await super().close()
        self._queue = deque(write for write in self._queue if write.outcome)
        if self._committer:
            await self._committer
        await asyncio.wrap_future(self._thread.submit(self._file.close))
        self._thread.shutdown()

    async def _write(self, key: str, value: bytes | None, expected: int, ttl: int) -> int:
        while key in self._busy and not self._closed:
            await self._committed.wait()
        if self._closed:
            raise UnavailableError("the server is stopping")
        self._check(key, expected)
        outcome: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._enqueue(_Write(key, value, ttl, outcome))
        return await outcome

    def _expire(self, key: str) -> None:
        # Expiries wait outside a long queue, so that a flood of them does not hold up the clients' writes.
        if key in self._busy or len(self._queue) >= 8 * MOST_ROWS:
            self._expiries.set(key, 1)
        else:
            self._enqueue(_Write(key, None, 0, None))

    def _enqueue(self, write: _Write) -> None:
        self._busy.add(write.key)
        self._queue.append(write)
        self._committer = self._committer or self._supervisor.start(self._commit_queue(), "a commit")

    async def _commit_queue(self) -> None:
        try:
            while self._queue:
                group = [self._queue.popleft() for _ in range(min(len(self._queue), MOST_ROWS))]
                await self._commit(group)
                self._busy.difference_update(write.key for write in group)
                self._committed.set()
                self._committed.clear()
        finally:
            self._committer = None

    async def _commit(self, group: list[_Write]) -> None:
        now = self._clock.now()
        rows = [
            Row(write.key, revision, int((now + write.ttl) * 1000) if write.ttl else 0, write.value)
            for revision, write in enumerate(group, self._revision + 1)
        ]
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._file.commit, rows)
        except Exception as error:
            self._log_change(error.message if isinstance(error, ApiError) else repr(error))
            if not isinstance(error, ApiError):
                # The group may hold only expiries, for which nobody waits.
                self._supervisor.report("a commit to the data folder", error)
            for write in group:
                if not write.outcome:
                    self._expiries.set(write.key, _EXPIRY_RETRY_SECONDS)
                elif not write.outcome.done():
                    write.outcome.set_exception(error)
            return
        self._log_change("")
        for write in group:
            revision = self._apply(write.key, write.value, write.ttl)
            if write.outcome and not write.outcome.done():
                write.outcome.set_result(revision)

    def _log_change(self, trouble: str) -> None:
        if trouble != self._trouble:
            self._trouble = trouble
            log.log(logging.ERROR if trouble else logging.INFO, "%s", trouble or "storage takes writes again")
