"""Follows the metadata of every resource, custom ones as they come and go."""

from collections.abc import Callable, Container
from functools import partial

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
        self.informers: dict[str, Informer] = {}
        self._subscriptions: dict[str, Unsubscribe] = {}
        self._unsubscribe = informers.subscribe_to_resources(self._refresh)
        self._refresh()

    def stop(self) -> None:
        self._unsubscribe()
        for unsubscribe in self._subscriptions.values():
            unsubscribe()

    def _refresh(self) -> None:
        names = [resource.name for resource in self._informers.stored_resources()]
        current = {name: self._informers.metadata_informer(name) for name in names if name not in self._but_for}
        for name, informer in self.informers.items():
            if current.get(name) is not informer:
                self._subscriptions.pop(name)()
                self._on_withdrawn(name)
        for name, informer in current.items():
            if name not in self._subscriptions:
                self._subscriptions[name] = informer.subscribe(partial(self._handler, name))
        self.informers = current
