"""A store that a test can take away."""

from collections.abc import AsyncGenerator

from apiserver.storage.protocol import Batch, Entry, Page, Store, UnavailableError


class InterruptibleStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        # While this is above zero, every new call fails. Watches that are open go on.
        self.outages = 0

    @property
    def _reachable(self) -> Store:
        if self.outages:
            raise UnavailableError("an outage was injected")
        return self._store

    @property
    def compacted(self) -> int:
        return self._store.compacted

    async def revision(self) -> int:
        return await self._reachable.revision()

    def revision_at_hand(self) -> int | None:
        return None if self.outages else self._store.revision_at_hand()

    async def get(self, key: str) -> tuple[Entry | None, int]:
        return await self._reachable.get(key)

    async def range(self, start: str, end: str, *, revision: int = 0, limit: int = 0) -> Page:
        return await self._reachable.range(start, end, revision=revision, limit=limit)

    async def put(self, key: str, value: bytes, *, expected: int, ttl: int = 0) -> int:
        return await self._reachable.put(key, value, expected=expected, ttl=ttl)

    async def delete(self, key: str, *, expected: int) -> int:
        return await self._reachable.delete(key, expected=expected)

    def follow(self, after: int) -> AsyncGenerator[Batch]:
        return self._reachable.follow(after)

    def at_hand(self, after: int) -> Batch | None:
        return self._store.at_hand(after)

    def watch(self, prefix: str, after: int) -> AsyncGenerator[Batch]:
        return self._reachable.watch(prefix, after)

    def hurry(self, revision: int) -> bool:
        return self._store.hurry(revision)

    async def compact(self, revision: int) -> None:
        await self._reachable.compact(revision)

    async def close(self) -> None:
        await self._store.close()
