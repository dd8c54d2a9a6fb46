"""What the server needs from a store.

Keys are relative to the store's prefix, as in `pods/default/web`. Every write takes the next revision of one
store-wide counter, and is acknowledged only once it is durable.
"""

from collections.abc import AsyncGenerator
from typing import Protocol

import msgspec

from apiserver.meta.errors import ApiError

# etcd's default limit on a request, less room for the key, which a transaction names three times.
# The embedded store keeps to it, so that both accept the same objects.
LARGEST_VALUE = 1536 * 1024 - 4096
# As upstream: each round discards what is older than the round before, so a continue token lasts 5 to 10 minutes.
COMPACTION_SECONDS = 300


class Entry(msgspec.Struct, gc=False):
    key: str
    value: bytes
    # The revision of the key's last change.
    revision: int


class Page(msgspec.Struct):
    entries: list[Entry]
    # The revision that was read.
    revision: int
    # How many keys the whole range held then, whatever the limit.
    count: int


class Change(msgspec.Struct, gc=False):
    key: str
    revision: int
    # None for a delete.
    value: bytes | None
    # None for a create. A watch that did not ask for it may leave it out.
    previous: Entry | None = None


class Batch(msgspec.Struct):
    """Whole revisions, in order. With it, the watch has told of every change up to `revision`."""

    changes: list[Change]
    revision: int


class ConflictError(Exception):
    """A write's condition did not hold. `current` is what the key has now."""

    def __init__(self, current: Entry | None) -> None:
        super().__init__("the key has changed")
        self.current = current


class CompactedError(ApiError):
    """The history that a read or a watch needs is gone."""

    def __init__(self, revision: int) -> None:
        super().__init__(410, "Expired", f"too old resource version: {revision}")


class FutureRevisionError(Exception):
    """A read asked for a revision that the store has not reached."""


class UnavailableError(ApiError):
    """The store cannot be used just now, and nothing was written."""

    def __init__(self, why: str) -> None:
        super().__init__(503, "ServiceUnavailable", f"storage is unavailable: {why}", {"retryAfterSeconds": 1})


class FullError(UnavailableError):
    """The store is out of space. Trying again is of no use until someone makes room."""

    def __init__(self, why: str) -> None:
        ApiError.__init__(self, 507, "InsufficientStorage", f"storage is out of space: {why}", {})


class OutcomeUnknownError(ApiError):
    """A write may or may not have been stored. It carries no Retry-After, which clients would obey blindly."""

    def __init__(self, why: str) -> None:
        super().__init__(504, "Timeout", f"Timeout: the write may or may not have been stored: {why}", {})


def prefix_end(prefix: str) -> str:
    """The first key after all that start with the prefix."""
    return prefix[:-1] + chr(ord(prefix[-1]) + 1)


class Store(Protocol):
    @property
    def compacted(self) -> int:
        """The oldest revision that can still be read, as far as this process knows."""

    async def revision(self) -> int:
        """The store's revision at some moment after this call began."""

    def revision_at_hand(self) -> int | None:
        """The store's revision now, if that can be had without waiting."""

    async def get(self, key: str) -> tuple[Entry | None, int]:
        """The key's entry, and the store's revision."""

    async def range(self, start: str, end: str, *, revision: int = 0, limit: int = 0) -> Page:
        """The keys from `start` up to but not including `end`, in order, at a revision (0 for the newest)."""

    async def put(self, key: str, value: bytes, *, expected: int, ttl: int = 0) -> int:
        """Writes if the key's revision is `expected` (0 for absent), and returns the new one.

        With a `ttl`, the key is deleted that many seconds later, unless it is written again.
        """

    async def delete(self, key: str, *, expected: int) -> int:
        """Deletes if the key's revision is `expected`, and returns the deletion's revision."""

    def follow(self, after: int) -> AsyncGenerator[Batch]:
        """Every change after a revision, for the feed. Raises CompactedError rather than skip one.

        The first batch is empty. It says that the store still has the history that the caller was following.
        """

    def at_hand(self, after: int) -> Batch | None:
        """Changes after a revision that `follow` is yet to give, if they can be had without waiting."""

    def watch(self, prefix: str, after: int) -> AsyncGenerator[Batch]:
        """The changes under a prefix, each with its previous entry. Raises CompactedError likewise."""

    def hurry(self, revision: int) -> bool:
        """Says that a reader waits for `follow` to reach a revision. False if it may never get there."""

    async def compact(self, revision: int) -> None:
        """Discards the history before a revision."""

    async def close(self) -> None: ...
