"""What the kinds that hold a pod template have in common."""

from collections.abc import Iterable

from apiserver.apis.shared.pod.template import default_template, drop_disabled_fields, pod_template, template_warnings
from apiserver.attributes import Attributes
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, all_of, at, fields, holds, never, non_negative, one_of
from apiserver.meta.problems import Problems, invalid, missing, under
from apiserver.meta.selectors import from_object, label_selector, matches_labels, selector_text
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Status
from apiserver.registry.tables import NONE, Column


class Workload(Strategy):
    generation_fields = ("spec",)
    template_path = "spec.template"

    def template(self, obj: Object) -> Object | None:
        template: Object | None = at(obj, *self.template_path.split("."))
        return template

    def default(self, obj: Object) -> None:
        if template := self.template(obj):
            default_template(template)

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        if template := self.template(obj):
            drop_disabled_fields(template["spec"], None)

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        if template := self.template(obj):
            drop_disabled_fields(template["spec"], at(self.template(old), "spec"))


def host_name_warnings(obj: Object, old: Object | None) -> Iterable[str]:
    if old is None and names.dns_label(obj["metadata"]["name"]):
        yield "metadata.name: it becomes part of pods' names and host names, so a DNS label is recommended"


def has_new_spec(obj: Object, old: Object | None) -> bool:
    return old is None or obj["metadata"].get("generation") != old["metadata"].get("generation")


def pod_template_warnings(obj: Object, old: Object | None) -> Iterable[str]:
    template = obj["spec"].get("template")
    return template_warnings(template, "spec.template") if template and has_new_spec(obj, old) else ()


def workload_warnings(obj: Object, old: Object | None) -> Iterable[str]:
    return [*host_name_warnings(obj, old), *pod_template_warnings(obj, old)]


class Counts(Status):
    """A status of counters. Each bound names a counter, and another that it may not exceed."""

    def __init__(
        self, counters: Iterable[str], bounds: Iterable[tuple[str, str]] = (), *, keeps_metadata: tuple[str, ...] = ()
    ) -> None:
        def within_bounds(status: Object) -> Problems:
            for part, whole in bounds:
                if status.get(part, 0) > status.get(whole, 0):
                    yield invalid(part, status.get(part, 0), f"cannot be greater than status.{whole}")

        signs = dict.fromkeys((*counters, "observedGeneration", "collisionCount", "terminatingReplicas"), non_negative)
        super().__init__(fields(within_bounds, **signs), keeps_metadata=keeps_metadata)

    def validate(self, obj: Object, old: Object) -> Problems:
        yield from super().validate(obj, old)
        count = obj["status"].get("collisionCount")
        before = old["status"].get("collisionCount")
        if before is not None and (count is None or count < before):
            yield invalid("status.collisionCount", count or 0, "cannot be decremented")


READINESS_BOUNDS = (
    ("readyReplicas", "replicas"),
    ("availableReplicas", "replicas"),
    ("availableReplicas", "readyReplicas"),
)
runs_forever = fields(
    spec=fields(restartPolicy=one_of("Always"), activeDeadlineSeconds=never("is not supported in this template"))
)
lasting_template = all_of(pod_template, runs_forever)


def selects_template(spec: Object) -> Problems:
    """Checks that a well-formed selector matches the template's labels. An absent selector matches nothing."""
    selector = spec.get("selector")
    labels = spec["template"]["metadata"].get("labels")
    if selector is None or not matches_labels(from_object(selector), labels):
        yield invalid("template.metadata.labels", labels, "`selector` does not match template `labels`")


def selector_with(template: Check) -> Check:
    """Checks a spec's selector and, unless the selector is malformed, its template."""

    def check_spec(spec: Object) -> Problems:
        selector = spec["selector"]
        if selector is None:
            yield missing("selector")
        elif not selector:
            yield invalid("selector", selector, "an empty selector would select every pod")
        elif malformed := under("selector", label_selector(selector)):
            yield from (*malformed, invalid("selector", selector, "invalid label selector"))
            return
        yield from selects_template(spec)
        yield from under("template", template(spec["template"]))

    return check_spec


def percentage(value: int | str) -> int | None:
    """The number in a text such as "25%"."""
    digits = value[:-1] if isinstance(value, str) and value.endswith("%") else ""
    if not (digits.isascii() and digits.isdigit()):
        return None
    # Longer numbers overflow in Go, and count as zero there.
    return int(digits) if len(digits) < 19 else 0


def is_zero(value: int | str) -> bool:
    """Text that is no number counts as zero."""
    if isinstance(value, int):
        return value == 0
    digits = value[1:] if value[:1] in ("+", "-") else value
    return not percentage(value) and not (digits.isascii() and digits.isdigit() and digits.strip("0"))


count_or_percentage = holds(
    lambda value: value >= 0 if isinstance(value, int) else percentage(value) is not None,
    "must be a number that is not negative, or a percentage such as '25%'",
)
count_or_share = all_of(
    count_or_percentage, holds(lambda value: (percentage(value) or 0) <= 100, "must not be greater than 100%")
)


def container_columns(template_path: str = "spec.template") -> tuple[Column, Column]:
    steps = [*template_path.split("."), "spec", "containers"]

    def joined(name: str, field: str) -> Column:
        return Column(name, lambda obj, _: ",".join(c.get(field, "") for c in at(obj, *steps) or ()), priority=1)

    return joined("Containers", "name"), joined("Images", "image")


def labels_text(labels: dict[str, str] | None) -> str:
    return selector_text({"matchLabels": labels or {}}) or NONE


READY = Column("Ready", lambda obj, _: f"{obj['status'].get('readyReplicas', 0)}/{obj['spec']['replicas']}")
SELECTOR = Column("Selector", lambda obj, _: selector_text(obj["spec"].get("selector") or {}) or NONE, priority=1)
