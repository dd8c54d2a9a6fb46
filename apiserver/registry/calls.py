"""One call of the API, whether a client or the server itself makes it."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from apiserver.attributes import Arguments, Result
from apiserver.catalog.resources import Kind, Resource
from apiserver.meta.problems import Path
from apiserver.meta.users import Author, User
from apiserver.registry.collection import Collection

# The densest object of this size takes some tens of milliseconds to default and validate.
_LARGE_BYTES = 32 * 1024
_FROM_COLLECTION: Any = None


class Call(msgspec.Struct):
    user: User
    collection: Collection
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    dry_run: bool = False
    field_manager: str = ""
    field_validation: str = "Warn"
    # The options as the client stated them, which a webhook's review repeats.
    query: Mapping[str, str] = {}
    is_part_of_collection: bool = False
    is_patch: bool = False
    # Shown to the client beside the answer.
    warnings: list[str] = []
    # What admission adds to the request's audit event.
    audit_annotations: dict[str, str] = {}
    # See `Attributes` for both.
    is_large: bool = False
    empty_fields: list[Path] = []
    # Who the journal records as the writer, and with which verb, if that is not simply `user`.
    author: Author | None = None
    resource: Resource = _FROM_COLLECTION
    # What the body is: a Scale for /scale, and for most calls the resource's own kind.
    kind: Kind = _FROM_COLLECTION

    def __post_init__(self) -> None:
        self.resource = self.collection.resource
        self.kind = self.resource.subresources.get(self.subresource, self.resource)

    def copy_with(self, **changes: Any) -> "Call":
        """The copy shares this call's warnings."""
        copy = msgspec.structs.replace(self, **changes)
        copy.__post_init__()
        return copy

    def weigh(self, size: int) -> None:
        """Sets `is_large` if a body or an object of this size is too large to work on without a thread."""
        if size > _LARGE_BYTES:
            self.is_large = True

    async def compute(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Runs work that grows with the object: in a thread if that is large, so it must touch no shared state."""
        return await asyncio.to_thread(function, *arguments) if self.is_large else function(*arguments)

    def log_fields(self) -> dict[str, str]:
        return {"resource": self.resource.name, "namespace": self.namespace, "object": self.name}
