"""Namespaces. A deleted one is Terminating until the finalizers in its spec are gone too."""

from apiserver.attributes import Attributes
from apiserver.meta import Object, names
from apiserver.meta.checks import each, fields, holds
from apiserver.meta.metadata import NAMESPACE_CONTENT
from apiserver.meta.problems import Problems, invalid
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy, text_at
from apiserver.registry.subresources import Status, Subresource, carry_over
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

NAME_LABEL = "kubernetes.io/metadata.name"

_standard_or_qualified = holds(
    lambda name: "/" in name or name in (NAMESPACE_CONTENT, "orphan", "foregroundDeletion"),
    "name is neither a standard finalizer name nor is it fully qualified",
)


class NamespaceStatus(Status):
    def validate(self, obj: Object, old: Object) -> Problems:
        phase = obj["status"]["phase"]
        wanted = "Terminating" if "deletionTimestamp" in obj["metadata"] else "Active"
        if phase != wanted:
            yield invalid("status.Phase", phase, f"may only be '{wanted}', given the `deletionTimestamp`")


_finalizers = fields(spec=fields(finalizers=each(names.qualified_name, _standard_or_qualified)))


class Finalize(Subresource):
    keeps = ("status",)

    def validate(self, obj: Object, old: Object) -> Problems:
        return _finalizers(obj)


_validate = fields(spec=fields(finalizers=each(names.qualified_name, _standard_or_qualified, indexed=False)))


def _start_terminating(obj: Object, now: float) -> None:
    obj["status"]["phase"] = "Terminating"


def _is_held(obj: Object) -> bool:
    return "finalizers" in obj["spec"]


class Namespaces(Strategy):
    selectable_fields = {"status.phase": text_at("status.phase")}
    table = Table(NAME, Column("Status", value_at("status.phase")), AGE)
    subresources = {"status": NamespaceStatus(), "finalize": Finalize()}
    validation = Validation(_validate, check_name=names.dns_label)
    deletion = Deletion(returns_object=True, start_terminating=_start_terminating, is_held=_is_held)

    def default(self, obj: Object) -> None:
        obj["status"].setdefault("phase", "Active")
        if name := obj["metadata"].get("name"):
            obj["metadata"].setdefault("labels", {})[NAME_LABEL] = name

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        self.default(obj)
        finalizers = obj["spec"].setdefault("finalizers", [])
        if NAMESPACE_CONTENT not in finalizers:
            finalizers.append(NAMESPACE_CONTENT)

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        carry_over(obj, old, "spec")


STRATEGY = Namespaces
