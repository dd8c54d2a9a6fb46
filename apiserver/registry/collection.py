"""One version of a resource as a server serves it: its strategy, its keys and its cacher."""

from collections.abc import Awaitable, Callable
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from apiserver.attributes import Admission
from apiserver.cacher.cacher import Cacher
from apiserver.cacher.feed import Feed
from apiserver.cacher.records import NAME, NAMESPACE, Record, Selection, UndecodableError, in_batches
from apiserver.cacher.states import State
from apiserver.catalog.resources import Resource
from apiserver.catalog.scalars import MismatchError
from apiserver.codec import DecodeError, json, protobuf
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.problems import quote
from apiserver.meta.selectors import FieldSelector, LabelSelector
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Handler, Status
from apiserver.storage.protocol import Entry
from apiserver.turns import give_way

_PLAIN_STATUS = Status()
# Bounds `_expected`. An entry is left behind if its write fails, or if no cacher is ready for its event.
_MOST_EXPECTED = 128
# As long as an object's name may be. A custom resource's selectable field has no limit.
_LONGEST_SHARED = 253


@lru_cache(maxsize=4096)
def _first_copy(text: str) -> str:
    return text


def _shared(text: str) -> str:
    """One copy of a text that many records repeat. Python 3.12 would never free what `sys.intern` returns."""
    return _first_copy(text) if len(text) <= _LONGEST_SHARED else text


