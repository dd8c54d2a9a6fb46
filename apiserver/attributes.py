"""What admission and a kind's strategy see of a write."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar, TypeVarTuple

from apiserver.catalog.resources import Kind, Resource
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.options import DeleteOptions
from apiserver.meta.problems import Path
from apiserver.meta.users import Author, User

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")
Operation = Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
# Makes the error for a value that cannot be used, given the reason.
Refusal = Callable[[str], ApiError]


class Versions(Protocol):
    """The API versions through which the object can be written, for webhooks and policies that ask for another."""

    def equivalents(self) -> list[Resource]:
        """Those besides the request's own that have its subresource."""

    async def convert(self, obj: Object, source: Resource, target: Resource) -> Object:
        """Leaves `obj` as it is."""

    async def decode(self, value: Any, version: Resource, refuse: Refusal) -> Object:
        """A copy in normal form, with that version's defaults. Unknown fields are dropped."""


@dataclass
class Reinvocation:
    """A webhook that asks for it is called once more, if the object changed after it saw it."""

    up_to_date: set[tuple[str, str]] = field(default_factory=set)
    outdated: set[tuple[str, str]] = field(default_factory=set)
    first_result: bytes = b""

    def note_change(self) -> None:
        self.outdated |= self.up_to_date
        self.up_to_date.clear()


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
    # Added to the request's audit event, if it has one.
    audit_annotations: dict[str, str]
    # When the attempt began, by the server's clock.
    now: float
    versions: Versions
    # Whether the object, new or old, is large enough for work on it to hold up other requests.
    is_large: bool
    # The lists, maps and bytes that the client sent empty. Normal form has lost them.
    empty_fields: Sequence[Path]
    # For the journal, if this write leads to another.
    author: Author | None
    # Mutating admission changes or replaces `new`, and keeps it in normal form. For CONNECT it holds the options.
    new: Object | None = None
    # Nothing may change `old`.
    old: Object | None = None
    delete_options: DeleteOptions | None = None
    # Set by the webhooks once one has changed the object. The mutating steps then run a second time.
    reinvocation: Reinvocation | None = None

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

    async def compute(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Runs work that grows with the object: in a thread if that is large, so it must touch no shared state."""
        return await asyncio.to_thread(function, *arguments) if self.is_large else function(*arguments)


class Admission(Protocol):
    """Either step refuses a write by raising ApiError."""

    async def mutate(self, attributes: Attributes) -> None: ...
    async def validate(self, attributes: Attributes) -> None: ...
