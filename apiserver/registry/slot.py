"""The end of every write: compare-and-swap on the store, retried until it succeeds."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec

from apiserver.cacher.records import Record
from apiserver.codec import DEEPEST_NESTING, TOO_DEEP, DecodeError, json
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.users import Author
from apiserver.registry.calls import Call
from apiserver.storage.protocol import (
    LARGEST_VALUE,
    ConflictError,
    Entry,
    OutcomeUnknownError,
    UnavailableError,
)

Result = TypeVar("Result")
# Marking an object as deleted makes it longer, and must not fail for that.
_ROOM_FOR_DELETION = 1024


def _is_too_deep(value: bytes) -> bool:
    openings = value.count(b"{") + value.count(b"[")
    if openings < DEEPEST_NESTING or openings - value.count(b"{}") < DEEPEST_NESTING:
        return False
    try:
        json.check_nesting(msgspec.json.decode(value))
    except (DecodeError, RecursionError):
        return True
    return False


class Slot:
    """One object's key, and the record that a write expects to find there.

    The expected revision may be stale, since it comes from the cache. The compare-and-swap checks it.
    Any other outcome (an error, a dry run, no change) is given only after a read of storage has confirmed it.
    """

    def __init__(self, call: Call, name: str) -> None:
        self._call = call
        self._name = name
        self._collection = call.collection
        self._store = call.collection.store
        self._key = call.collection.key(call.namespace, name)
        self.record: Record | None = None
        self._stored_value: bytes | None = None
        self._confirmed = False
        # Whether the last attempt changed storage.
        self.written = False

    async def retrying(self, attempt: Callable[["Slot"], Awaitable[Result]]) -> Result:
        if self._collection.before_first_use:
            await self._collection.before_first_use()
        self.record = self._collection.stored.last_known(self._key)
        if not self.record:
            self._learn((await self._store.get(self._key))[0])
        warnings = len(self._call.warnings)
        while True:
            del self._call.warnings[warnings:]
            try:
                try:
                    result = await attempt(self)
                except (UnavailableError, OutcomeUnknownError):
                    raise
                except ApiError:
                    await self._confirm()
                    raise
                if not self._confirmed:
                    await self._confirm()
                return result
            except ConflictError as conflict:
                self._learn(conflict.current)

    async def current(self) -> Object | None:
        """A copy of the object in the version of the call, which may take a call to a conversion webhook."""
        if not self.record:
            return None
        self._call.weigh(len(self.record.value))
        shown = await self._collection.show_one(self.record) if self._collection.converts else self.record
        return shown.decode()

    async def put(self, obj: Object) -> Record:
        """Stores the object unless that would change nothing. Raises ConflictError."""
        call = self._call
        collection = self._collection
        if collection.before_first_use:
            await collection.before_first_use()
        revision = self.record.revision if self.record else 0
        stored = await collection.to_stored(obj)
        value, offset = await call.compute(self._encoded, stored)
        if call.dry_run or (self.record and value == self.record.value):
            await self._confirm()
        if call.dry_run or value == self._stored_value:
            self.record = Record(self._key, revision, value, offset)
        else:
            self._refuse_if_read_only()
            # A Scale can add a custom resource's `spec` itself, whose defaults only reading it back brings.
            if call.subresource != "scale":
                collection.stored.expect(self._key, value, offset, stored)
            revision = await self._store.put(self._key, value, expected=revision, ttl=collection.strategy.ttl_seconds)
            self._wrote(revision, value)
            self.record = Record(self._key, revision, value, offset)
            collection.stored.note_write(self.record)
        return await collection.show_one(self.record) if collection.converts else self.record

    async def remove(self) -> int:
        """Returns the deletion's revision. Raises ConflictError."""
        assert self.record
        if self._call.dry_run:
            await self._confirm()
            return self.record.revision
        self._refuse_if_read_only()
        revision = await self._store.delete(self._key, expected=self.record.revision)
        self._wrote(revision, None)
        return revision

    def _encoded(self, stored: Object) -> tuple[bytes, int]:
        """Raises ApiError for an object that is too large or too deep to store."""
        value, offset = json.encode_stored(stored, is_small=not self._call.is_large)
        room = _ROOM_FOR_DELETION if "deletionTimestamp" in stored["metadata"] else 0
        if len(value) > LARGEST_VALUE + room:
            raise errors.too_large(f"an object may take at most {LARGEST_VALUE} bytes in storage")
        # Defaults and managedFields can make a custom resource deeper than its body was. What cannot be sent back is
        # refused, unless it is stored already: that one must still be able to lose its finalizers.
        if self._call.resource.is_custom and _is_too_deep(value):
            was_too_deep = self.record and _is_too_deep(self.record.value)
            if not was_too_deep:
                raise errors.bad_request(f"with its defaults and managedFields, {TOO_DEEP}")
        return value, offset

    def _refuse_if_read_only(self) -> None:
        if self._collection.context.config.read_only:
            raise errors.forbidden(self._call.resource, self._call.name, "the server was started with --read-only")

    def _wrote(self, revision: int, value: bytes | None) -> None:
        cacher = self._collection.cacher
        cacher.note_write(revision)
        if journal := self._collection.context.journal:
            call = self._call
            author = call.author or Author(call.user.name, "update")
            before = self.record.value if self.record else None
            journal.note_change(author, cacher.name, call.subresource, call.namespace, self._name, before, value)
        self._stored_value = value
        self._confirmed = True
        self.written = True

    def _learn(self, entry: Entry | None) -> None:
        self.record = self._collection.cacher.decode(entry) if entry else None
        self._stored_value = entry.value if entry else None
        self._confirmed = True
        self.written = False

    async def _confirm(self) -> None:
        if not self._confirmed:
            entry, _ = await self._store.get(self._key)
            if (entry and entry.revision) != (self.record and self.record.revision):
                raise ConflictError(entry)
            self._stored_value = entry.value if entry else None
            self._confirmed = True
