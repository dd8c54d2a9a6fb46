"""The collections that a server serves.

A test's cluster uses few of the built-in resources. So one that has no objects is dormant: it is in the catalog, but it
gets its collections and its cacher only when someone asks for them, or when the feed brings its first object.
"""

from collections.abc import Callable

from apiserver.cacher.cacher import Cacher
from apiserver.cacher.feed import Feed
from apiserver.catalog.release import Release
from apiserver.catalog.resources import Resource
from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.meta import errors
from apiserver.meta.problems import quote
from apiserver.registry.built_ins import built_ins_of
from apiserver.registry.collection import Collection


class Registry:
    # Set by `start`.
    _make_built_in: Callable[[Resource], Collection]

    def __init__(self, feed: Feed, clock: Clock, config: Config, release: Release) -> None:
        self.feed = feed
        self.store = feed.store
        self.clock = clock
        self.config = config
        self.release = release
        self.built_ins = built_ins_of(release, has_metrics=bool(config.nodes))
        self.catalog = self.built_ins.catalog.copy()
        # Called with each version of a custom resource that has come or gone.
        self.on_change: list[Callable[[Resource], None]] = []
        # Called with the stored version of each resource that stops being dormant, before it has an object.
        self.on_wake: list[Callable[[Collection], None]] = []
        self._dormant = set(self.built_ins.versions)
        # By API version and plural.
        self._collections: dict[tuple[str, str], Collection] = {}
        # By key prefix.
        self._stored: dict[str, Collection] = {}
        self._named: dict[str, Collection] = {}
        self._built_in: dict[Resource, Collection] = {}
        self._is_stopped = False

    def start(self, make_built_in: Callable[[Resource], Collection]) -> None:
        self._make_built_in = make_built_in
        self.feed.on_first_key = self._wake
        for key_prefix in self.built_ins.versions:
            if key_prefix not in self.feed.empty_since:
                self._wake(key_prefix)

    def is_dormant(self, key_prefix: str) -> bool:
        return key_prefix in self._dormant

    def _wake(self, key_prefix: str) -> None:
        if key_prefix not in self._dormant:
            return
        self._dormant.remove(key_prefix)
        for resource in self.built_ins.versions[key_prefix]:
            self._built_in[resource] = self._make_built_in(resource)
            self._keep(self._built_in[resource], listed=resource in self.built_ins.served)
        stored = self._stored.get(key_prefix)
        if stored and self._is_stopped:
            stored.cacher.stop()
        elif stored:
            for callback in list(self.on_wake):
                callback(stored)

    @property
    def cachers(self) -> dict[str, Cacher]:
        """Of every resource, by key prefix. None is dormant afterwards."""
        for key_prefix in self.built_ins.versions:
            self._wake(key_prefix)
        in_order = dict.fromkeys(self.built_ins.versions) | self._stored
        return {key_prefix: stored.cacher for key_prefix, stored in in_order.items() if stored}

    @property
    def awake(self) -> list[Collection]:
        """The stored version of each resource that may have objects."""
        return list(self._stored.values())

    def stored_version(self, key_prefix: str) -> Collection | None:
        self._wake(key_prefix)
        return self._stored.get(key_prefix)

    def add(self, collection: Collection, *, listed: bool = True) -> None:
        """Serves a version of a custom resource. One that is not `listed` has no paths."""
        self._keep(collection, listed=listed)
        if listed:
            self.catalog.add(collection.resource)
        self._changed(collection.resource)

    def _keep(self, collection: Collection, *, listed: bool) -> None:
        resource = collection.resource
        if resource.is_stored and collection.stored is collection:
            self._stored[resource.key_prefix] = collection
        if listed:
            self._collections[resource.api_version, resource.plural] = collection
            collection.versions[resource.api_version] = collection

    def withdraw(self, key_prefix: str) -> None:
        """Stops serving every version of a resource, and ends its watches. Its objects stay in storage."""
        stored = self._stored.pop(key_prefix)
        served = [collection.resource for collection in stored.versions.values()]
        for resource in served:
            del self._collections[resource.api_version, resource.plural]
            self.catalog.remove(resource)
        self._named.clear()
        stored.cacher.stop()
        for resource in served or [stored.resource]:
            self._changed(resource)

    def _changed(self, resource: Resource) -> None:
        for callback in self.on_change:
            callback(resource)

    @property
    def last_written(self) -> int:
        return self.feed.last_written

    def collection(self, api_version: str, plural: str) -> Collection | None:
        if found := self._collections.get((api_version, plural)):
            return found
        resource = self.catalog.get(api_version, plural)
        return self._collection_of(resource) if resource else None

    def resource(self, name: str) -> Resource:
        """By any name that kubectl takes. It changes nothing, so any thread may ask."""
        if found := self._named.get(name):
            return found.resource
        if resource := self.catalog.find(name):
            return resource
        raise errors.ApiError(404, "NotFound", f"the server has no resource type {quote(name)}")

    def resource_for_server(self, name: str) -> Resource:
        """As `resource`. The server's own parts also get a built-in resource that is not served."""
        return self.built_ins.named.get(name) or self.resource(name)

    def find(self, name: str) -> Collection:
        if name not in self._named:
            self._named[name] = self._collection_of(self.resource(name))
        return self._named[name]

    def find_for_server(self, name: str) -> Collection:
        if resource := self.built_ins.named.get(name):
            return self._built_in.get(resource) or self._collection_of(resource)
        return self.find(name)

    def _collection_of(self, resource: Resource) -> Collection:
        self._wake(resource.key_prefix)
        return self._built_in.get(resource) or self._collections[resource.api_version, resource.plural]

    def find_cacher(self, name: str) -> Cacher:
        collection = self.find_for_server(name)
        if not collection.resource.is_stored:
            raise errors.ApiError(404, "NotFound", f"{collection.resource.name} is not stored, so it has no cacher")
        return collection.cacher

    async def settled(self) -> None:
        for stored in self.awake:
            await stored.cacher.settled()

    def end_watches(self) -> None:
        for stored in self.awake:
            stored.cacher.end_watches()

    def stop(self) -> None:
        self._is_stopped = True
        for stored in self.awake:
            stored.cacher.stop()
