"""What admission and a kind's strategy see of a write."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar, TypeVarTuple

import msgspec

from apiserver.catalog.resources import Kind, Resource
from apiserver.codec.json import encode_sorted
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

    async def decode(self, value: Any, version: Resource, refuse: Refusal, *, strict: bool = False) -> Object:
        """A copy in normal form, with that version's defaults. Unknown fields are dropped, or refused if `strict`."""


@dataclass
class Reinvocation:
    """Of the webhooks, or of the policies, that ask to be called again if the object changes after they saw it."""

    up_to_date: set[tuple[str, ...]] = field(default_factory=set)
    outdated: set[tuple[str, ...]] = field(default_factory=set)
    first_result: bytes = b""


@dataclass
class Rounds:
    """Once a policy or a webhook has changed the object, the mutating steps run a second and last time."""

    needs_second: bool = False
    is_second: bool = False
    policies: Reinvocation = field(default_factory=Reinvocation)
    webhooks: Reinvocation = field(default_factory=Reinvocation)

    def note_change(self, seen_by: Reinvocation) -> None:
        self.needs_second = True
        seen_by.outdated |= seen_by.up_to_date
        seen_by.up_to_date.clear()

    def begin(self, seen_by: Reinvocation, obj: Object | None) -> None:
        """Another step may have changed the object since the first round."""
        if seen_by.up_to_date and encode_sorted(obj) != seen_by.first_result:
            self.note_change(seen_by)

    def end(self, seen_by: Reinvocation, obj: Object | None) -> None:
        if seen_by.up_to_date:
            seen_by.first_result = encode_sorted(obj)


class Attributes(msgspec.Struct):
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
    # Whether the request was a PATCH. Its operation is CREATE or UPDATE.
    is_patch: bool
    # Mutating admission changes or replaces `new`, and keeps it in normal form. For CONNECT it holds the options.
    new: Object | None = None
    # Nothing may change `old`.
    old: Object | None = None
    delete_options: DeleteOptions | None = None
    # None unless a mutating policy or webhook exists.
    rounds: Rounds | None = None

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

    def mutation_rounds(self) -> Rounds:
        self.rounds = self.rounds or Rounds()
        return self.rounds

    async def compute(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Runs work that grows with the object: in a thread if that is large, so it must touch no shared state."""
        return await asyncio.to_thread(function, *arguments) if self.is_large else function(*arguments)


class Admission(Protocol):
    """Either step refuses a write by raising ApiError."""

    async def mutate(self, attributes: Attributes) -> None: ...
    async def validate(self, attributes: Attributes) -> None: ...
