"""/scale: the number of replicas of any kind that has one, as an autoscaling/v1 Scale."""

from apiserver.meta import Object, names
from apiserver.meta.checks import fields, non_negative
from apiserver.meta.metadata import check_metadata
from apiserver.meta.problems import Problems
from apiserver.meta.selectors import selector_text
from apiserver.registry.subresources import Projection
from apiserver.registry.tables import AGE, NAME, Column, value_at

_SHOWN_METADATA = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")
_SCALE = fields(
    metadata=lambda metadata: check_metadata(metadata, names.dns_subdomain),
    spec=fields(replicas=non_negative),
)


class Scale(Projection):
    """A kind that keeps these three values elsewhere overrides their readers, and `copy_to_parent`."""

    columns = (
        NAME,
        Column("Desired", value_at("spec.replicas", 0), "integer"),
        Column("Available", value_at("status.replicas", 0), "integer"),
        AGE,
    )

    def wanted(self, parent: Object) -> int:
        return int(parent["spec"].get("replicas", 0))

    def observed(self, parent: Object) -> int:
        return int(parent["status"].get("replicas", 0))

    def selector(self, parent: Object) -> str:
        return selector_text(parent["spec"]["selector"] or {})

    def copy_to_parent(self, view: Object, parent: Object) -> None:
        parent["spec"]["replicas"] = view["spec"].get("replicas", 0)

    def show(self, parent: Object) -> Object:
        metadata = parent["metadata"]
        wanted = self.wanted(parent)
        selector = self.selector(parent)
        return {
            "kind": "Scale",
            "apiVersion": "autoscaling/v1",
            "metadata": {name: metadata[name] for name in _SHOWN_METADATA if name in metadata},
            "spec": {"replicas": wanted} if wanted else {},
            "status": {"replicas": self.observed(parent), **({"selector": selector} if selector else {})},
        }

    def validate(self, view: Object) -> Problems:
        return _SCALE(view)
