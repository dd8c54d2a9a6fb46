"""HorizontalPodAutoscalers. v2 is stored, and v1 is a view of it that follows the same rules."""

from apiserver.apis.autoscaling.spec import SOURCES, autoscaler_spec, default_spec, drop_tolerances, target_has_a_group
from apiserver.apis.autoscaling.v1 import SPEC_ANNOTATIONS, STATUS_ANNOTATIONS, to_v1, to_v2, with_annotations
from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.checks import at, fields, non_negative
from apiserver.meta.problems import Path, Problems, dotted, missing, under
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


def _validate(obj: Object) -> Problems:
    spec = _as_v2(obj)["spec"]
    return [*under("spec", autoscaler_spec(spec)), *target_has_a_group(spec["scaleTargetRef"])]


def _check_empty_field(path: Path, obj: Object, old: Object | None) -> Problems:
    """Only policies that are left out get the default ones."""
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
    validation = Validation(_validate, check_empty_field=_check_empty_field)

    def default(self, obj: Object) -> None:
        default_spec(obj["spec"])
        obj["metadata"] = with_annotations(obj["metadata"], {})

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        drop_tolerances(obj["spec"])

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        drop_tolerances(obj["spec"])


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

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        _carry_annotations(obj, old, STATUS_ANNOTATIONS)


STRATEGY = {"v2": Autoscalers, "v1": AutoscalersV1}
