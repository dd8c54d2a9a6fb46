"""What a kind may do below admission, besides what its Context offers."""

from collections.abc import Callable, Container
from typing import Protocol

from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.options import DeleteOptions
from apiserver.storage.protocol import Store


class Backend(Protocol):
    """Its writes are made on behalf of a request that admission has already seen, such as a binding or an eviction."""

    @property
    def store(self) -> Store:
        """For state that is no API object: the bitmap of node ports."""

    def cached_names(self, resource: str) -> Container[str]:
        """The names of a cluster-wide resource's objects, as far as the cache knows."""

    async def update(self, request: Attributes, resource: str, name: str, edit: Callable[[Object], None]) -> None:
        """Has `edit` change an object in the request's namespace. No manager comes to own the change."""

    async def delete(self, request: Attributes, resource: str, name: str, options: DeleteOptions) -> None: ...
