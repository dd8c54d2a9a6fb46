"""An informer: a resource's objects with declared indexes, for the server's own parts. See `client.protocols`.

It follows the feed beside the cacher, and shares the cacher's records. The feed only submits jobs to the dispatcher,
so no index function and no handler runs inside a change of the cacher.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable
from functools import cached_property, partial

from apiserver.cacher.cacher import Cacher
from apiserver.cacher.dispatcher import Dispatcher, Job
from apiserver.cacher.fallback import list_from_storage
from apiserver.cacher.feed import RETRY_SECONDS
from apiserver.cacher.records import NAME, NAMESPACE, Record, Selection, UndecodableError
from apiserver.client.latency import Latency
from apiserver.client.protocols import Handler, IndexFunction, Key, Unsubscribe
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.storage.protocol import Change, Entry
from apiserver.supervisor import Supervisor


class FeedIndex:
    def __init__(self, function: IndexFunction, read: Callable[[Key], Object], supervisor: Supervisor) -> None:
        self._function = function
        self._supervisor = supervisor
        self._read = read
        self._keys: dict[str, dict[Key, None]] = {}
        # Each object's values in this index, for the objects that have any.
        self._values: dict[Key, tuple[str, ...]] = {}

    def keys(self, value: str) -> Collection[Key]:
        return self._keys.get(value, ())

    def objects(self, value: str) -> list[Object]:
        return list(map(self._read, self.keys(value)))

    def update(self, key: Key, obj: Object | None) -> None:
        try:
            after = tuple(self._function(obj)) if obj else ()
        except Exception as error:
            # Another program may have stored an object that no write here would accept. The others must be served.
            self._supervisor.report("indexing an object", error)
            after = ()
        before = self._values.get(key, ())
        if before != after:
            self._refile(key, before, after)

    def _refile(self, key: Key, before: tuple[str, ...], after: tuple[str, ...]) -> None:
        if before:
            for value in set(before).difference(after):
                del self._keys[value][key]
                if not self._keys[value]:
                    del self._keys[value]
        for value in after:
            self._keys.setdefault(value, {})[key] = None
        if after:
            self._values[key] = after
        else:
            del self._values[key]


class FeedInformer:
    """It is empty until it is told to `follow` a cacher."""

    _cacher: Cacher

    def __init__(self, dispatcher: Dispatcher, decode: Callable[[Record], Object], *, keeps_decoded: bool) -> None:
        self.version = 0
        self._has_cacher = False
        self._supervisor = dispatcher.supervisor
        self._dispatcher = dispatcher
        self._decode = decode
        self._keeps_decoded = keeps_decoded
        self._records: dict[Key, Record] = {}
        self._decoded: dict[Key, Object] = {}
        self._by_namespace: dict[str, dict[Key, None]] = {}
        self._declared: dict[IndexFunction, FeedIndex] = {}
        # The indexes and handlers that have been given every existing object, and now get each change.
        self._indexes: list[FeedIndex] = []
        self._handlers: list[Handler] = []
        self._undecodable: dict[str, UndecodableError] = {}
        self._last_job = 0
        # The revision of the last listing, which has every change up to it.
        self._listed_at = 0
        # The feed's changes, held back while it lists from storage.
        self._backlog: list[Change] | None = None
        self._listing: asyncio.Task[None] | None = None
        self._listing_error: ApiError | None = None

    @cached_property
    def _listing_tried(self) -> asyncio.Event:
        return asyncio.Event()

    def follow(self, cacher: Cacher) -> None:
        self._cacher = cacher
        self._has_cacher = True
        cacher.feed.follow(cacher.key_prefix, self)
        if cacher.is_following:
            self._take_listing(list(cacher.contents.records.values()), cacher.revision)
        else:
            self.history_lost()

    async def sync(self) -> None:
        if not self._has_cacher:
            return
        cacher = self._cacher
        if cacher.feed.revision < cacher.last_written:
            await cacher.feed.reach(cacher.last_written)
        if self._listing:
            await self.listed()
        if self._dispatcher.finished < self._last_job:
            await self._dispatcher.finish(self._last_job)
        for error in self._undecodable.values():
            raise error

    def is_empty(self) -> bool:
        if not self._has_cacher:
            return True
        if self._records or self._listing or self._undecodable:
            return False
        return self._cacher.feed.revision >= self._cacher.last_written and self._dispatcher.finished >= self._last_job

    async def listed(self) -> None:
        """Waits for a listing from storage that is under way. Raises ApiError while storage refuses it."""
        await self._listing_tried.wait()
        if self._listing_error:
            raise self._listing_error

    def get(self, name: str, namespace: str = "") -> Object | None:
        key = (namespace, name)
        return self._read(key) if key in self._records else None

    def keys(self, namespace: str = "") -> Collection[Key]:
        return self._by_namespace.get(namespace, ()) if namespace else self._records.keys()

    def objects(self, namespace: str = "") -> list[Object]:
        return list(map(self._read, sorted(self.keys(namespace))))

    def index(self, function: IndexFunction) -> FeedIndex:
        if function not in self._declared:
            self._declared[function] = FeedIndex(function, self._read, self._supervisor)
            self._begin(self._fill(self._declared[function]))
        return self._declared[function]

    def subscribe(self, handler: Handler) -> Unsubscribe:
        is_wanted = True

        def introduce() -> Job:
            for key in self._records:
                if is_wanted:
                    self._tell([handler], None, self._read(key))
                    yield
            if is_wanted:
                self._handlers = [*self._handlers, handler]

        def unsubscribe() -> None:
            nonlocal is_wanted
            is_wanted = False
            self._handlers = [each for each in self._handlers if each is not handler]

        self._begin(introduce())
        return unsubscribe

    def stop(self) -> None:
        if self._has_cacher:
            self._cacher.feed.unfollow(self._cacher.key_prefix, self)
        if self._listing:
            self._listing.cancel()
            self._end_listing()
            self._listing_tried.set()

    def apply(self, change: Change) -> None:
        if self._backlog is not None:
            self._backlog.append(change)
        elif change.revision > self._listed_at:
            # The cacher has just decoded it, unless it is paused or lags.
            shared = self._cacher.contents.records.get(change.key)
            is_same = shared is not None and shared.revision == change.revision
            self._submit(self._take_change(change, shared if is_same else None))

    def history_lost(self) -> None:
        if self._listing:
            self._listing.cancel()
        self._backlog = []
        self._listing_tried.clear()
        self._listing = self._supervisor.start(self._list_until_done(), f"the informer of {self._cacher.name}")
        self._dispatcher.listing.add(self)

    def _end_listing(self) -> None:
        self._listing = None
        self._dispatcher.listing.discard(self)

    async def _list_until_done(self) -> None:
        everything = Selection(self._cacher.key_prefix + "/")
        while True:
            self._backlog = []
            self._undecodable = {}
            try:
                listing = await list_from_storage(self._cacher.store, self._record_or_blank, everything)
                break
            except ApiError as error:
                self._listing_error = error
                self._listing_tried.set()
                await asyncio.sleep(RETRY_SECONDS)
        backlog = self._backlog
        self._backlog = None
        self._end_listing()
        self._listing_error = None
        self._take_listing(listing.records, listing.revision)
        for change in backlog:
            self.apply(change)
        self._listing_tried.set()

    def _record_or_blank(self, entry: Entry) -> Record:
        """A value that cannot be decoded gives a record with no key, which no selection matches."""
        try:
            return self._cacher.decode(entry)
        except UndecodableError as error:
            self._undecodable[entry.key] = error
            return Record("", 0, b"", 0)

    def _submit(self, job: Job) -> None:
        self._last_job = self._dispatcher.submit(job)

    def _begin(self, job: Job) -> None:
        """For a job that goes through the objects. With none here and none on their way, it is done at once."""
        if self._records or self._dispatcher.finished < self._last_job:
            self._submit(job)
        else:
            next(job, None)

    def _take_listing(self, records: list[Record], revision: int) -> None:
        self._listed_at = revision
        if records or self._last_job:
            self._submit(self._replace_all(records))

    def _replace_all(self, records: Iterable[Record]) -> Job:
        """After a relist: calls the handlers with the differences, so that they need not know of the gap."""
        missing = set(self._records)
        for record in records:
            key = (record.fields[NAMESPACE], record.fields[NAME])
            missing.discard(key)
            if self._records.get(key) != record:
                self._replace(key, record)
            yield
        for key in missing:
            self._replace(key, None)
            yield

    def _take_change(self, change: Change, record: Record | None) -> Job:
        self._undecodable.pop(change.key, None)
        if change.value is not None and record is None:
            record = self._record_or_blank(Entry(change.key, change.value, change.revision))
        if record and record.key:
            self._replace((record.fields[NAMESPACE], record.fields[NAME]), record)
        elif change.value is None:
            namespace, _, name = change.key[len(self._cacher.key_prefix) + 1 :].rpartition("/")
            if (namespace, name) in self._records:
                self._replace((namespace, name), None)
        yield

    def _fill(self, index: FeedIndex) -> Job:
        for key in self._records:
            index.update(key, self._read(key))
            yield
        self._indexes.append(index)

    def _replace(self, key: Key, record: Record | None) -> None:
        old = self._read(key) if self._handlers and key in self._records else None
        self._store(key, record)
        new = self._read(key) if record and (self._indexes or self._handlers) else None
        for index in self._indexes:
            index.update(key, new)
        if old and new and old["metadata"].get("uid") != new["metadata"].get("uid"):
            # A listing has found another object under the same name.
            self._tell(self._handlers, old, None)
            old = None
        self._tell(self._handlers, old, new)

    def _store(self, key: Key, record: Record | None) -> None:
        namespace = key[0]
        self.version += 1
        self._decoded.pop(key, None)
        if record:
            self._records[key] = record
            self._by_namespace.setdefault(namespace, {})[key] = None
            return
        del self._records[key]
        del self._by_namespace[namespace][key]
        if not self._by_namespace[namespace]:
            del self._by_namespace[namespace]

    def _read(self, key: Key) -> Object:
        obj = self._decoded.get(key)
        if obj is None:
            obj = self._decode(self._records[key])
            if self._keeps_decoded:
                self._decoded[key] = obj
        return obj

    def _tell(self, handlers: list[Handler], old: Object | None, new: Object | None) -> None:
        for handler in handlers:
            try:
                handler(old, new)
            except Exception as error:
                self._supervisor.report(f"a handler of {self._cacher.name}", error)


class LateInformer(FeedInformer):
    def __init__(self, dispatcher: Dispatcher, decode: Callable[[Record], Object], latency: Latency) -> None:
        super().__init__(dispatcher, decode, keeps_decoded=True)
        self._latency = latency

    def apply(self, change: Change) -> None:
        self._latency.later(f"a change of {self._cacher.name}", partial(super().apply, change))
