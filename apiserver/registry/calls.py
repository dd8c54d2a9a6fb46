"""One call of the API, whether a client or the server itself makes it."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from apiserver.attributes import Arguments, Result
from apiserver.catalog.resources import Kind, Resource
from apiserver.meta.problems import Path
from apiserver.meta.users import Author, User
from apiserver.registry.collection import Collection

# The densest object of this size takes some tens of milliseconds to default and validate.
_LARGE_BYTES = 32 * 1024


@dataclass(slots=True)
class Call:
    user: User
    collection: Collection
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    dry_run: bool = False
    field_manager: str = ""
    field_validation: str = "Warn"
    # The options as the client stated them, which a webhook's review repeats.
    query: Mapping[str, str] = field(default_factory=dict)
    is_part_of_collection: bool = False
    is_patch: bool = False
    # Shown to the client beside the answer.
    warnings: list[str] = field(default_factory=list)
    # What admission adds to the request's audit event.
    audit_annotations: dict[str, str] = field(default_factory=dict)
    # See `Attributes` for both.
    is_large: bool = False
    empty_fields: list[Path] = field(default_factory=list)
    # Set where the journal is to name another than `user`, or a verb.
    author: Author | None = None
    resource: Resource = field(init=False)

    def __post_init__(self) -> None:
        self.resource = self.collection.resource

    @property
    def kind(self) -> Kind:
        """What the body is: a Scale for /scale, and for most calls the resource's own kind."""
        return self.resource.subresources[self.subresource] if self.subresource else self.resource

    def weigh(self, size: int) -> None:
        """Takes note of the bytes of a body or an object that this call works on."""
        if size > _LARGE_BYTES:
            self.is_large = True

    async def compute(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Runs work that grows with the object: in a thread if that is large, so it must touch no shared state."""
        return await asyncio.to_thread(function, *arguments) if self.is_large else function(*arguments)

    def log_fields(self) -> dict[str, str]:
        return {"resource": self.resource.name, "namespace": self.namespace, "object": self.name}
