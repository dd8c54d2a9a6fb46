"""The defaults and rules of an autoscaler's spec, in the form of autoscaling/v2."""

from apiserver.apis.shared.pod.resources import container_resource_name
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, between, each, fields, holds, one_of, positive, required
from apiserver.meta.features import minor_version, since_minor
from apiserver.meta.problems import Problems, forbidden, invalid, missing, under, unsupported
from apiserver.meta.quantity import amount

# The field that holds each type of metric, in the order in which upstream looks for one.
SOURCES = {
    "Object": "object",
    "External": "external",
    "Pods": "pods",
    "Resource": "resource",
    "ContainerResource": "containerResource",
}


def cpu_target(percent: int) -> Object:
    target = {"type": "Utilization", "averageUtilization": percent}
    return {"type": "Resource", "resource": {"name": "cpu", "target": target}}


def default_spec(spec: Object) -> None:
    spec.setdefault("minReplicas", 1)
    spec.setdefault("metrics", [cpu_target(80)])
    if (behavior := spec.get("behavior")) is not None:
        by_pods = {"type": "Pods", "value": 4, "periodSeconds": 15}
        by_share = {"type": "Percent", "value": 100, "periodSeconds": 15}
        defaults: dict[str, Object] = {
            "scaleUp": {"stabilizationWindowSeconds": 0, "selectPolicy": "Max", "policies": [by_pods, by_share]},
            "scaleDown": {"selectPolicy": "Max", "policies": [dict(by_share)]},
        }
        for direction, rules in defaults.items():
            behavior[direction] = {**rules, **behavior.get(direction, {})}


_segment = required(names.path_segment)
_REFERENCE = fields(
    kind=_segment,
    name=_segment,
    apiVersion=since_minor(34, holds(lambda text: text.count("/") < 2, "must be GROUP/VERSION")),
)
_IDENTIFIER = fields(name=_segment)
_above_zero = holds(lambda text: amount(text) > 0, "must be positive")
_TARGET_TYPES = ("Utilization", "Value", "AverageValue")


def _target_type(text: str) -> Problems:
    if not text:
        yield missing("", "must specify a metric target type")
    if text not in _TARGET_TYPES:
        yield invalid("", text, f"must be one of {', '.join(_TARGET_TYPES)}")


def _target(usual: str, other: str = "", *, barred: str = "") -> Check:
    """A target needs one of two values. If it may not have both, the error is reported at `barred`."""

    def has_a_value(target: Object) -> Problems:
        if usual not in target and other not in target:
            yield missing(usual, "must set a target value")
        elif barred and usual in target and other in target:
            yield forbidden(barred, f"may not set both {usual} and {other}")

    return fields(
        has_a_value, type=_target_type, value=_above_zero, averageValue=_above_zero, averageUtilization=positive
    )


_RESOURCE_TARGET = _target("averageUtilization", "averageValue", barred="averageValue")
_SOURCE_CHECKS = {
    "object": fields(describedObject=_REFERENCE, metric=_IDENTIFIER, target=_target("averageValue", "value")),
    "external": fields(metric=_IDENTIFIER, target=_target("averageValue", "value", barred="value")),
    "pods": fields(metric=_IDENTIFIER, target=_target("averageValue")),
    "resource": fields(name=required(), target=_RESOURCE_TARGET),
    "containerResource": fields(
        name=required(container_resource_name), container=required(names.dns_label), target=_RESOURCE_TARGET
    ),
}


def _metric(metric: Object) -> Problems:
    present = [name for name in SOURCES.values() if name in metric]
    expected = SOURCES.get(metric["type"])
    if not metric["type"]:
        yield missing("type", "must specify a metric source type")
    if present:
        yield from under(present[0], _SOURCE_CHECKS[present[0]](metric[present[0]]))
    if not expected:
        # Upstream reports this error twice.
        yield from [unsupported("type", metric["type"], sorted(SOURCES))] * 2
    elif expected not in present:
        yield missing(expected, "must populate information for the given metric source")
    if len(present) > 1:
        yield from (
            forbidden(name, "must populate the given metric source only") for name in present if name != expected
        )


def _bounds(spec: Object) -> Problems:
    if spec["maxReplicas"] < spec["minReplicas"]:
        yield invalid("maxReplicas", spec["maxReplicas"], "must be greater than or equal to `minReplicas`")
    if spec["minReplicas"] == 0 and not any(metric["type"] in ("Object", "External") for metric in spec["metrics"]):
        yield forbidden("metrics", "scaling to zero needs an Object or External metric")


def target_has_a_group(target: Object) -> Problems:
    """Of the core group's kinds, only a ReplicationController can be scaled."""
    if minor_version() < 34:
        return
    api_version = target.get("apiVersion", "")
    if target["kind"] != "ReplicationController" and api_version.count("/") < 2 and not api_version.rpartition("/")[0]:
        yield invalid("spec.scaleTargetRef.apiVersion", api_version, "apiVersion must specify API group")


_SCALING_RULES = fields(
    stabilizationWindowSeconds=between(0, 3600),
    tolerance=holds(lambda text: amount(text) >= 0, "must be greater than or equal to 0"),
    selectPolicy=one_of("Max", "Min", "Disabled"),
    policies=required(each(fields(type=one_of("Pods", "Percent"), value=positive, periodSeconds=between(1, 1800)))),
)
autoscaler_spec = fields(
    _bounds,
    scaleTargetRef=_REFERENCE,
    maxReplicas=positive,
    metrics=each(_metric),
    behavior=fields(scaleUp=_SCALING_RULES, scaleDown=_SCALING_RULES),
)
