"""The three sorts of subresource. A kind's strategy names a handler for each that it has."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property

from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.checks import Check, fields
from apiserver.meta.problems import Problems


def carry_over(obj: Object, old: Object, *names: str) -> None:
    """Gives these fields their old values back. The values are shared, not copied."""
    for name in names:
        if name in old:
            obj[name] = old[name]
        else:
            obj.pop(name, None)


class Subresource:
    """Updates one part of the object itself, in place of the kind's own prepare and validate."""

    # Top-level fields, and fields of the metadata, that a write through this subresource cannot change.
    keeps: tuple[str, ...] = ()
    keeps_metadata: tuple[str, ...] = ()
    # The first minor version in which a write through it loses the fields whose gates are off.
    drops_disabled_fields_since = 0

    @cached_property
    def unowned(self) -> tuple[str, ...]:
        """Dotted paths that a write through this subresource never gets in managedFields."""
        return (*self.keeps, *(f"metadata.{name}" for name in self.keeps_metadata))

    def prepare(self, obj: Object, old: Object, attributes: Attributes) -> None:
        carry_over(obj, old, *self.keeps)
        carry_over(obj["metadata"], old["metadata"], *self.keeps_metadata)

    def validate(self, obj: Object, old: Object) -> Problems:
        return ()

    def warnings(self, obj: Object, old: Object) -> Iterable[str]:
        return ()


class Status(Subresource):
    """/status, given the check of the status itself."""

    keeps: tuple[str, ...] = ("spec",)

    def __init__(self, check: Check | None = None, *, keeps_metadata: tuple[str, ...] = ()) -> None:
        self._check = fields(status=check) if check else fields()
        self.keeps_metadata = keeps_metadata or self.keeps_metadata

    def validate(self, obj: Object, old: Object) -> Problems:
        return self._check(obj)


# Not ABCs, whose `isinstance` is slow, and every write to a subresource asks. mypy checks the abstract methods.
class Projection:
    """Shows the object as another kind, and takes updates in that form: /scale."""

    # The field of the parent that a write through the projection comes to own.
    owned_path: tuple[str, ...] = ("spec", "replicas")

    @abstractmethod
    def show(self, parent: Object) -> Object: ...

    def read(self, parent: Object) -> Object:
        """What a GET answers. It may fail for a parent that a write through it could still repair."""
        return self.show(parent)

    @abstractmethod
    def copy_to_parent(self, view: Object, parent: Object) -> None:
        """Writes a valid view into a copy of its parent, which then goes through the kind's own rules."""

    def validate(self, view: Object) -> Problems:
        return ()


class Action:
    """Takes a body and does something other than store it: /binding, /eviction, the reviews."""

    def default(self, body: Object) -> None:
        """As `Strategy.default`."""

    @abstractmethod
    async def run(self, body: Object, attributes: Attributes, context: Context) -> Object:
        """Returns the answer. The body has passed admission."""


Handler = Subresource | Projection | Action
