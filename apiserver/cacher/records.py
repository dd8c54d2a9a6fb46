"""An object as the cache holds it, and which objects a read selects."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.selectors import LabelSelector
from apiserver.storage.protocol import Entry, prefix_end

# Every record's selectable fields start with these two.
NAME = 0
NAMESPACE = 1
_BYTES_PER_BATCH = 256 * 1024


class Record(msgspec.Struct, gc=False):
    """One version of an object. Nothing in it is ever changed.

    `value` is the stored JSON, which has no resourceVersion. The embedded store holds the same bytes object,
    so the version is spliced in on the way out instead of being kept in a second copy.
    """

    key: str
    # 0 for the result of a dry run that created.
    revision: int
    value: bytes
    # The position in `value` just inside the opening brace of its metadata.
    offset: int
    labels: dict[str, str] = {}
    fields: tuple[str, ...] = ()

    def json(self, end: bytes = b"") -> bytes:
        value = self.value
        offset = self.offset
        if not self.revision:
            return value + end
        return b"".join((value[:offset], b'"resourceVersion":"%d",' % self.revision, value[offset:], end))

    def decode(self) -> Object:
        """A copy of the object that the caller may change."""
        decoded: Object = msgspec.json.decode(self.value)
        if self.revision:
            decoded["metadata"]["resourceVersion"] = str(self.revision)
        return decoded

    def at(self, revision: int) -> "Record":
        return Record(self.key, revision, self.value, self.offset, self.labels, self.fields)


class UndecodableError(ApiError):
    def __init__(self, key: str, why: Any) -> None:
        super().__init__(500, "InternalError", f"the value stored at {key!r} cannot be decoded: {why}")
        self.key = key


# Raises UndecodableError.
Decoder = Callable[[Entry], Record]


class Selection(msgspec.Struct):
    """The objects under a key prefix that match both selectors."""

    prefix: str
    labels: LabelSelector = ()
    # Each term is a position in `Record.fields`, a value, and whether the two must be equal or differ.
    fields: tuple[tuple[int, str, bool], ...] = ()
    # The namespace that `prefix` stands for, and the one key that can match, where those are known.
    namespace: str = ""
    only_key: str = ""

    @property
    def is_selective(self) -> bool:
        return bool(self.labels or self.fields)

    def bounds(self, after: str = "") -> tuple[str, str]:
        """The range of keys to read, for a page that follows the key `after`."""
        start = self.prefix
        end = prefix_end(self.prefix)
        if self.only_key:
            start = self.only_key
            end = self.only_key + "\0"
        return max(start, after + "\0"), end

    def matches(self, record: Record) -> bool:
        for position, value, equal in self.fields:
            if (record.fields[position] == value) is not equal:
                return False
        for requirement in self.labels:
            if not requirement.matches(record.labels):
                return False
        return record.key.startswith(self.prefix)


class Listing(msgspec.Struct):
    records: list[Record]
    revision: int
    # How many keys follow the last record, whether they match or not.
    remaining: int = 0


def in_batches(records: list[Record]) -> Iterator[list[Record]]:
    """The records in batches that take some milliseconds to decode."""
    start = 0
    size = 0
    for index, record in enumerate(records):
        if size > _BYTES_PER_BATCH:
            yield records[start:index]
            start = index
            size = 0
        size += len(record.value)
    if records:
        yield records[start:]
