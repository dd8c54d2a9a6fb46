"""One call of the API, whether a client or the server itself makes it, and what admission sees of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from apiserver.catalog.resources import Kind, Resource
from apiserver.meta import Object
from apiserver.meta.options import DeleteOptions
from apiserver.meta.users import User

if TYPE_CHECKING:
    from apiserver.registry.collection import Collection


@dataclass(slots=True)
class Call:
    user: User
    collection: "Collection"
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    dry_run: bool = False
    field_manager: str = ""
    field_validation: str = "Warn"
    # The options as the client stated them, which a webhook's review repeats.
    query: Mapping[str, str] = field(default_factory=dict)
    is_part_of_collection: bool = False
    # Shown to the client beside the answer.
    warnings: list[str] = field(default_factory=list)
    resource: Resource = field(init=False)

    def __post_init__(self) -> None:
        self.resource = self.collection.resource

    @property
    def kind(self) -> Kind:
        """What the body is: a Scale for /scale, and for most calls the resource's own kind."""
        return self.resource.subresources[self.subresource] if self.subresource else self.resource

    def log_fields(self) -> dict[str, str]:
        return {"resource": self.resource.name, "namespace": self.namespace, "object": self.name}


@dataclass(slots=True)
class Attempt:
    """One try at a write. A write that loses a race is tried again, from the start."""

    call: Call
    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    # Mutating admission changes or replaces `new`, and keeps it in normal form. Nothing may change `old`.
    new: Object | None = None
    old: Object | None = None
    delete_options: DeleteOptions | None = None
    # Set by the webhooks once one has changed the object. The mutating steps then run a second time.
    reinvocation: Any = None

    @property
    def name(self) -> str:
        name: str = self.call.name or (self.new or {}).get("metadata", {}).get("name", "")
        return name


class Admission(Protocol):
    """Either step refuses a write by raising ApiError."""

    async def mutate(self, attempt: Attempt) -> None: ...
    async def validate(self, attempt: Attempt) -> None: ...
