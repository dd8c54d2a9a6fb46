"""Records as protobuf: bare messages, list items and watch frames, each encoded once for all who ask."""

import threading
from collections import OrderedDict
from weakref import WeakKeyDictionary

import msgspec

from apiserver.cacher.records import Record
from apiserver.catalog.builtin import schema_of_kind, types_of
from apiserver.catalog.release import PATCHES
from apiserver.codec import protobuf
from apiserver.codec.protobuf.wire import delimited, head
from apiserver.context import Context
from apiserver.endpoints.negotiation import METADATA
from apiserver.meta import Object
from apiserver.registry.collection import Collection

# Room for lists of about 30,000 ordinary pods, and for more events than a watcher that keeps up ever lags by.
LISTED_BYTES = 64 * 1024 * 1024
RECENT_BYTES = 4 * 1024 * 1024
_ENTRY_OVERHEAD = 300
_METADATA = 1
_ITEMS = 2


class Memory:
    """A cache that is bounded in bytes. The oldest entries are dropped first."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.size = 0
        # Large objects are encoded in a thread.
        self._lock = threading.RLock()
        self.entries: OrderedDict[object, tuple[object, bytes]] = OrderedDict()

    def keep(self, key: object, stamp: object, value: bytes) -> None:
        with self._lock:
            self.forget(key)
            self.entries[key] = (stamp, value)
            self.size += len(value) + _ENTRY_OVERHEAD
            while self.size > self.limit:
                self.forget(next(iter(self.entries)))

    def forget(self, key: object) -> None:
        with self._lock:
            if entry := self.entries.pop(key, None):
                self.size -= len(entry[1]) + _ENTRY_OVERHEAD


class _Head(msgspec.Struct):
    metadata: Object


_read_head = msgspec.json.Decoder(_Head).decode
# For each server: one version of each listed object, and every version that was lately sent in an event.
_memories: WeakKeyDictionary[Context, tuple[Memory, Memory]] = WeakKeyDictionary()


class ProtobufRecords:
    """Encodes one collection's records, whole or, given a version of meta.k8s.io, as their metadata alone."""

    def __init__(self, collection: Collection, metadata_version: str = "") -> None:
        resource = collection.resource
        server = collection.context
        self._names = (metadata_version, METADATA) if metadata_version else (resource.api_version, resource.kind)
        self._metadata_only = bool(metadata_version)
        self._schema = schema_of_kind("v1", METADATA) if metadata_version else resource.schema
        self._view = "" if metadata_version else resource.api_version
        if server not in _memories:
            _memories[server] = (Memory(LISTED_BYTES), Memory(RECENT_BYTES))
        self._listed, self._recent = _memories[server]

    def one(self, record: Record) -> bytes:
        return protobuf.envelope(*self._names, self._listed_message(record))

    def items(self, records: list[Record]) -> list[bytes]:
        """Pieces of a list's message. They are not joined, so that a long list shares its bytes with the memory."""
        pieces: list[bytes] = []
        for record in records:
            message = self._listed_message(record)
            pieces += (head(_ITEMS, len(message)), message)
        return pieces

    def frame(self, type_: str, record: Record) -> bytes:
        key = (type_, self._view, record.revision, hash(record.value))
        if entry := self._recent.entries.get(key):
            return entry[1]
        # A watch that starts with every object sends far more than the recent events' memory holds.
        message = self._listed_message(record, keep=type_ == "ADDED")
        if type_ != "ADDED":
            self._listed.forget((self._view, record.key))
        encoded = frame(type_, protobuf.envelope(*self._names, message))
        self._recent.keep(key, None, encoded)
        return encoded

    def _listed_message(self, record: Record, keep: bool = True) -> bytes:
        # The revision alone would not do: a dry run's result has the revision of the object that it started from.
        key = (self._view, record.key)
        stamp = (record.revision, hash(record.value))
        entry = self._listed.entries.get(key)
        if entry and entry[0] == stamp:
            return entry[1]
        obj = {"metadata": _read_head(record.json()).metadata} if self._metadata_only else record.decode()
        message = protobuf.encode_bare(obj, self._schema)
        if keep:
            self._listed.keep(key, stamp, message)
        return message


def encode_object(obj: Object) -> bytes:
    """Any object of a built-in kind."""
    api_version = obj.get("apiVersion", "")
    home = "v1" if api_version.startswith("meta.k8s.io/") else api_version or "v1"
    # The newest types have the fields of every version, under the same numbers.
    schema = types_of(max(PATCHES)).of_kind(home, obj["kind"])
    return protobuf.envelope(api_version, obj["kind"], protobuf.encode_bare(obj, schema))


def list_ends(envelope: Object, items_size: int) -> tuple[bytes, bytes]:
    """What goes before and after a list's items."""
    metadata = delimited(_METADATA, protobuf.encode_bare(envelope["metadata"], schema_of_kind("v1", "ListMeta")))
    opening, closing = protobuf.envelope_ends(envelope["apiVersion"], envelope["kind"], len(metadata) + items_size)
    return opening + metadata, closing


def frame(type_: str, encoded: bytes) -> bytes:
    """A WatchEvent, which has no envelope of its own, after its length."""
    event = delimited(1, type_.encode()) + delimited(2, delimited(1, encoded))
    return len(event).to_bytes(4) + event
