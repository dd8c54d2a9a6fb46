"""Deployments."""

from apiserver.apis.apps.workload import (
    READINESS_BOUNDS,
    READY,
    SELECTOR,
    Counts,
    Workload,
    container_columns,
    count_or_percentage,
    count_or_share,
    is_zero,
    lasting_template,
    selector_with,
    workload_warnings,
)
from apiserver.apis.scale import Scale
from apiserver.apis.shared import empty_fields
from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.checks import fields, immutable, non_negative
from apiserver.meta.problems import Problems, forbidden, invalid, under, unsupported
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation


def _can_move(rolling: Object) -> Problems:
    if is_zero(rolling["maxUnavailable"]) and is_zero(rolling["maxSurge"]):
        yield invalid("maxUnavailable", rolling["maxUnavailable"], "may not be 0 when `maxSurge` is 0")


_ROLLING = fields(_can_move, maxUnavailable=count_or_share, maxSurge=count_or_percentage)


def _strategy(strategy: Object) -> Problems:
    if strategy["type"] == "RollingUpdate":
        yield from under("rollingUpdate", _ROLLING(strategy["rollingUpdate"]))
    elif strategy["type"] != "Recreate":
        yield unsupported("", strategy, ["Recreate", "RollingUpdate"])
    elif "rollingUpdate" in strategy:
        yield forbidden("rollingUpdate", "may not be specified when strategy `type` is 'Recreate'")


def _deadline_can_be_met(spec: Object) -> Problems:
    if spec["progressDeadlineSeconds"] <= spec.get("minReadySeconds", 0):
        yield invalid(
            "progressDeadlineSeconds", spec["progressDeadlineSeconds"], "must be greater than minReadySeconds"
        )


_DEPLOYMENT = fields(
    spec=fields(
        selector_with(lasting_template),
        _deadline_can_be_met,
        replicas=non_negative,
        strategy=_strategy,
        minReadySeconds=non_negative,
        revisionHistoryLimit=non_negative,
        progressDeadlineSeconds=non_negative,
    )
)
_FIXED = immutable("spec.selector")


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_DEPLOYMENT(obj), *_FIXED(obj, old)]


class Deployments(Workload):
    table = Table(
        NAME,
        READY,
        Column("Up-to-date", value_at("status.updatedReplicas", 0)),
        Column("Available", value_at("status.availableReplicas", 0)),
        AGE,
        *container_columns(),
        SELECTOR,
    )
    subresources = {
        "scale": Scale(),
        "status": Counts(
            ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas", "unavailableReplicas"),
            (("updatedReplicas", "replicas"), *READINESS_BOUNDS),
            keeps_metadata=("labels",),
        ),
    }
    validation = Validation(
        _DEPLOYMENT,
        _validate_update,
        warnings=workload_warnings,
        check_empty_field=empty_fields.in_pod_spec,
        reads_only_spec=True,
    )

    def default(self, obj: Object) -> None:
        super().default(obj)
        spec = obj["spec"]
        spec.setdefault("replicas", 1)
        spec.setdefault("revisionHistoryLimit", 10)
        spec.setdefault("progressDeadlineSeconds", 600)
        if spec["strategy"].setdefault("type", "RollingUpdate") == "RollingUpdate":
            rolling = spec["strategy"].setdefault("rollingUpdate", {})
            rolling.setdefault("maxUnavailable", "25%")
            rolling.setdefault("maxSurge", "25%")

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        super().prepare_update(obj, old, attributes)
        # Annotations count, because the controller copies them to the ReplicaSets.
        if obj["metadata"].get("annotations") != old["metadata"].get("annotations"):
            obj["metadata"]["generation"] = old["metadata"].get("generation", 0) + 1


STRATEGY = Deployments
