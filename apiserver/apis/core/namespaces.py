"""Namespaces. A deleted one is Terminating until the finalizers in its spec are gone too."""

from apiserver.meta import Object, names
from apiserver.meta.checks import each, fields, holds
from apiserver.meta.metadata import NAMESPACE_CONTENT
from apiserver.meta.problems import Problems, invalid
from apiserver.registry.calls import Call
from apiserver.registry.strategy import Strategy, text_at
from apiserver.registry.subresources import Facet, Status, carry_over
from apiserver.registry.tables import AGE, NAME, Column, value_at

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


class Finalize(Facet):
    keeps = ("status",)

    def validate(self, obj: Object, old: Object) -> Problems:
        return fields(spec=fields(finalizers=each(names.qualified_name, _standard_or_qualified)))(obj)


class Namespaces(Strategy):
    selectable_fields = {"status.phase": text_at("status.phase")}
    columns = (NAME, Column("Status", value_at("status.phase")), AGE)
    subresources = {"status": NamespaceStatus(), "finalize": Finalize()}
    returns_deleted = True

    def check_name(self, name: str) -> Problems:
        return names.dns_label(name)

    def default(self, obj: Object) -> None:
        obj["status"].setdefault("phase", "Active")
        if name := obj["metadata"].get("name"):
            obj["metadata"].setdefault("labels", {})[NAME_LABEL] = name

    def prepare_create(self, obj: Object, call: Call) -> None:
        self.default(obj)
        finalizers = obj["spec"].setdefault("finalizers", [])
        if NAMESPACE_CONTENT not in finalizers:
            finalizers.append(NAMESPACE_CONTENT)

    def prepare_update(self, obj: Object, old: Object, call: Call) -> None:
        carry_over(obj, old, "spec")

    def validate(self, obj: Object) -> Problems:
        finalizers = each(names.qualified_name, _standard_or_qualified, indexed=False)
        return fields(spec=fields(finalizers=finalizers))(obj)

    def start_terminating(self, obj: Object) -> bool:
        obj["status"]["phase"] = "Terminating"
        return True

    def is_held(self, obj: Object) -> bool:
        return "finalizers" in obj["spec"]


STRATEGY = Namespaces
