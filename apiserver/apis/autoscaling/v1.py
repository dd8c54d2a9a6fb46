"""Autoscalers between autoscaling/v2, which is stored, and v1, which keeps in annotations what it has no field for."""

from collections.abc import Callable
from typing import Any

from apiserver.apis.autoscaling.spec import SOURCES, cpu_target, default_spec
from apiserver.catalog.builtin import schema_named
from apiserver.catalog.normalise import normalise
from apiserver.catalog.scalars import MismatchError
from apiserver.catalog.schema import Form, Schema
from apiserver.codec import DecodeError, json
from apiserver.meta import Object
from apiserver.meta.checks import at

_PREFIX = "autoscaling.alpha.kubernetes.io/"
METRICS = _PREFIX + "metrics"
BEHAVIOR = _PREFIX + "behavior"
SPEC_ANNOTATIONS = (METRICS, BEHAVIOR)
CURRENT_METRICS = _PREFIX + "current-metrics"
CONDITIONS = _PREFIX + "conditions"
STATUS_ANNOTATIONS = (CURRENT_METRICS, CONDITIONS)

_RESOURCE = {"name": "name", "container": "container"}
_NAMED = {"metricName": "metric.name", "selector": "metric.selector", "metricSelector": "metric.selector"}


def _paths(source: str, part: str) -> dict[str, str]:
    """Where v2 keeps each field of a v1 metric source. `part` is "target" in a spec, and "current" in a status."""
    values = {
        f"{part}Value": f"{part}.value",
        f"{part}AverageValue": f"{part}.averageValue",
        f"{part}AverageUtilization": f"{part}.averageUtilization",
        "averageValue": f"{part}.averageValue",
    }
    return {**_RESOURCE, **_NAMED, **values, **({"target": "describedObject"} if source == "object" else {})}


def _flatten(metric: Object, part: str) -> Object:
    flat = {"type": metric["type"]}
    for source in metric.keys() & SOURCES.values():
        flat[source] = {name: at(metric[source], *path.split(".")) for name, path in _paths(source, part).items()}
    return flat


def _nest(flat: Object, part: str) -> Object:
    metric = {"type": flat["type"]}
    for source in flat.keys() & SOURCES.values():
        nested = metric[source] = {}
        for name, value in flat[source].items():
            holder, _, field = _paths(source, part)[name].rpartition(".")
            (nested.setdefault(holder, {}) if holder else nested)[field] = value
        if part == "target":
            target = nested.setdefault(part, {})
            target["type"] = _target_type(source, target)
    return metric


def _target_type(source: str, target: Object) -> str:
    if source == "object":
        return "AverageValue" if "averageValue" in target else "Value"
    if "value" in target:
        return "Value"
    return "Utilization" if "averageUtilization" in target else "AverageValue"


def _in_field_order(schema: Schema, value: Any) -> Any:
    if schema.form is Form.LIST and schema.items and value:
        return [_in_field_order(schema.items, item) for item in value]
    if schema.form is Form.STRUCT:
        return {name: _in_field_order(f.schema, value[name]) for name, f in schema.fields.items() if name in value}
    return value


def _list_of(type_name: str) -> Schema:
    return Schema(Form.LIST, items=schema_named(f"autoscaling.v1.{type_name}"))


def _list_text(type_name: str, items: list[Object]) -> str:
    schema = _list_of(type_name)
    return json.encode(_in_field_order(schema, normalise(schema, items))).decode()


def _read(text: str | None, schema: Schema, adapt: Callable[[Any], Any] = lambda value: value) -> Any:
    """An annotation that cannot be read counts as absent."""
    try:
        return normalise(schema, adapt(json.decode(text.encode()))) if text else None
    except (DecodeError, MismatchError):
        return None


def _capitalised(schema: Schema, value: Any) -> Any:
    """The behavior annotation has every field, null or not, and capitals in their names."""
    if schema.form is Form.LIST and schema.items and value:
        return [_capitalised(schema.items, item) for item in value]
    if schema.form is Form.STRUCT and value is not None:
        named = schema.fields.items()
        return {name[0].upper() + name[1:]: _capitalised(field.schema, value.get(name)) for name, field in named}
    return value