class Collection:
    # Only a resource that is stored has one.
    cacher: Cacher

    def __init__(
        self,
        resource: Resource,
        make_strategy: Callable[[], Strategy],
        context: Context,
        admission: Admission,
        feed: Feed,
        stored: "Collection | None" = None,
        *,
        is_upgraded: bool = False,
    ) -> None:
        """`stored` is the version in which the objects are stored, if that is another."""
        self.resource = resource
        self.context = context
        self.admission = admission
        self.store = feed.store
        self.stored = stored or self
        # The versions of this resource that are served, by apiVersion. All of them share this dict.
        self.versions: dict[str, Collection] = stored.versions if stored else {}
        # Those and the ones that a definition declares without serving them, in which managers may still own fields.
        self.known_versions: dict[str, Collection] = stored.known_versions if stored else {}
        self.known_versions[resource.api_version] = self
        # Stores the default objects, if that was put off. Every read and write awaits it first.
        self.before_first_use: Callable[[], Awaitable[None]] | None = None
        self._make_strategy = make_strategy
        # What an earlier version of Kubernetes stored has that version's normal form and defaults.
        self._is_upgraded = is_upgraded
        # This server's writes that the feed has yet to deliver: each by its value, and the latest of each key.
        self._expected: dict[bytes, Record] = {}
        self._latest_writes: dict[str, Record] = {}
        if stored:
            self.cacher = stored.cacher
        elif resource.is_stored:
            fall_back = context.config.unready == "fallback"
            self.cacher = Cacher(
                resource.name, resource.key_prefix, self.record_of, feed, context.clock, fall_back=fall_back
            )

    @cached_property
    def strategy(self) -> Strategy:
        return self._make_strategy()

    @cached_property
    def head(self) -> bytes:
        return json.stored_head(self.resource.api_version, self.resource.kind)

    @cached_property
    def converts(self) -> bool:
        """Whether a stored object may be in a version other than this one."""
        return self.stored is not self or self.resource.is_custom

    def handler(self, subresource: str) -> Handler:
        handlers = self.strategy.subresources
        return handlers.get("status", _PLAIN_STATUS) if subresource == "status" else handlers[subresource]

    def key(self, namespace: str, name: str) -> str:
        key_prefix = self.resource.key_prefix
        return f"{key_prefix}/{namespace}/{name}" if namespace else f"{key_prefix}/{name}"

    def selection(self, namespace: str, labels: LabelSelector = (), fields: FieldSelector = ()) -> Selection:
        terms = tuple((self._position(term.field), term.value, term.equal) for term in fields)
        required = {position: value for position, value, equal in terms if equal}
        # A field selector that names the namespace, or the one object, narrows the range of keys to read.
        if self.resource.namespaced and not namespace and "/" not in required.get(NAMESPACE, ""):
            namespace = required.get(NAMESPACE, "")
        is_one = NAME in required and (namespace or not self.resource.namespaced)
        only_key = self.key(namespace, required[NAME]) if is_one else ""
        return Selection(self.key(namespace, ""), labels, terms, namespace, only_key)

    def _position(self, field: str) -> int:
        if field not in self._positions:
            raise errors.bad_request(f"field label not supported: {quote(field)[1:-1]}")
        return self._positions[field]

    @cached_property
    def _positions(self) -> dict[str, int]:
        stored = ["metadata.name", "metadata.namespace", *self.stored.strategy.selectable_fields]
        own = ["metadata.name", *self.strategy.selectable_fields]
        # Upstream's cluster-wide kinds refuse the namespace once they have selectable fields of their own.
        if self.resource.namespaced or len(own) == 1:
            own.append("metadata.namespace")
        spellings = {**{field: field for field in own}, **self.strategy.field_aliases}
        return {field: stored.index(target) for field, target in spellings.items() if target in stored}

    def record_of(self, entry: Entry) -> Record:
        """Decodes what storage holds, whoever wrote it."""
        if (latest := self._latest_writes.get(entry.key)) and latest.revision <= entry.revision:
            del self._latest_writes[entry.key]
        if self._expected and (expected := self._expected.pop(entry.value, None)) and expected.key == entry.key:
            return expected.at(entry.revision)
        try:
            return self._record(entry.key, entry.revision, *self._own_value(entry) or self._foreign_value(entry))
        except (
            DecodeError,
            MismatchError,
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            RecursionError,
        ) as error:
            raise UndecodableError(entry.key, error) from None

    def expect(self, key: str, value: bytes, offset: int, obj: Object) -> None:
        """Remembers a value that is about to be stored, so that it need not be decoded when the feed delivers it."""
        if len(self._expected) >= _MOST_EXPECTED:
            self._expected.clear()
        self._expected[value] = self._record(key, 0, value, offset, obj)

    def note_write(self, record: Record) -> None:
        """The next write of the key may come before the feed has brought this one, as a kubelet's does."""
        if len(self._latest_writes) >= _MOST_EXPECTED:
            self._latest_writes.clear()
        if self.cacher.feed.revision < record.revision:
            self._latest_writes[record.key] = record

    def last_known(self, key: str) -> Record | None:
        """The cacher's record, or this server's own later one. None if the cacher has none, or is not ready."""
        cached = self.cacher.contents.records.get(key) if self.cacher.state is State.READY else None
        latest = self._latest_writes.get(key)
        return latest if cached and latest and latest.revision > cached.revision else cached

    def _record(self, key: str, revision: int, value: bytes, offset: int, obj: Object) -> Record:
        metadata = obj["metadata"]
        labels = {_shared(name): text for name, text in metadata["labels"].items()} if "labels" in metadata else {}
        fields = [metadata["name"], _shared(metadata.get("namespace", ""))]
        for read in self.strategy.selectable_fields.values():
            text = read(obj)
            fields.append(text and _shared(text))
        return Record(key, revision, value, offset, labels, tuple(fields))

    def _own_value(self, entry: Entry) -> tuple[bytes, int, Object] | None:
        if self._is_upgraded or self.strategy.decoding.restores_own_values:
            return None
        if not entry.value.startswith(self.head) or b"\n" in entry.value:
            return None
        obj = msgspec.json.decode(entry.value)
        is_own = "uid" in obj["metadata"] and "resourceVersion" not in obj["metadata"]
        return (entry.value, len(self.head), obj) if is_own else None

    def _foreign_value(self, entry: Entry) -> tuple[bytes, int, Object]:
        stored = self._parse(entry.value)
        if type(stored) is not dict:
            raise DecodeError("it is not an object")
        obj = self.strategy.decoding.restore(stored)
        value, offset = json.encode_stored(obj)
        return entry.value if value == entry.value else value, offset, obj

    def _parse(self, value: bytes) -> Any:
        if value.startswith(b"k8s:enc:"):
            raise DecodeError("kube-apiserver has encrypted it, and encryption at rest is not supported")
        if not value.startswith(b"k8s\0"):
            try:
                # The limits on what a client may send do not hold for what is already stored.
                return msgspec.json.decode(value)
            except (msgspec.DecodeError, UnicodeError):
                return json.decode(value)
        if (found := protobuf.type_of(value)) != (self.resource.api_version, self.resource.kind):
            raise DecodeError(f"it is a {found[1]} of {found[0]}, a version that is not stored here")
        return protobuf.decode(value, self.resource.schema)

    async def from_stored(self, objects: list[Object]) -> list[Object]:
        """Objects of another version, as this one shows them."""
        return await self.strategy.conversion.from_stored(objects, self.resource.api_version)

    async def to_stored(self, obj: Object) -> Object:
        """An object of this version, as it would be stored."""
        return await self.strategy.conversion.to_stored(obj)

    async def show(self, records: list[Record]) -> list[Record]:
        """The records in this version."""
        if not self.converts:
            return records
        shown = []
        for batch in in_batches(records):
            await give_way()
            shown += await self._converted(batch)
        return shown

    async def _converted(self, records: list[Record]) -> list[Record]:
        others = [record for record in records if not record.value.startswith(self.head)]
        if not others:
            return records
        converted = iter(await self.from_stored([record.decode() for record in others]))
        shown = []
        for record in records:
            if not record.value.startswith(self.head):
                record = Record(record.key, record.revision, *json.encode_stored(next(converted)))
            shown.append(record)
        return shown

    async def show_one(self, record: Record) -> Record:
        return record if record.value.startswith(self.head) else (await self.show([record]))[0]
