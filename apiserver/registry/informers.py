"""The informers of one server, made when they are first asked for. See `client.protocols.Informers`."""

from collections.abc import Callable
from functools import partial

from apiserver.cacher.dispatcher import Dispatcher, Job
from apiserver.cacher.informer import FeedInformer, LateInformer
from apiserver.catalog.resources import Resource
from apiserver.client.latency import Latency
from apiserver.client.protocols import Unsubscribe
from apiserver.registry.collection import Collection
from apiserver.registry.partial_decoding import metadata_only, without_managed_fields
from apiserver.registry.registry import Registry

_LATE_GROUPS = ("rbac.authorization.k8s.io", "admissionregistration.k8s.io")


class SharedInformers:
    def __init__(self, registry: Registry, latency: Latency | None) -> None:
        self._latency = latency
        # By key prefix.
        self._late: dict[str, LateInformer] = {}
        self._registry = registry
        self._feed = registry.feed
        self._dispatcher = Dispatcher(registry.feed.supervisor)
        # By key prefix, and whether it is a full one.
        self._informers: dict[tuple[str, bool], FeedInformer] = {}
        self._resource_handlers: list[Callable[[Resource], None]] = []
        self._wake_handlers: list[Callable[[Resource], None]] = []
        registry.on_change.append(self._resource_changed)
        registry.on_wake.append(self._resource_woke)

    def informer(self, resource: str) -> FeedInformer:
        return self._shared(resource, is_full=True)

    def late_informer(self, resource: str) -> FeedInformer:
        if self._latency is None:
            return self.informer(resource)
        cacher = self._registry.find_cacher(resource)
        if cacher.key_prefix not in self._late:
            decode = partial(without_managed_fields, self._registry.find_for_server(resource).stored.resource)
            self._late[cacher.key_prefix] = LateInformer(self._dispatcher, decode, self._latency)
            self._late[cacher.key_prefix].follow(cacher)
        return self._late[cacher.key_prefix]

    async def prepare_for_latency(self) -> None:
        """A late informer that is made at its first use would begin with objects that are too new for it."""
        for resource in self.stored_resources():
            if resource.group in _LATE_GROUPS:
                await self.late_informer(resource.name).sync()

    def metadata_informer(self, resource: str) -> FeedInformer:
        return self._shared(resource, is_full=False)

    def stored_resources(self) -> list[Resource]:
        first_of_each: dict[str, Resource] = {}
        for resource in self._registry.catalog:
            if resource.is_stored:
                first_of_each.setdefault(resource.key_prefix, resource)
        return list(first_of_each.values())

    def stored_resource(self, key_prefix: str) -> Resource | None:
        stored = self._registry.stored_version(key_prefix)
        return next((served.resource for served in stored.versions.values()), None) if stored else None

    def subscribe_to_resources(self, handler: Callable[[Resource], None]) -> Unsubscribe:
        self._resource_handlers.append(handler)
        return lambda: self._resource_handlers.remove(handler)

    def subscribe_to_used_resources(self, handler: Callable[[Resource], None]) -> Unsubscribe:
        self._wake_handlers.append(handler)
        for stored in self._registry.awake:
            _tell_of_served(stored, [handler])
        return lambda: self._wake_handlers.remove(handler)

    async def sync(self) -> None:
        dispatcher = self._dispatcher
        await self._feed.reach(self._feed.last_written)
        await dispatcher.finish(dispatcher.submitted)
        if dispatcher.listing:
            for informer in list(dispatcher.listing):
                await informer.listed()
            await dispatcher.finish(dispatcher.submitted)

    def stop(self) -> None:
        for informer in (*self._informers.values(), *self._late.values()):
            informer.stop()

    def _shared(self, resource: str, *, is_full: bool) -> FeedInformer:
        found = self._registry.resource_for_server(resource)
        key = (found.key_prefix, is_full)
        if key not in self._informers:
            # A full one decodes each change anyway, and its objects have all that a metadata informer's do.
            self._informers[key] = self._informers.get((found.key_prefix, True)) or self._new(resource, is_full=is_full)
        return self._informers[key]

    def _new(self, name: str, *, is_full: bool) -> FeedInformer:
        """The informer of a dormant resource leaves it so."""
        registry = self._registry
        resource = registry.resource_for_server(name)
        if resource.is_stored and registry.is_dormant(resource.key_prefix):
            cacher = None
            stored = registry.built_ins.versions[resource.key_prefix][0]
        else:
            cacher = registry.find_cacher(name)
            stored = registry.find_for_server(name).stored.resource
        decode = partial(without_managed_fields, stored) if is_full else metadata_only
        informer = FeedInformer(self._dispatcher, decode, keeps_decoded=is_full)
        if cacher:
            informer.follow(cacher)
        return informer

    def _resource_woke(self, stored: Collection) -> None:
        keys = ((stored.resource.key_prefix, is_full) for is_full in (False, True))
        for informer in dict.fromkeys(self._informers[key] for key in keys if key in self._informers):
            informer.follow(stored.cacher)
        _tell_of_served(stored, self._wake_handlers)

    def _resource_changed(self, resource: Resource) -> None:
        key_prefix = resource.key_prefix
        if self._registry.stored_version(key_prefix) is None:
            for is_full in (True, False):
                if informer := self._informers.pop((key_prefix, is_full), None):
                    informer.stop()
        if self._resource_handlers:
            self._dispatcher.submit(self._tell_of_resource(resource))

    def _tell_of_resource(self, resource: Resource) -> Job:
        for handler in list(self._resource_handlers):
            handler(resource)
        yield


def _tell_of_served(stored: Collection, handlers: list[Callable[[Resource], None]]) -> None:
    if served := next(iter(stored.versions.values()), None):
        for handler in handlers:
            handler(served.resource)