def _uncapitalised(value: Any) -> Any:
    if type(value) is dict:
        return {name[:1].lower() + name[1:]: _uncapitalised(item) for name, item in value.items()}
    return list(map(_uncapitalised, value)) if type(value) is list else value


def _cpu_percent(metric: Object, part: str) -> int | None:
    is_cpu = metric["type"] == "Resource" and at(metric, "resource", "name") == "cpu"
    return metric["resource"][part].get("averageUtilization") if is_cpu else None


def with_annotations(metadata: Object, carried: dict[str, str]) -> Object:
    """A copy, with these in place of the annotations that carry fields."""
    ours = (*SPEC_ANNOTATIONS, *STATUS_ANNOTATIONS)
    annotations = {key: text for key, text in metadata.get("annotations", {}).items() if key not in ours} | carried
    rest = {name: value for name, value in metadata.items() if name != "annotations"}
    return {**rest, "annotations": annotations} if annotations else rest


def to_v1(obj: Object) -> Object:
    spec = dict(obj["spec"])
    status = dict(obj["status"])
    carried = {}
    current = status.get("currentMetrics") or []
    if others := [metric for metric in spec.get("metrics", ()) if _cpu_percent(metric, "target") is None]:
        carried[METRICS] = _list_text("MetricSpec", [_flatten(metric, "target") for metric in others])
    if "behavior" in spec:
        schema = schema_named("autoscaling.v2.HorizontalPodAutoscalerBehavior")
        carried[BEHAVIOR] = json.encode(_capitalised(schema, spec["behavior"])).decode()
    if current:
        carried[CURRENT_METRICS] = _list_text("MetricStatus", [_flatten(metric, "current") for metric in current])
    if "conditions" in status:
        carried[CONDITIONS] = _list_text("HorizontalPodAutoscalerCondition", status["conditions"])
    for metric in reversed(spec.get("metrics", ())):
        if (percent := _cpu_percent(metric, "target")) is not None:
            spec["targetCPUUtilizationPercentage"] = percent
    for metric in current:
        if (percent := _cpu_percent(metric, "current")) is not None:
            status["currentCPUUtilizationPercentage"] = percent
    return _finish("v1", obj, with_annotations(obj["metadata"], carried), spec, status)


def to_v2(obj: Object) -> Object:
    spec = dict(obj["spec"])
    status = dict(obj["status"])
    carried = obj["metadata"].get("annotations", {})
    spec["metrics"] = [_nest(flat, "target") for flat in _read(carried.get(METRICS), _list_of("MetricSpec")) or ()]
    if "targetCPUUtilizationPercentage" in spec:
        spec["metrics"].append(cpu_target(spec["targetCPUUtilizationPercentage"]))
    schema = schema_named("autoscaling.v2.HorizontalPodAutoscalerBehavior")
    spec["behavior"] = _read(carried.get(BEHAVIOR), schema, _uncapitalised) or None
    if (current := _read(carried.get(CURRENT_METRICS), _list_of("MetricStatus"))) is not None:
        status["currentMetrics"] = [_nest(flat, "current") for flat in current]
    elif "currentCPUUtilizationPercentage" in status:
        usage = {"name": "cpu", "current": {"averageUtilization": status["currentCPUUtilizationPercentage"]}}
        status["currentMetrics"] = [{"type": "Resource", "resource": usage}]
    status["conditions"] = _read(carried.get(CONDITIONS), _list_of("HorizontalPodAutoscalerCondition"))
    converted = _finish("v2", obj, with_annotations(obj["metadata"], {}), spec, status)
    default_spec(converted["spec"])
    if "minReplicas" not in spec:
        # Only an apply converts an object without it, to learn whether a manager of the other version keeps it.
        del converted["spec"]["minReplicas"]
    return converted


def _finish(version: str, obj: Object, metadata: Object, spec: Object, status: Object) -> Object:
    """Normal form drops the fields of the other version."""
    parts = normalise(schema_named(f"autoscaling.{version}.HorizontalPodAutoscaler"), {"spec": spec, "status": status})
    return {**obj, **parts, "apiVersion": f"autoscaling/{version}", "metadata": metadata}
