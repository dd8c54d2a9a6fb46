"""Pods. What they share with templates is in `apis.shared.pod`."""

from collections.abc import Container, Iterable

from apiserver.apis.core import pod_table, pod_updates
from apiserver.apis.core.bindings import Bind
from apiserver.apis.core.pod_eviction import Evict
from apiserver.apis.core.pod_status import PodStatus, set_condition
from apiserver.apis.shared import empty_fields
from apiserver.apis.shared.pod.annotations import adopt_app_armor, annotate_app_armor
from apiserver.apis.shared.pod.defaults import default_pod
from apiserver.apis.shared.pod.disabled import drop_disabled_fields
from apiserver.apis.shared.pod.spec import is_finished, pod_affinity_terms
from apiserver.apis.shared.pod.usage import quality_of_service
from apiserver.apis.shared.pod.validation import check_new_pod
from apiserver.apis.shared.pod.warnings import annotation_warning, spec_warnings
from apiserver.attributes import Attributes
from apiserver.catalog.resources import Resource
from apiserver.context import Context
from apiserver.meta import Object, names
from apiserver.meta.features import feature_is_on, minor_version
from apiserver.meta.times import timestamp
from apiserver.registry.backend import Backend
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy, text_at
from apiserver.registry.subresources import Handler
from apiserver.registry.tables import Table
from apiserver.registry.validation import Validation

_SELECTABLE = (
    *("spec.nodeName", "spec.restartPolicy", "spec.schedulerName", "spec.serviceAccountName"),
    *("status.phase", "status.podIP", "status.nominatedNodeName"),
)


def _select_by_own_labels(pod: Object) -> None:
    """Turns matchLabelKeys and mismatchLabelKeys into expressions, with the values that the pod is created with."""
    spec = pod["spec"]
    labels = pod["metadata"].get("labels", {})
    terms = [term for _, term in pod_affinity_terms(spec)]
    if feature_is_on("MatchLabelKeysInPodTopologySpreadSelectorMerge"):
        terms += spec.get("topologySpreadConstraints", ())
    for term in terms:
        for keys, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in term.get(keys, ()):
                if key in labels and "labelSelector" in term:
                    expression = {"key": key, "operator": operator, "values": [labels[key]]}
                    term["labelSelector"].setdefault("matchExpressions", []).append(expression)


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    if old is None:
        if names.dns_label(obj["metadata"]["name"]):
            yield "metadata.name: it becomes the pod's hostname, so a DNS label is recommended"
        yield from spec_warnings(obj)


def _grace_seconds(obj: Object, requested: int | None) -> int:
    if "nodeName" not in obj["spec"] or is_finished(obj):
        return 0
    return obj["spec"].get("terminationGracePeriodSeconds", 30) if requested is None else requested


class Pods(Strategy):
    selectable_fields = {
        **{path: text_at(path) for path in _SELECTABLE},
        "spec.hostNetwork": text_at("spec.hostNetwork", "false"),
        # Upstream accepts this selector, and gives it no value.
        "status.podIPs": lambda _: "",
    }
    field_aliases = {"spec.host": "spec.nodeName"}
    table = Table(*pod_table.COLUMNS, row_conditions=pod_table.row_conditions)
    subresources: dict[str, Handler] = {
        "status": PodStatus(),
    }
    validation = Validation(
        check_new_pod,
        pod_updates.check_update,
        warnings=_warnings,
        check_empty_field=empty_fields.in_pod_spec,
        reads_only_spec=True,
    )
    deletion = Deletion(returns_object=True, grace_seconds=_grace_seconds)

    def __init__(self, resource: Resource, context: Context, backend: Backend) -> None:
        super().__init__(resource, context, backend)
        self._disabled = context.release.disabled_fields(resource)
        self.subresources = {
            **self.subresources,
            "ephemeralcontainers": pod_updates.EphemeralContainers(self._disabled, context.release.minor),
            "resize": pod_updates.Resize(self._disabled),
            "binding": Bind(backend),
            "eviction": Evict(backend),
        }

    def default(self, obj: Object) -> None:
        default_pod(obj)

    def default_patched(self, obj: Object, settled: Container[str]) -> None:
        default_pod(obj, settled)

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        metadata = obj["metadata"]
        spec = obj["spec"]
        if minor_version() >= 33:
            metadata["generation"] = 1
        drop_disabled_fields(spec, None)
        has_label_keys = "affinity" in spec or "topologySpreadConstraints" in spec
        if has_label_keys or "resources" in spec:
            # The pipeline would drop them too late for what follows.
            self._disabled.drop(obj, None)
        obj["status"] = {"phase": "Pending", "qosClass": quality_of_service(spec)}
        if "schedulingGates" in spec:
            cause = {"reason": "SchedulingGated", "message": "Scheduling is blocked due to non-empty scheduling gates"}
            set_condition(obj, timestamp(attributes.now), type="PodScheduled", status="False", **cause)
        if has_label_keys:
            _select_by_own_labels(obj)
        if annotations := metadata.get("annotations"):
            attributes.warnings += (
                annotation_warning(key, "appArmorProfile") for key in adopt_app_armor(annotations, spec)
            )
        if minor_version() < 34:
            annotate_app_armor(metadata, spec)

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        pod_updates.finish_spec_change(obj, old, self._disabled)


STRATEGY = Pods
