"""Follows the metadata of every resource, custom ones as they come and go."""

from collections.abc import Callable, Container
from functools import partial

from apiserver.catalog.resources import Resource
from apiserver.client.protocols import Informer, Informers, Unsubscribe
from apiserver.meta import Object

# As an informer's handler, with the resource's name first.
ResourceHandler = Callable[[str, Object | None, Object | None], None]


class EveryResource:
    """When a resource goes or is redefined, `on_withdrawn` is told, and the handler hears nothing of its objects."""

    def __init__(
        self,
        informers: Informers,
        handler: ResourceHandler,
        on_withdrawn: Callable[[str], None] = lambda resource: None,
        *,
        but_for: Container[str] = (),
    ) -> None:
        self._but_for = but_for
        self._informers = informers
        self._handler = handler
        self._on_withdrawn = on_withdrawn
        # Of the resources that may have objects.
        self.informers: dict[str, Informer] = {}
        self._subscriptions: dict[str, Unsubscribe] = {}
        self._resource_subscriptions = (
            informers.subscribe_to_resources(self._refresh),
            informers.subscribe_to_used_resources(self._refresh),
        )

    def stop(self) -> None:
        for unsubscribe in (*self._resource_subscriptions, *self._subscriptions.values()):
            unsubscribe()

    def _refresh(self, resource: Resource) -> None:
        name = resource.name
        if name in self._but_for:
            return
        is_served = self._informers.stored_resource(resource.key_prefix) is not None
        current = self._informers.metadata_informer(name) if is_served else None
        if current is self.informers.get(name):
            return
        if self.informers.pop(name, None):
            self._subscriptions.pop(name)()
            self._on_withdrawn(name)
        if current:
            self.informers[name] = current
            self._subscriptions[name] = current.subscribe(partial(self._handler, name))
