"""What admission and a kind's strategy see of a write."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from apiserver.catalog.resources import Kind, Resource
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.options import DeleteOptions
from apiserver.meta.users import User

Operation = Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
# Makes the error for a value that cannot be used, given the reason.
Refusal = Callable[[str], ApiError]


class Versions(Protocol):
    """The API versions through which the object can be written, for webhooks and policies that ask for another."""

    def equivalents(self) -> list[Resource]:
        """Those besides the request's own that have its subresource."""

    async def convert(self, obj: Object, source: Resource, target: Resource) -> Object:
        """Leaves `obj` as it is."""

    def decode(self, value: Any, version: Resource, refuse: Refusal) -> Object:
        """A copy in normal form, with that version's defaults. Unknown fields are dropped."""


@dataclass(slots=True)
class Attributes:
    """One attempt at a write. A write that loses a race is tried again from the start, with new attributes."""

    operation: Operation
    user: User
    resource: Resource
    subresource: str
    namespace: str
    # The name in the URL, which a create does not have.
    request_name: str
    dry_run: bool
    # The options as the client stated them, which a webhook's review repeats.
    query: Mapping[str, str]
    # Shown to the client beside the answer.
    warnings: list[str]
    # When the attempt began, by the server's clock.
    now: float
    versions: Versions
    # Mutating admission changes or replaces `new`, and keeps it in normal form. For CONNECT it holds the options.
    new: Object | None = None
    # Nothing may change `old`.
    old: Object | None = None
    delete_options: DeleteOptions | None = None
    # Set by the webhooks once one has changed the object. The mutating steps then run a second time.
    reinvocation: Any = None

    @property
    def name(self) -> str:
        """Empty while a generated name is yet to be chosen."""
        if self.request_name or not self.new:
            return self.request_name
        name: str = self.new.get("metadata", {}).get("name", "")
        return name

    @property
    def kind(self) -> Kind:
        """What the body is: a Scale for /scale, and for most writes the resource's own kind."""
        return self.resource.subresources[self.subresource] if self.subresource else self.resource


class Admission(Protocol):
    """Either step refuses a write by raising ApiError."""

    async def mutate(self, attributes: Attributes) -> None: ...
    async def validate(self, attributes: Attributes) -> None: ...
