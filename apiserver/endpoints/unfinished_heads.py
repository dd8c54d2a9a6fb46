"""Bounds the memory of requests whose line and headers have not all arrived. Nobody knows yet who is sending them."""

from typing import Protocol

MOST_BYTES = 32 << 20


class Connection(Protocol):
    def abort(self) -> None: ...


class UnfinishedHeads:
    """One for a server. Past the bound, the connections that began first are closed."""

    def __init__(self) -> None:
        self.sizes: dict[Connection, int] = {}
        self._total = 0

    def grow(self, connection: Connection, size: int) -> None:
        self.sizes[connection] = self.sizes.get(connection, 0) + size
        self._total += size
        while self._total > MOST_BYTES:
            oldest = next(iter(self.sizes))
            self.release(oldest)
            oldest.abort()

    def release(self, connection: Connection) -> None:
        self._total -= self.sizes.pop(connection, 0)
