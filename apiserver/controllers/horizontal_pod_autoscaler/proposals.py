"""How many replicas one metric asks for."""

import math
from fractions import Fraction
from typing import NamedTuple

from apiserver.apis.shared.pod.spec import is_ready, is_sidecar
from apiserver.client.objects import is_deleting
from apiserver.machines.usage import PodUsage
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.quantity import Quantity, amount
from apiserver.meta.times import epoch_seconds
from apiserver.meta.well_known import LARGEST_COUNT

# Upstream's defaults. Usage within a tenth of the target changes nothing.
_TOLERANCE = 0.1
_CPU_START_SECONDS = 300
_FIRST_READINESS_SECONDS = 30
_SOURCES = {
    "Resource": "resource",
    "ContainerResource": "containerResource",
    "Object": "object",
    "External": "external",
}


class MetricError(Exception):
    """The metric is not available."""


class Proposal(NamedTuple):
    replicas: int
    # How Events name the metric, and its entry in status.currentMetrics.
    description: str
    status: Object


class Tolerance(NamedTuple):
    """How far below and above its target a metric may be without a change of size, as a share of the target."""

    down: float = _TOLERANCE
    up: float = _TOLERANCE

    def covers(self, ratio: float) -> bool:
        return 1 - self.down <= ratio <= 1 + self.up


def tolerance_in(behavior: Object) -> Tolerance:
    given = (behavior.get(direction, {}).get("tolerance") for direction in ("scaleDown", "scaleUp"))
    return Tolerance(
        *(_TOLERANCE if text is None else float(min(amount(text), Fraction(LARGEST_COUNT))) for text in given)
    )


class Target(NamedTuple):
    """What an autoscaler scales, as one pass finds it."""

    pods: list[tuple[Object, PodUsage]]
    # From the spec and from the status of its scale.
    replicas: int
    existing: int
    now: float
    tolerance: Tolerance = Tolerance()


class _Sample(NamedTuple):
    # In thousandths. Against an average value, each pod has the weight 1. Against a utilization, its request.
    used: int
    weight: int


def propose_for_resource(metric: Object, target: Target) -> Proposal:
    """For a Resource or a ContainerResource metric. Raises MetricError."""
    field = _SOURCES[metric["type"]]
    source = metric[field]
    gauge = _Gauge(source)
    for pod, usage in target.pods:
        gauge.add(pod, usage, target.now)
    current: Object = {"averageValue": gauge.average(source["name"])}
    description = f"{source['name']} {'container ' if 'container' in source else ''}resource"
    if gauge.is_relative:
        current["averageUtilization"] = gauge.level(gauge.measured)
        description += " utilization (percentage of request)"
    named = {name: source[name] for name in ("name", "container") if name in source}
    status = {"type": metric["type"], field: {**named, "current": current}}
    return Proposal(gauge.replicas(target.replicas, target.tolerance), description, status)


def propose_for_pods(source: Object, values: dict[str, Fraction], target: Target) -> Proposal:
    """For a Pods metric, from its value by each pod's name. Raises MetricError."""
    name = source["metric"]["name"]
    # It is gauged as a resource without a name, which a pod uses as a whole.
    gauge = _Gauge({"name": "", "target": source["target"]})
    for pod, _ in target.pods:
        value = values.get(pod["metadata"]["name"])
        gauge.add(pod, {} if value is None else {"": {"": value}}, target.now)
    status = {"type": "Pods", "pods": {"metric": source["metric"], "current": {"averageValue": gauge.average(name)}}}
    return Proposal(gauge.replicas(target.replicas, target.tolerance), f"pods metric {name}", status)


def propose_for_total(metric: Object, value: Fraction, target: Target) -> Proposal:
    """For an Object or an External metric, which needs no pod, and so can start from none. Raises MetricError."""
    field = _SOURCES[metric["type"]]
    source = metric[field]
    goal = source["target"]
    total = _thousandths(value)
    # An Object metric may have both values.
    is_average = goal["type"] == "AverageValue" if field == "object" else "averageValue" in goal
    goal_name = "averageValue" if is_average else "value"
    if goal_name not in goal:
        raise MetricError(f"the target of type {goal['type']} has no {goal_name}")
    ratio = Fraction(total, _thousandths(amount(goal[goal_name])))
    if is_average:
        is_near = target.existing and target.tolerance.covers(float(ratio / target.existing))
        replicas = target.existing if is_near else math.ceil(ratio)
        total = math.ceil(Fraction(total, max(target.existing, 1)))
    else:
        replicas = _in_proportion(ratio, target)
    named = {name: source[name] for name in ("metric", "describedObject") if name in source}
    status = {"type": metric["type"], field: {**named, "current": {goal_name: _quantity(total)}}}
    return Proposal(replicas, f"{field} metric {source['metric']['name']}", status)


