"""Makes a collection for each resource that is to be served, and gives it what its write pipeline needs."""

from collections.abc import Callable, Container
from functools import partial

from apiserver.attributes import Admission, Attributes
from apiserver.catalog.resources import Resource
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.options import DeleteOptions
from apiserver.registry import deletes, writes
from apiserver.registry.backend import Backend
from apiserver.registry.calls import Call
from apiserver.registry.collection import Collection
from apiserver.registry.registry import Registry
from apiserver.registry.strategy import Strategy

MakeStrategy = Callable[[Resource, Context, Backend], Strategy]


class Installer:
    def __init__(self, registry: Registry, context: Context, admission: Admission, *, is_upgraded: bool) -> None:
        """`is_upgraded` says that an earlier version of Kubernetes has written to the store."""
        self._is_upgraded = is_upgraded
        self._registry = registry
        self._context = context
        self._admission = admission
        self._backend = _Backend(registry)

    def install(self, resource: Resource, make_strategy: MakeStrategy, *, listed: bool = True) -> None:
        """Serves a version of a custom resource. One that is not `listed` has no paths."""
        self._registry.add(self.make(resource, make_strategy), listed=listed)

    def make(self, resource: Resource, make_strategy: MakeStrategy) -> Collection:
        """The first version given for a key prefix is the one that is stored."""
        registry = self._registry
        stored = registry.stored_version(resource.key_prefix) if resource.is_stored else None
        strategy = partial(make_strategy, resource, self._context, self._backend)
        return Collection(
            resource, strategy, self._context, self._admission, registry.feed, stored, is_upgraded=self._is_upgraded
        )


class _Backend:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self.store = registry.store

    def cached_names(self, resource: str) -> Container[str]:
        return _CachedNames(self._registry.find_for_server(resource))

    async def update(self, request: Attributes, resource: str, name: str, edit: Callable[[Object], None]) -> None:
        await writes.amend(self._call(request, resource, name), edit)

    async def delete(self, request: Attributes, resource: str, name: str, options: DeleteOptions) -> None:
        await deletes.delete(self._call(request, resource, name), options, admit=False)

    def _call(self, request: Attributes, resource: str, name: str) -> Call:
        collection = self._registry.find_for_server(resource)
        return Call(
            request.user,
            collection,
            request.namespace,
            name,
            dry_run=request.dry_run,
            warnings=request.warnings,
            author=request.author,
        )


class _CachedNames:
    def __init__(self, collection: Collection) -> None:
        self._collection = collection

    def __contains__(self, name: object) -> bool:
        return self._collection.key("", str(name)) in self._collection.cacher.contents.records
