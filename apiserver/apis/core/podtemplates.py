"""PodTemplates."""

from collections.abc import Iterable

from apiserver.apis.shared import empty_fields
from apiserver.apis.shared.pod.template import default_template, drop_disabled_fields, pod_template, template_warnings
from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.problems import Problems, under
from apiserver.meta.selectors import selector_text
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import NAME, NONE, Cell, Column, Table
from apiserver.registry.validation import Validation


def _of_containers(field: str) -> Cell:
    return lambda obj, _: ",".join(container.get(field, "") for container in obj["template"]["spec"]["containers"])


def _labels(obj: Object, _: float) -> str:
    return selector_text({"matchLabels": at(obj, "template", "metadata", "labels") or {}}) or NONE


def _validate(obj: Object) -> Problems:
    return under("template", pod_template(obj["template"]))


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    return () if old and old["template"] == obj["template"] else template_warnings(obj["template"], "template")


class PodTemplates(Strategy):
    generation_fields = ("template",)
    table = Table(
        NAME,
        Column("Containers", _of_containers("name")),
        Column("Images", _of_containers("image")),
        Column("Pod Labels", _labels),
    )
    validation = Validation(_validate, warnings=_warnings, check_empty_field=empty_fields.in_pod_spec)
    deletion = Deletion(returns_object=True)

    def default(self, obj: Object) -> None:
        default_template(obj["template"])

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        drop_disabled_fields(obj["template"]["spec"], None)

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        drop_disabled_fields(obj["template"]["spec"], old["template"]["spec"])


STRATEGY = PodTemplates
