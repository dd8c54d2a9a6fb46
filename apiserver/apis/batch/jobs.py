"""Jobs."""

from collections.abc import Iterable
from functools import partial

from apiserver.apis.apps.workload import (
    SELECTOR,
    Workload,
    container_columns,
    has_new_spec,
    host_name_warnings,
    pod_template_warnings,
    selects_template,
)
from apiserver.apis.batch.job_spec import default_job_spec, job_spec, job_spec_warnings
from apiserver.apis.batch.job_status import COMPLETE, FAILED, FAILING, SUCCEEDING, JobStatus, true_conditions
from apiserver.apis.shared import empty_fields
from apiserver.attributes import Attributes
from apiserver.catalog.resources import Resource
from apiserver.context import Context
from apiserver.meta import Object, names
from apiserver.meta.checks import immutable
from apiserver.meta.features import feature_is_on
from apiserver.meta.options import DeleteOptions
from apiserver.meta.problems import Problems, invalid, missing, under
from apiserver.meta.selectors import from_object, label_selector, matches_labels
from apiserver.meta.times import age, epoch_seconds
from apiserver.registry.backend import Backend
from apiserver.registry.conversion import Conversion
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import text_at
from apiserver.registry.tables import AGE, NAME, Column, Table
from apiserver.registry.validation import Validation

PREFIX = "batch.kubernetes.io/"
_FIXED = immutable(
    "spec.selector",
    "spec.completionMode",
    "spec.podFailurePolicy",
    "spec.backoffLimitPerIndex",
    "spec.managedBy",
    "spec.successPolicy",
)
_UNLIMITED = 2**31 - 1


def _own_labels(job: Object) -> dict[str, str]:
    plain = {"controller-uid": job["metadata"].get("uid", ""), "job-name": job["metadata"].get("name", "")}
    return {**plain, **{PREFIX + key: value for key, value in plain.items()}}


def _spec(spec: Object) -> Problems:
    yield from job_spec(spec)
    if "selector" not in spec:
        yield missing("selector")
    yield from under("selector", label_selector(spec.get("selector", {}))) or selects_template(spec)


def _selector_is_generated(job: Object) -> Problems:
    spec = job["spec"]
    wanted = _own_labels(job)
    if spec["manualSelector"] or "selector" not in spec:
        return
    labels = spec["template"]["metadata"].get("labels", {})
    for key, value in wanted.items():
        if labels.get(key) != value:
            path = f"spec.template.metadata.labels[{key}]"
            why = f"must be '{value}'"
            yield invalid(path, labels, why) if key in labels else missing(path, why)
    if not list(label_selector(spec["selector"])) and not matches_labels(from_object(spec["selector"]), wanted):
        yield invalid("spec.selector", spec["selector"], "`selector` not auto-generated")


def _without_placement(template: Object) -> Object:
    """A copy of the template without its scheduling directives."""
    metadata = {name: value for name, value in template["metadata"].items() if name not in ("labels", "annotations")}
    placing = ("nodeSelector", "tolerations", "schedulingGates")
    spec = {name: value for name, value in template["spec"].items() if name not in placing}
    spec["affinity"] = {**spec.get("affinity", {}), "nodeAffinity": None}
    return {"metadata": metadata, "spec": spec}


def _without_resources(pod: Object) -> Object:
    lists = [name for name in ("containers", "initContainers") if pod.get(name)]
    return {**pod, **{name: [{**container, "resources": None} for container in pod[name]] for name in lists}}


def _template_change(template: Object, old: Object) -> Problems:
    """As validatePodTemplateUpdate in upstream's pkg/apis/batch/validation. Only a suspended Job's can change."""
    is_suspended = old["spec"]["suspend"]
    is_unstarted = is_suspended and "startTime" not in old["status"]
    has_stopped = is_unstarted or (is_suspended and "Suspended" in true_conditions(old))
    is_idle = has_stopped and not old["status"].get("active")
    may_move = is_idle if feature_is_on("MutableSchedulingDirectivesForSuspendedJobs") else is_unstarted
    after = _without_placement(template) if may_move else template
    before = _without_placement(old["spec"]["template"]) if may_move else old["spec"]["template"]
    if is_idle and feature_is_on("MutablePodResourcesForSuspendedJobs"):
        if _without_resources(after["spec"]) != _without_resources(before["spec"]):
            yield invalid("spec.template.spec", template["spec"], "field is immutable")
    elif after != before:
        yield invalid("spec.template", template, "field is immutable")


def _state(ranked: tuple[str, ...], job: Object, _: float) -> str:
    holding = true_conditions(job) | ({"Terminating"} if "deletionTimestamp" in job["metadata"] else set())
    return next((state for state in ranked if state in holding), "Running")


