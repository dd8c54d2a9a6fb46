"""The collections that a server serves."""

from collections.abc import Callable

from apiserver.cacher.cacher import Cacher
from apiserver.cacher.feed import Feed
from apiserver.catalog.release import Release
from apiserver.catalog.resources import Catalog, Resource
from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.meta import errors
from apiserver.meta.problems import quote
from apiserver.registry.collection import Collection


class Registry:
    def __init__(self, feed: Feed, clock: Clock, config: Config, release: Release) -> None:
        self.feed = feed
        self.store = feed.store
        self.clock = clock
        self.config = config
        self.release = release
        self.catalog = Catalog()
        # By key prefix.
        self.cachers: dict[str, Cacher] = {}
        # Called with each version of a resource that has come or gone.
        self.on_change: list[Callable[[Resource], None]] = []
        self._collections: dict[tuple[str, str], Collection] = {}
        self._stored: dict[str, Collection] = {}
        self._named: dict[str, Collection] = {}
        # The built-in resources by their plurals and full names, those that the release does not serve included.
        self._built_in: dict[str, Collection] = {}

    def stored_version(self, key_prefix: str) -> Collection | None:
        return self._stored.get(key_prefix)

    def add(self, collection: Collection, *, listed: bool = True) -> None:
        """One that is not `listed` has no paths."""
        resource = collection.resource
        if resource.is_stored and collection.stored is collection:
            self._stored[resource.key_prefix] = collection
            self.cachers[resource.key_prefix] = collection.cacher
        if not resource.is_custom:
            self._built_in.setdefault(resource.name, collection)
            self._built_in.setdefault(resource.plural, collection)
        if listed:
            self.catalog.add(resource)
            self._collections[resource.api_version, resource.plural] = collection
            collection.versions[resource.api_version] = collection
            if not resource.is_custom:
                # Spares every new server a search of the catalog for each of them.
                self._named.setdefault(resource.name, collection)
        self._changed(resource)

    def withdraw(self, key_prefix: str) -> None:
        """Stops serving every version of a resource, and ends its watches. Its objects stay in storage."""
        stored = self._stored.pop(key_prefix)
        served = [collection.resource for collection in stored.versions.values()]
        for resource in served:
            del self._collections[resource.api_version, resource.plural]
            self.catalog.remove(resource)
        self._named.clear()
        self.cachers.pop(key_prefix).stop()
        for resource in served or [stored.resource]:
            self._changed(resource)

    def _changed(self, resource: Resource) -> None:
        for callback in self.on_change:
            callback(resource)

    @property
    def last_written(self) -> int:
        return self.feed.last_written

    def collection(self, api_version: str, plural: str) -> Collection | None:
        return self._collections.get((api_version, plural))

    def find(self, name: str) -> Collection:
        """By any name that kubectl takes."""
        if name not in self._named:
            if not (resource := self.catalog.find(name)):
                raise errors.ApiError(404, "NotFound", f"the server has no resource type {quote(name)}")
            self._named[name] = self._collections[resource.api_version, resource.plural]
        return self._named[name]

    def find_for_server(self, name: str) -> Collection:
        """As `find`. The server's own parts also get a built-in resource that is not served."""
        return self._built_in.get(name) or self.find(name)

    def find_cacher(self, name: str) -> Cacher:
        collection = self.find_for_server(name)
        if not collection.resource.is_stored:
            raise errors.ApiError(404, "NotFound", f"{collection.resource.name} is not stored, so it has no cacher")
        return collection.cacher

    async def settled(self) -> None:
        for cacher in list(self.cachers.values()):
            await cacher.settled()

    def end_watches(self) -> None:
        for cacher in self.cachers.values():
            cacher.end_watches()

    def stop(self) -> None:
        for cacher in self.cachers.values():
            cacher.stop()
