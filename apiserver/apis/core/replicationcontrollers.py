"""ReplicationControllers: ReplicaSets whose selector is a plain map, and may change."""

from apiserver.apis.apps.replicasets import REPLICA_COLUMNS, REPLICA_STATUS
from apiserver.apis.apps.workload import Workload, labels_text, lasting_template, selects_template, workload_warnings
from apiserver.apis.scale import Scale
from apiserver.apis.shared import empty_fields
from apiserver.meta import Object
from apiserver.meta.checks import at, fields, non_negative, required
from apiserver.meta.problems import Problems
from apiserver.meta.selectors import selector_text
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import text_at
from apiserver.registry.tables import Column, Table
from apiserver.registry.validation import Validation


def _selects_template(spec: Object) -> Problems:
    if "template" in spec:
        yield from selects_template({**spec, "selector": {"matchLabels": spec.get("selector", {})}})


_CONTROLLER = fields(
    spec=fields(
        _selects_template,
        replicas=non_negative,
        minReadySeconds=non_negative,
        selector=required(),
        template=required(lasting_template),
    )
)


class MapSelectorScale(Scale):
    def selector(self, parent: Object) -> str:
        return selector_text({"matchLabels": parent["spec"].get("selector", {})})


class ReplicationControllers(Workload):
    selectable_fields = {"status.replicas": text_at("status.replicas", "0")}
    table = Table(
        *REPLICA_COLUMNS,
        Column("Selector", lambda obj, _: labels_text(obj["spec"].get("selector")), priority=1),
    )
    subresources = {"scale": MapSelectorScale(), "status": REPLICA_STATUS}
    validation = Validation(_CONTROLLER, warnings=workload_warnings, check_empty_field=empty_fields.in_pod_spec)
    deletion = Deletion(default_propagation="Orphan")

    def default(self, obj: Object) -> None:
        super().default(obj)
        obj["spec"].setdefault("replicas", 1)
        if labels := at(obj, "spec", "template", "metadata", "labels"):
            obj["spec"].setdefault("selector", dict(labels))
            obj["metadata"].setdefault("labels", dict(labels))


STRATEGY = ReplicationControllers