def _completions(job: Object, _: float) -> str:
    spec = job["spec"]
    wanted = spec.get("completions", f"1 of {spec['parallelism']}" if spec["parallelism"] > 1 else 1)
    return f"{job['status'].get('succeeded', 0)}/{wanted}"


def _duration(job: Object, now: float) -> str:
    started = job["status"].get("startTime")
    completed = job["status"].get("completionTime")
    if not started:
        return ""
    return age(started, epoch_seconds(completed) if completed else now)


def _table(minor: int) -> Table:
    states = (COMPLETE, FAILED, "Terminating", "Suspended", FAILING, *([SUCCEEDING] if minor >= 34 else []))
    return Table(
        NAME,
        Column("Status", partial(_state, states)),
        Column("Completions", _completions),
        Column("Duration", _duration),
        AGE,
        *container_columns(),
        SELECTOR,
    )


def _validate(obj: Object) -> Problems:
    spec = obj["spec"]
    name = obj["metadata"].get("name", "")
    yield from _selector_is_generated(obj)
    yield from under("spec", _spec(spec))
    is_indexed = spec["completionMode"] == "Indexed" and spec.get("completions", 0) > 0
    last_host = f"{name}-{spec.get('completions', 0) - 1}"
    if is_indexed and names.dns_label(last_host):
        yield invalid("metadata.name", name, f"the host name of its last pod would be no DNS label: {last_host}")


def _validate_update(obj: Object, old: Object) -> Problems:
    spec = obj["spec"]
    before = old["spec"]
    # Upstream reports the problems of an updated spec twice.
    yield from (*_validate(obj), *under("spec", _spec(spec)), *_FIXED(obj, old))
    if (completions := spec.get("completions")) != before.get("completions"):
        if spec["completionMode"] != "Indexed":
            yield invalid("spec.completions", completions, "field is immutable")
        elif completions not in (None, spec["parallelism"]):
            yield invalid("spec.completions", completions, "can only be modified in tandem with spec.parallelism")
    yield from _template_change(spec["template"], old)


def _delete_warnings(options: DeleteOptions) -> Iterable[str]:
    if options.propagation is None and options.orphan_dependents is None:
        yield "child pods are preserved by default: set propagationPolicy=Background to delete them with their Job"


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    yield from host_name_warnings(obj, old)
    if has_new_spec(obj, old):
        yield from job_spec_warnings(obj["spec"], "spec")
    yield from pod_template_warnings(obj, old)


class _Conversion(Conversion):
    async def to_stored(self, obj: Object) -> Object:
        """Labels that were generated for the template become the Job's own only after it has been checked."""
        labels = obj["spec"]["template"]["metadata"].get("labels")
        return {**obj, "metadata": {"labels": labels, **obj["metadata"]}} if labels else obj


class Jobs(Workload):
    selectable_fields = {"status.successful": text_at("status.succeeded", "0")}
    subresources = {"status": JobStatus()}
    conversion = _Conversion()
    validation = Validation(_validate, _validate_update, warnings=_warnings, check_empty_field=empty_fields.in_pod_spec)
    deletion = Deletion(default_propagation="Orphan", warnings=_delete_warnings)

    def __init__(self, resource: Resource, context: Context, backend: Backend) -> None:
        super().__init__(resource, context, backend)
        self.table = _table(context.release.minor)

    def default(self, obj: Object) -> None:
        super().default(obj)
        spec = obj["spec"]
        default_job_spec(spec)
        if "parallelism" not in spec:
            spec["parallelism"] = 1
            spec.setdefault("completions", 1)
        spec.setdefault("backoffLimit", _UNLIMITED if "backoffLimitPerIndex" in spec else 6)
        spec.setdefault("completionMode", "NonIndexed")
        spec.setdefault("suspend", False)
        spec.setdefault("manualSelector", False)
        spec.setdefault("podReplacementPolicy", "Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed")
        # One map, not a copy: a Job that takes its template's labels takes the generated ones too.
        if labels := spec["template"]["metadata"].get("labels"):
            obj["metadata"].setdefault("labels", labels)

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        super().prepare_create(obj, attributes)
        spec = obj["spec"]
        # The schema does not mark this field with its gate, since a CronJob's template keeps it.
        if not feature_is_on("JobManagedBy"):
            spec.pop("managedBy", None)
        if not spec["manualSelector"]:
            labels = spec["template"]["metadata"].setdefault("labels", {})
            labels.update({**_own_labels(obj), **labels})
            selected = spec.setdefault("selector", {}).setdefault("matchLabels", {})
            selected.setdefault(PREFIX + "controller-uid", obj["metadata"]["uid"])


STRATEGY = Jobs
