"""One call of the API, whether a client or the server itself makes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from apiserver.catalog.resources import Kind, Resource
from apiserver.meta.users import User
from apiserver.registry.collection import Collection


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
