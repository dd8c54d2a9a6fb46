"""ReplicaSets."""

from apiserver.apis.apps.workload import (
    READINESS_BOUNDS,
    SELECTOR,
    Counts,
    Workload,
    container_columns,
    lasting_template,
    selector_with,
    workload_warnings,
)
from apiserver.apis.scale import Scale
from apiserver.apis.shared import empty_fields
from apiserver.meta import Object
from apiserver.meta.checks import fields, immutable, non_negative
from apiserver.meta.problems import Problems
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

REPLICA_COLUMNS = (
    NAME,
    Column("Desired", value_at("spec.replicas", 0), "integer"),
    Column("Current", value_at("status.replicas", 0), "integer"),
    Column("Ready", value_at("status.readyReplicas", 0), "integer"),
    AGE,
    *container_columns(),
)
REPLICA_STATUS = Counts(
    ("replicas", "fullyLabeledReplicas", "readyReplicas", "availableReplicas"),
    (("fullyLabeledReplicas", "replicas"), *READINESS_BOUNDS),
)
_REPLICA_SET = fields(spec=fields(selector_with(lasting_template), replicas=non_negative, minReadySeconds=non_negative))
_FIXED = immutable("spec.selector")


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_REPLICA_SET(obj), *_FIXED(obj, old)]


class ReplicaSets(Workload):
    table = Table(*REPLICA_COLUMNS, SELECTOR)
    subresources = {"scale": Scale(), "status": REPLICA_STATUS}
    validation = Validation(
        _REPLICA_SET,
        _validate_update,
        warnings=workload_warnings,
        check_empty_field=empty_fields.in_pod_spec,
        reads_only_spec=True,
    )

    def default(self, obj: Object) -> None:
        super().default(obj)
        obj["spec"].setdefault("replicas", 1)


STRATEGY = ReplicaSets
