"""What data cannot say about a kind. `apiserver.apis` subclasses `Strategy` once for each resource.

Every object that these hooks see is in normal form (see `catalog.normalise`), and those that change one keep it
so: an empty list, map or string that Go omits is left out, not stored. Hooks never change `old`.
"""

from collections.abc import Awaitable, Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from apiserver import context
from apiserver.catalog.normalise import normalise
from apiserver.catalog.resources import Resource
from apiserver.meta import Object, names
from apiserver.meta.options import DeleteOptions
from apiserver.meta.problems import Problem, Problems
from apiserver.registry.bodies import Refusal, check_type
from apiserver.registry.calls import Attempt, Call
from apiserver.registry.subresources import Action, Handler
from apiserver.registry.tables import AGE, NAME, Column

if TYPE_CHECKING:
    from apiserver.registry.client import Client

# Called when an attempt ends: with True if it was stored, False if not, and None if storage could not say.
Finish = Callable[[bool | None], Awaitable[None]]


@dataclass(kw_only=True)
class Context(context.Context):
    """For the parts that still need more than the Client protocol."""

    client: "Client"
    # What /log answers, by namespace, pod and container ("" for any). No container runs, so tests fill it.
    pod_logs: dict[tuple[str, str, str], str] = field(default_factory=dict)


def text_at(path: str, absent: str = "") -> Callable[[Object], str]:
    """A selectable field: the value at a dotted path, as a field selector spells it."""
    first, *rest = path.split(".")

    def read(obj: Object) -> str:
        value = obj.get(first)
        for step in rest:
            value = value.get(step) if value else None
        return value if type(value) is str else absent if value is None else str(value).lower()

    return read


class Strategy:
    # Whether a delete that removes the object answers with it, or with a Status.
    returns_deleted = False
    # Whether a PUT may create, and whether it may leave out the resourceVersion.
    creates_on_update = False
    updates_unconditionally = True
    # What happens to dependents when a delete does not say. None if the kind takes no part in garbage collection.
    default_propagation: str | None = "Background"
    # Whether a finalizer needs a domain in its name, unless it is one of the standard three.
    demands_qualified_finalizers = True
    # Objects expire this long after their last write. 0 keeps them.
    ttl_seconds = 0
    # A change in one of these top-level fields raises metadata.generation, which starts at 1.
    generation_fields: tuple[str, ...] = ()
    # With a /status subresource, a create starts from an empty status unless this is set.
    keeps_status_on_create = False
    # Whether values that this server stored must still go through `restore`, because the schema can change.
    restores_own_values = False

    # Beyond metadata.name and metadata.namespace. Only those of the version that is stored are read.
    selectable_fields: Mapping[str, Callable[[Object], str]] = {}
    # Other spellings of those fields.
    field_aliases: Mapping[str, str] = {}
    columns: tuple[Column, ...] = (NAME, AGE)
    # By name. /status has a default.
    subresources: Mapping[str, Handler] = {}
    # For a resource that is not stored: what a create does.
    action: Action | None = None

    def __init__(self, resource: Resource, context: Context) -> None:
        self.resource, self.context = resource, context

    def check_name(self, name: str) -> Problems:
        return names.dns_subdomain(name)

    def check_type(self, body: Object, refuse: Refusal) -> None:
        """Raises unless the body's apiVersion and kind are acceptable."""
        check_type(self.resource, body, refuse)

    def normalise(self, obj: Object, unknown: list[str] | None = None) -> Object:
        """A copy in normal form. Adds the paths of dropped fields to `unknown`. Raises MismatchError."""
        result: Object = normalise(self.resource.schema, obj, unknown)
        return result

    def default(self, obj: Object) -> None:
        """Fills in what a body left out. It runs on every decoded body, so it must be idempotent."""

    def default_patched(self, obj: Object, settled: Container[str]) -> None:
        """The `settled` top-level fields are as they were stored. A kind may skip those that depend on no other."""
        self.default(obj)

    def prepare_create(self, obj: Object, call: Call) -> None:
        """Sets what the server owns, after mutating admission and before validation."""

    def prepare_update(self, obj: Object, old: Object, call: Call) -> None:
        """As `prepare_create`. The old status is already back in place, and the generation is counted after."""

    def validate(self, obj: Object) -> Problems:
        """All but the common checks of metadata, which the pipeline makes."""
        return ()

    def validate_update(self, obj: Object, old: Object) -> Problems:
        return self.validate(obj)

    async def conclude(self, call: Call, obj: Object, old: Object | None, problems: list[Problem]) -> None:
        """Runs last, for subresources too: validation that may take long. Adds to `problems`."""

    def warnings(self, obj: Object, old: Object | None) -> Iterable[str]:
        return ()

    def row_conditions(self, obj: Object) -> list[Object]:
        return []

    async def begin(self, attempt: Attempt) -> Finish | None:
        """Runs before `prepare_create` and `prepare_update`, for rules that read or reserve something elsewhere."""
        return None

    async def committed(self, call: Call, new: Object | None, old: Object | None) -> None:
        """Runs after any write that changed storage: `old` is None for a create, and `new` for a removal."""

    def check_delete(self, call: Call, obj: Object) -> None:
        """Raises for an object that may not be deleted."""

    def delete_warnings(self, options: DeleteOptions) -> Iterable[str]:
        return ()

    def grace_seconds(self, obj: Object, requested: int | None) -> int | None:
        """How long an object lingers once deleted. None for a kind that has no graceful deletion."""
        return None

    def start_terminating(self, obj: Object) -> bool:
        """True for a kind whose first delete only marks the object, as this hook may also do."""
        return False

    def is_held(self, obj: Object) -> bool:
        """Whether something besides metadata.finalizers keeps a deleted object in storage."""
        return False

    def restore(self, stored: Object) -> Object:
        """Brings a value that another program stored into normal form. Raises MismatchError."""
        obj = self.normalise(stored)
        obj["apiVersion"], obj["kind"] = self.resource.api_version, self.resource.kind
        self.default(obj)
        return obj

    async def from_stored(self, objects: list[Object]) -> list[Object]:
        """For a version other than the stored one: the objects as this version shows them."""
        return [{**obj, "apiVersion": self.resource.api_version} for obj in objects]

    async def to_stored(self, obj: Object) -> Object:
        """The way back, which must not change `obj`."""
        return obj

    async def computed(self) -> list[Object]:
        """For a resource that can be read but is not stored: its objects."""
        return []
