"""HorizontalPodAutoscalers. v2 is stored, and v1 is a view of it that follows the same rules."""

from apiserver.apis.autoscaling.spec import SOURCES, autoscaler_spec, default_spec, target_has_a_group
from apiserver.apis.autoscaling.v1 import BEHAVIOR, SPEC_ANNOTATIONS, STATUS_ANNOTATIONS, to_v1, to_v2, with_annotations
from apiserver.attributes import Attributes
from apiserver.catalog.resources import Resource
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.checks import at, at_least, fields, non_negative
from apiserver.meta.features import feature_is_on
from apiserver.meta.problems import Path, Problems, dotted, missing, under
from apiserver.registry.backend import Backend
from apiserver.registry.conversion import Conversion
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Status
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

_SHOWN_TARGETS = 2
_UNKNOWN = "<unknown>"
_STATUS = fields(currentReplicas=non_negative, desiredReplicas=non_negative)


def _as_v2(obj: Object) -> Object:
    return obj if obj["apiVersion"] == "autoscaling/v2" else to_v2(obj)


def _target(metric: Object, status: Object | None) -> str:
    name = SOURCES.get(metric["type"], "")
    if name not in metric:
        return "<unknown type>"
    target = metric[name]["target"]
    current = at(status, name, "current") or {}
    if name in ("resource", "containerResource"):
        if "averageValue" in target:
            return f"{metric[name]['name']}: {current.get('averageValue', _UNKNOWN)}/{target['averageValue']}"
        now, wanted = (values.get("averageUtilization") for values in (current, target))
        return (
            f"{metric[name]['name']}: {_UNKNOWN if now is None else f'{now}%'}/{f'{wanted}%' if wanted else '<auto>'}"
        )
    if "averageValue" in target:
        return f"{current.get('averageValue', _UNKNOWN)}/{target['averageValue']}{'' if name == 'pods' else ' (avg)'}"
    return f"{current.get('value', _UNKNOWN)}/{target.get('value', _UNKNOWN)}"


def _targets(obj: Object, _: float) -> str:
    obj = _as_v2(obj)
    metrics = obj["spec"]["metrics"]
    statuses = dict(enumerate(obj["status"].get("currentMetrics") or ()))
    shown = ", ".join(_target(metric, statuses.get(index)) for index, metric in enumerate(metrics[:_SHOWN_TARGETS]))
    return shown + (f" + {len(metrics) - _SHOWN_TARGETS} more..." if len(metrics) > _SHOWN_TARGETS else "")


def _carry_annotations(obj: Object, old: Object, keys: tuple[str, ...]) -> None:
    new, before = (each["metadata"].get("annotations", {}) for each in (obj, old))
    sources = {key: before if key in keys else new for key in (*SPEC_ANNOTATIONS, *STATUS_ANNOTATIONS)}
    carried = with_annotations(obj["metadata"], {key: source[key] for key, source in sources.items() if key in source})
    obj["metadata"].pop("annotations", None)
    obj["metadata"].update(carried)


def _validate(obj: Object, old: Object | None = None) -> Problems:
    spec = _as_v2(obj)["spec"]
    may_reach_zero = feature_is_on("HPAScaleToZero") or at(old, "spec", "minReplicas") == 0
    yield from under("spec.minReplicas", at_least(0 if may_reach_zero else 1)(spec["minReplicas"]))
    yield from under("spec", autoscaler_spec(spec))
    yield from target_has_a_group(spec["scaleTargetRef"])


def _rules_with_tolerance(obj: Object) -> list[Object]:
    return [rules for rules in obj["spec"].get("behavior", {}).values() if "tolerance" in rules]


def _drop_tolerances_of_v1(obj: Object, old: Object | None) -> None:
    """In v1 the tolerances are inside an annotation, where the write pipeline does not look for gated fields."""
    if feature_is_on("HPAConfigurableTolerance") or (old and _rules_with_tolerance(to_v2(old))):
        return
    converted = to_v2(obj)
    for rules in _rules_with_tolerance(converted):
        del rules["tolerance"]
        obj["metadata"]["annotations"][BEHAVIOR] = to_v1(converted)["metadata"]["annotations"][BEHAVIOR]


def _check_empty_field(path: Path, obj: Object, old: Object | None) -> Problems:
    """An empty list of scaling policies is an error. Only an absent one gets the defaults."""
    if path[:2] == ("spec", "behavior") and path[-1] == "policies":
        yield missing(dotted(path), "must specify at least one Policy")


class Autoscalers(Strategy):
    table = Table(
        NAME,
        Column("Reference", lambda obj, _: "{kind}/{name}".format(**obj["spec"]["scaleTargetRef"])),
        Column("Targets", _targets),
        Column("MinPods", lambda obj, _: str(obj["spec"]["minReplicas"])),
        Column("MaxPods", value_at("spec.maxReplicas")),
        Column("Replicas", value_at("status.currentReplicas", 0)),
        AGE,
    )
    subresources = {"status": Status(_STATUS)}
    validation = Validation(_validate, _validate, check_empty_field=_check_empty_field)

    def __init__(self, resource: Resource, context: Context, backend: Backend) -> None:
        super().__init__(resource, context, backend)
        if context.release.has("HPAGeneration"):
            self.generation_fields = ("spec",)

    def default(self, obj: Object) -> None:
        default_spec(obj["spec"])
        obj["metadata"] = with_annotations(obj["metadata"], {})


class StatusOfV1(Status):
    def prepare(self, obj: Object, old: Object, attributes: Attributes) -> None:
        super().prepare(obj, old, attributes)
        _carry_annotations(obj, old, SPEC_ANNOTATIONS)


class _ConversionOfV1(Conversion):
    async def from_stored(self, objects: list[Object], api_version: str) -> list[Object]:
        return [to_v1(obj) for obj in objects]

    async def to_stored(self, obj: Object) -> Object:
        return to_v2(obj)


class AutoscalersV1(Autoscalers):
    conversion = _ConversionOfV1()
    subresources = {"status": StatusOfV1(_STATUS)}

    def default(self, obj: Object) -> None:
        obj["spec"].setdefault("minReplicas", 1)

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        _carry_annotations(obj, {"metadata": {}}, STATUS_ANNOTATIONS)
        _drop_tolerances_of_v1(obj, None)

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        _carry_annotations(obj, old, STATUS_ANNOTATIONS)
        _drop_tolerances_of_v1(obj, old)
        # A part of the spec is in annotations.
        if self.generation_fields and to_v2(obj)["spec"] != to_v2(old)["spec"]:
            obj["metadata"]["generation"] = old["metadata"].get("generation", 0) + 1


STRATEGY = {"v2": Autoscalers, "v1": AutoscalersV1}