def _in_proportion(ratio: Fraction, target: Target) -> int:
    if not target.replicas:
        return math.ceil(ratio)
    if target.tolerance.covers(float(ratio)):
        return target.replicas
    if not target.pods:
        raise MetricError("unable to calculate ready pods: the selector matches none")
    return math.ceil(ratio * sum(pod["status"].get("phase") == "Running" and is_ready(pod) for pod, _ in target.pods))


def _quantity(thousandths: int) -> str:
    return str(Quantity(Fraction(thousandths, 1000)))


def _thousandths(value: Fraction) -> int:
    return math.ceil(value * 1000)


class _Gauge:
    """One resource's usage over a target's pods."""

    def __init__(self, source: Object) -> None:
        self._resource = source["name"]
        self._container = source.get("container")
        target = source["target"]
        self.is_relative = "averageValue" not in target
        self._target: int = (
            target["averageUtilization"] if self.is_relative else _thousandths(amount(target["averageValue"]))
        )
        self.measured: list[_Sample] = []
        # The weights of the pods that are still starting, and of those that have no metrics.
        self._unready: list[int] = []
        self._missing: list[int] = []

    def add(self, pod: Object, usage: PodUsage, now: float) -> None:
        phase = pod["status"].get("phase")
        if is_deleting(pod) or phase == "Failed":
            return
        weight = self._request(pod) if self.is_relative else 1
        amounts = [used.get(self._resource) for name, used in usage.items() if self._container in (None, name)]
        if phase == "Pending":
            self._unready.append(weight)
        elif not amounts or None in amounts:
            self._missing.append(weight)
        elif self._resource == "cpu" and _is_starting(pod, now):
            self._unready.append(weight)
        else:
            self.measured.append(_Sample(sum(_thousandths(each or Fraction()) for each in amounts), weight))

    def average(self, name: str) -> str:
        if not self.measured:
            why = "did not receive metrics for targeted pods (pods might be unready)"
            raise MetricError(f"failed to get {name} usage: {why}")
        return _quantity(sum(sample.used for sample in self.measured) // len(self.measured))

    def level(self, samples: list[_Sample]) -> int:
        """In the target's unit."""
        weight = sum(sample.weight for sample in samples)
        if not weight:
            raise MetricError(f"failed to get {self._resource} utilization: the pods request none of it")
        used = sum(sample.used for sample in samples)
        return used * 100 // weight if self.is_relative else used // weight

    def replicas(self, current: int, tolerance: Tolerance) -> int:
        """A pod that is not measured counts in the way that makes the change smaller."""
        ratio = self.level(self.measured) / self._target
        assumed = []
        if ratio > 1:
            assumed = [_Sample(0, weight) for weight in (*self._missing, *self._unready)]
        elif ratio < 1:
            assumed = [_Sample(self._full_usage(weight), weight) for weight in self._missing]
        samples = [*self.measured, *assumed]
        careful_ratio = self.level(samples) / self._target
        if tolerance.covers(careful_ratio) or (ratio > 1) != (careful_ratio > 1):
            return current
        wanted = math.ceil(careful_ratio * len(samples))
        if not assumed:
            return wanted
        return max(wanted, current) if careful_ratio > 1 else min(wanted, current)

    def _full_usage(self, weight: int) -> int:
        return weight * max(100, self._target) // 100 if self.is_relative else self._target

    def _request(self, pod: Object) -> int:
        spec = pod["spec"]
        whole = spec.get("resources", {}).get("requests", {}).get(self._resource)
        if whole and not self._container:
            return _thousandths(amount(whole))
        total = 0
        for container in (*spec["containers"], *filter(is_sidecar, spec.get("initContainers", ()))):
            if self._container not in (None, container["name"]):
                continue
            request = container["resources"].get("requests", {}).get(self._resource)
            if request is None:
                where = f"in container {container['name']} of Pod {pod['metadata']['name']}"
                raise MetricError(
                    f"failed to get {self._resource} utilization: missing request for {self._resource} {where}"
                )
            total += _thousandths(amount(request))
        return total


def _is_starting(pod: Object, now: float) -> bool:
    """Whether to ignore a pod's CPU: it has never been ready, or it has started recently and is not ready now."""
    ready = condition(pod, "Ready")
    if not ready or "startTime" not in pod["status"]:
        return True
    if ready["status"] != "False":
        return False
    started = epoch_seconds(pod["status"]["startTime"])
    unready_since = epoch_seconds(ready.get("lastTransitionTime") or pod["status"]["startTime"])
    return now < started + _CPU_START_SECONDS or unready_since < started + _FIRST_READINESS_SECONDS
