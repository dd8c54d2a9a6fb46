"""What the write pipeline asks of a kind. `apiserver.apis` subclasses `Strategy` once for each resource.

Every object that a strategy sees is in normal form (see `catalog.normalise`), and a hook that changes one keeps it
so: an empty list, map or string that Go omits is left out, not stored. Nothing ever changes `old`.
"""

from collections.abc import Callable, Container, Mapping
from typing import Any

from apiserver.attributes import Attributes
from apiserver.catalog.resources import Resource
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.registry.allocation import Allocation
from apiserver.registry.backend import Backend
from apiserver.registry.conversion import Conversion
from apiserver.registry.decoding import Decoding
from apiserver.registry.deletion import Deletion
from apiserver.registry.subresources import Action, Handler
from apiserver.registry.tables import AGE, NAME, Table
from apiserver.registry.validation import Validation


def text_at(path: str, absent: str = "") -> Callable[[Object], str]:
    """A selectable field: the value at a dotted path, as a field selector spells it."""
    steps = path.split(".")

    def read(obj: Object) -> str:
        value: Any = obj
        for step in steps:
            if not value or step not in value:
                return absent
            value = value[step]
        if type(value) is str:
            return value
        return absent if value is None else str(value).lower()

    return read


class Strategy:
    """A kind names only the parts in which it differs from these."""

    validation = Validation()
    table = Table(NAME, AGE)
    deletion = Deletion()
    conversion = Conversion()
    allocation: Allocation | None = None
    # By name. /status has a default.
    subresources: Mapping[str, Handler] = {}
    # For a resource that is not stored: what a create does.
    action: Action | None = None

    # Whether a PUT may create, and whether it may leave out the resourceVersion.
    creates_on_update = False
    updates_unconditionally = True
    # Objects expire this long after their last write. 0 keeps them.
    ttl_seconds = 0
    # A change in one of these top-level fields raises metadata.generation, which starts at 1.
    generation_fields: tuple[str, ...] = ()
    # With a /status subresource, a create starts from an empty status unless this is set.
    keeps_status_on_create = False
    # Dotted paths that a write to the resource never gets in managedFields. With a /status subresource, also `status`.
    unowned: tuple[str, ...] = ()
    # Whether a write to the object gets the status that it sends in managedFields, even though there is a /status.
    lets_writers_own_status = False
    # Beyond metadata.name and metadata.namespace. Only those of the version that is stored are read.
    selectable_fields: Mapping[str, Callable[[Object], str]] = {}
    # Other spellings of those fields.
    field_aliases: Mapping[str, str] = {}

    def __init__(self, resource: Resource, context: Context, backend: Backend) -> None:
        self.resource = resource
        self.context = context
        self.decoding = Decoding(resource, lambda obj: context.release.run(self.default, obj))

    def default(self, obj: Object) -> None:
        """Fills in what a body left out. It runs on every decoded body, so it must be idempotent."""

    def default_patched(self, obj: Object, settled: Container[str]) -> None:
        """The `settled` top-level fields are as they were stored. A kind may skip those that depend on no other."""
        self.default(obj)

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        """Sets what the server owns, after mutating admission and before validation."""

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        """As `prepare_create`. The old status is already back in place, and the generation is counted after."""

    async def committed(self, attributes: Attributes) -> None:
        """Runs after any write that changed storage. `old` is None for a create, and `new` for a removal."""

    async def computed(self, namespace: str, name: str) -> list[Object]:
        """For a resource that can be read but is not stored: its objects. Others than those named may be left out."""
        return []
