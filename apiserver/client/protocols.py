"""What controllers, the scheduler, the node and admission see of the API: a Client, and Informers.

Resources are named as kubectl names them. Objects are plain dicts. Failures are ApiErrors, as over HTTP.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any, Protocol

from apiserver.catalog.resources import Catalog, Resource
from apiserver.meta import Object
from apiserver.meta.options import DeleteOptions

# A namespace and a name. The namespace of a cluster-wide object is "".
Key = tuple[str, str]
# The values under which an index files an object. It must depend on that object alone.
IndexFunction = Callable[[Object], Iterable[str]]
# Takes an object before and after a change: `old` is None for a new object, and `new` for a deleted one.
# It does little more than queue work.
Handler = Callable[[Object | None, Object | None], None]
Unsubscribe = Callable[[], None]

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"


class Client(Protocol):
    """Writes pass admission and validation. No method changes the object that it is given."""

    @property
    def catalog(self) -> Catalog:
        """The resources that are served now."""

    def resource(self, name: str) -> Resource:
        """Raises 404 for a resource that is not served."""

    def acting_as(self, field_manager: str, component: str) -> "Client":
        """A client whose writes are owned by this manager, and shown in a history as this component's.

        Like an informer, it answers them without managedFields.
        """

    def guarded_by(self, guard: Callable[[], None]) -> "Client":
        """A client that calls `guard` before each write. The guard refuses a write by raising ApiError."""

    async def get(self, resource: str, name: str, namespace: str = "", subresource: str = "") -> Object | None:
        """The newest state in storage, or its /scale."""

    async def recent(self, resource: str, name: str, namespace: str = "") -> Object | None:
        """As `get`, but from the cacher if it has the object. Another server's last write may be missed."""

    async def select(self, resource: str, namespace: str = "", *, labels: str = "", fields: str = "") -> list[Object]:
        """The newest state in storage. Whoever asks often takes an informer's index."""

    async def create(self, resource: str, obj: Object, subresource: str = "") -> Object:
        """With a subresource such as /binding, the body names the parent in its metadata."""

    async def create_event(self, event: Object) -> None:
        """As `create`, for half of what a busy cluster writes. It takes over the Event, which is in normal form."""

    async def update(self, resource: str, obj: Object, subresource: str = "") -> Object:
        """Fails with a conflict if the object has changed since its resourceVersion."""

    async def update_status(self, resource: str, obj: Object, status: Object) -> Object:
        """As `update`. If the object already has this status, nothing is written and `obj` itself is returned."""

    async def change(
        self, resource: str, name: str, namespace: str, edit: Callable[[Object], object], subresource: str = ""
    ) -> Object:
        """Has `edit` change the current object in place, and again if another write comes between."""

    async def patch(
        self, resource: str, name: str, namespace: str, patch: Any, patch_type: str = MERGE_PATCH, subresource: str = ""
    ) -> Object: ...

    async def delete(
        self, resource: str, name: str, namespace: str = "", options: DeleteOptions | None = None
    ) -> Object: ...

    async def seed(self, objects: Iterable[tuple[str, Object]]) -> None:
        """Stores each object that is absent, without validation. It must be complete and in normal form.

        This is for what must exist before the server is ready, when no schema has been compiled yet.
        """


class Index(Protocol):
    """An informer's objects by the values of one function, in the order in which they came to have the value."""

    def keys(self, value: str) -> Collection[Key]:
        """A live view, which must not be iterated across an `await`."""

    def objects(self, value: str) -> list[Object]: ...


class Informer(Protocol):
    """The objects of one resource, in the version that is stored and without their managedFields.

    The objects are shared by all who read them, and must never be changed.
    A new informer, index or subscription is complete after the next `sync`.
    An informer follows the feed itself, so a cacher that is paused or lags does not make it stale.
    """

    @property
    def version(self) -> int:
        """Rises with each change, for whoever keeps something that is derived from all the objects."""

    async def sync(self) -> None:
        """Returns once it holds this server's own writes. Raises ApiError if it cannot hold every object."""

    def is_empty(self) -> bool:
        """Whether `sync` would return at once, and leave it without objects."""

    def get(self, name: str, namespace: str = "") -> Object | None: ...

    def keys(self, namespace: str = "") -> Collection[Key]:
        """Of one namespace, or of all. A live view, which must not be iterated across an `await`."""

    def objects(self, namespace: str = "") -> list[Object]:
        """Of one namespace, or of all, in the order of their keys."""

    def index(self, function: IndexFunction) -> Index:
        """Declares an index. All who give the same function share one."""

    def subscribe(self, handler: Handler) -> Unsubscribe:
        """The handler is told of each object that exists, and then of each change.

        It runs after the informer and its indexes have changed. Changes of all resources come in the order of storage.
        """


class Informers(Protocol):
    """A server's informers. Each is made when it is first asked for, and is then shared."""

    def informer(self, resource: str) -> Informer: ...

    def late_informer(self, resource: str) -> Informer:
        """For roles, webhooks and policies. With latency it learns of each change that much later, even in `sync`."""

    def metadata_informer(self, resource: str) -> Informer:
        """Its objects may have only the metadata that says how long they live. It costs a fraction of a full one.

        Those fields are name, namespace, uid, resourceVersion, ownerReferences, finalizers and deletionTimestamp.
        """

    def stored_resources(self) -> list[Resource]:
        """Each resource that has objects of its own, once, whatever versions and groups show them."""

    def stored_resource(self, key_prefix: str) -> Resource | None:
        """The one of `stored_resources` that has this key prefix."""

    def subscribe_to_resources(self, handler: Callable[[Resource], None]) -> Unsubscribe:
        """The handler is given each version of a custom resource, after it has come, gone or been redefined.

        The informers of one that has gone or been redefined stand still. Ask for them again.
        """

    def subscribe_to_used_resources(self, handler: Callable[[Resource], None]) -> Unsubscribe:
        """The handler is given, at once, each of `stored_resources` that may have objects.

        It is given each other built-in one before its first object is stored.
        """

    async def sync(self) -> None:
        """Returns once every informer holds this server's own writes, and its handlers have been told of them."""
