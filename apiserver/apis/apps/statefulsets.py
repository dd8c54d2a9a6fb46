"""StatefulSets."""

from collections.abc import Iterable

from apiserver.apis.apps.workload import (
    READINESS_BOUNDS,
    READY,
    Counts,
    Workload,
    container_columns,
    count_or_share,
    is_zero,
    runs_forever,
    selector_with,
    workload_warnings,
)
from apiserver.apis.scale import Scale
from apiserver.apis.shared import empty_fields
from apiserver.apis.shared.claim_spec import CLAIM_KIND, claim_spec, default_claim_spec, round_quantities
from apiserver.apis.shared.pod.annotations import check_annotations
from apiserver.apis.shared.pod.template import pod_template
from apiserver.meta import Object, names
from apiserver.meta.checks import all_of, each, fields, holds, non_negative, one_of, unless_empty
from apiserver.meta.features import minor_version, since_minor
from apiserver.meta.metadata import template_metadata
from apiserver.meta.problems import Problems, forbidden, invalid, under
from apiserver.meta.quantity import amount
from apiserver.registry.tables import AGE, NAME, Table
from apiserver.registry.validation import Validation

_CHANGEABLE = "its replicas, template, ordinals, strategy, history, retention and minReadySeconds"
_FIXED = ("selector", "serviceName", "volumeClaimTemplates", "podManagementPolicy")
_ROLLING = fields(
    partition=non_negative,
    maxUnavailable=all_of(count_or_share, holds(lambda value: not is_zero(value), "cannot be 0")),
)


def _strategy(strategy: Object) -> Problems:
    rolling = strategy.get("rollingUpdate")
    if strategy["type"] == "RollingUpdate":
        yield from under("rollingUpdate", _ROLLING(rolling or {}))
    elif strategy["type"] != "OnDelete":
        yield invalid("", strategy, "must be 'RollingUpdate' or 'OnDelete'")
    elif rolling is not None:
        yield invalid("rollingUpdate", rolling, "only allowed for updateStrategy 'RollingUpdate'")


def _template(template: Object) -> Problems:
    """Before 1.34, the pod's spec was validated only when the controller created a pod."""
    yield from template_metadata(template["metadata"])
    if minor_version() >= 34:
        yield from pod_template(template)
    else:
        yield from under(
            "annotations", check_annotations(template["metadata"].get("annotations", {}), template["spec"])
        )


_SELECTOR_AND_TEMPLATE = selector_with(_template)


def _template_as_pods_get_it(spec: Object) -> Problems:
    """The controller gives each pod its host name, and a volume for each claim."""
    claims = dict.fromkeys(claim["metadata"].get("name", "") for claim in spec.get("volumeClaimTemplates", ()))
    pod = {name: value for name, value in spec["template"]["spec"].items() if name not in ("hostname", "subdomain")}
    if claims:
        own = [volume for volume in pod.get("volumes", ()) if volume["name"] not in claims]
        pod["volumes"] = [*({"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims), *own]
    return _SELECTOR_AND_TEMPLATE({**spec, "template": {**spec["template"], "spec": pod}})


_retention = one_of("Retain", "Delete")
_ANY_TIME = fields(
    _template_as_pods_get_it,
    template=runs_forever,
    replicas=non_negative,
    minReadySeconds=non_negative,
    ordinals=fields(start=non_negative),
    podManagementPolicy=holds(
        lambda name: name in ("OrderedReady", "Parallel"), "must be 'OrderedReady' or 'Parallel'"
    ),
    updateStrategy=_strategy,
    persistentVolumeClaimRetentionPolicy=fields(whenDeleted=_retention, whenScaled=_retention),
)
_ON_CREATE = fields(
    serviceName=since_minor(33, unless_empty(names.dns_label)),
    volumeClaimTemplates=since_minor(34, each(fields(spec=claim_spec))),
)


def _validate(obj: Object) -> Problems:
    return under("spec", [*_ANY_TIME(obj["spec"]), *_ON_CREATE(obj["spec"])])


def _validate_update(obj: Object, old: Object) -> Problems:
    yield from under("spec", _ANY_TIME(obj["spec"]))
    fixed = _FIXED if minor_version() >= 33 else (*_FIXED, "revisionHistoryLimit")
    if changed := [name for name in fixed if obj["spec"].get(name) != old["spec"].get(name)]:
        why = f"updates to statefulset spec for fields other than {_CHANGEABLE} are forbidden"
        yield forbidden("spec", f"{why}; this one changes {', '.join(changed)}")


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    yield from workload_warnings(obj, old)
    if obj["spec"]["revisionHistoryLimit"] < 0 and minor_version() >= 33:
        yield "spec.revisionHistoryLimit: a negative value keeps every revision"
    for index, claim in enumerate(obj["spec"].get("volumeClaimTemplates", ())):
        for part, sizes in claim["spec"]["resources"].items():
            if amount(sizes.get("storage", "0")).denominator != 1:
                yield f"spec.volumeClaimTemplates[{index}].resources.{part}[storage]: is no whole number of bytes"


class StatefulSets(Workload):
    table = Table(NAME, READY, AGE, *container_columns())
    subresources = {
        "scale": Scale(),
        "status": Counts(
            ("replicas", "readyReplicas", "currentReplicas", "updatedReplicas", "availableReplicas"),
            (("currentReplicas", "replicas"), ("updatedReplicas", "replicas"), *READINESS_BOUNDS),
        ),
    }
    validation = Validation(
        _validate,
        _validate_update,
        check_name=names.dns_label,
        warnings=_warnings,
        check_empty_field=empty_fields.in_pod_spec,
        reads_only_spec=True,
    )

    def default(self, obj: Object) -> None:
        super().default(obj)
        spec = obj["spec"]
        spec.setdefault("replicas", 1)
        spec.setdefault("revisionHistoryLimit", 10)
        spec.setdefault("podManagementPolicy", "OrderedReady")
        retention = spec.setdefault("persistentVolumeClaimRetentionPolicy", {})
        retention.setdefault("whenDeleted", "Retain")
        retention.setdefault("whenScaled", "Retain")
        strategy = spec["updateStrategy"]
        if "type" not in strategy:
            strategy["type"] = "RollingUpdate"
            strategy.setdefault("rollingUpdate", {})
        if "rollingUpdate" in strategy:
            strategy["rollingUpdate"].setdefault("partition", 0)
            if self.context.release.has("MaxUnavailableStatefulSet"):
                strategy["rollingUpdate"].setdefault("maxUnavailable", 1)
        for claim in spec.get("volumeClaimTemplates", ()):
            claim["apiVersion"] = "v1"
            claim["kind"] = CLAIM_KIND
            claim["status"].setdefault("phase", "Pending")
            default_claim_spec(claim["spec"])
            round_quantities(claim["status"], "capacity", "allocatedResources")


STRATEGY = StatefulSets
