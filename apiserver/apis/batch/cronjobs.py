"""CronJobs."""

import re
from collections.abc import Iterable
from zoneinfo import ZoneInfo

from apiserver.apis.apps.workload import (
    Workload,
    container_columns,
    has_new_spec,
    host_name_warnings,
)
from apiserver.apis.batch.job_spec import default_job_spec, job_spec, job_spec_warnings
from apiserver.apis.batch.schedule import parse_schedule
from apiserver.apis.shared import empty_fields
from apiserver.apis.shared.pod.template import template_warnings
from apiserver.meta import Object
from apiserver.meta.checks import all_of, fields, holds, non_negative, one_of, required
from apiserver.meta.features import minor_version
from apiserver.meta.problems import Problems, invalid
from apiserver.meta.times import age
from apiserver.registry.tables import AGE, NAME, NONE, Column, Table, value_at
from apiserver.registry.validation import Validation

# A Job's name may have 63 characters, and the controller appends 11.
_LONGEST_NAME = 52
_is_zone_part = re.compile(r"(?!-|\.\.?\Z)[-A-Za-z0-9._+]{1,14}").fullmatch


def _is_zone(name: str) -> bool:
    if not all(map(_is_zone_part, name.split("/"))) or name.lower() in ("local", "localtime") or len(name) > 100:
        return False
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, OSError, ImportError, TypeError):
        return False
    return True


def _schedule(text: str) -> Problems:
    try:
        parse_schedule(re.sub(r"\A(CRON_)?TZ=\S* +", "", text))
    except ValueError as error:
        yield invalid("", text, str(error))
    if "TZ" in text:
        yield invalid("", text, "cannot use TZ or CRON_TZ in schedule, use timeZone field instead")


_GENERATED_SELECTOR = fields(
    selector=holds(lambda _: False, "`selector` will be auto-generated"), manualSelector=one_of(False)
)
_CRON_JOB = fields(
    spec=fields(
        schedule=required(_schedule),
        timeZone=holds(_is_zone, "must be a time zone of the IANA database, such as Europe/Paris"),
        startingDeadlineSeconds=non_negative,
        concurrencyPolicy=one_of("Allow", "Forbid", "Replace"),
        jobTemplate=fields(spec=all_of(job_spec, _GENERATED_SELECTOR)),
        successfulJobsHistoryLimit=non_negative,
        failedJobsHistoryLimit=non_negative,
    )
)


def _last_schedule(obj: Object, now: float) -> str:
    return age(obj["status"]["lastScheduleTime"], now) if "lastScheduleTime" in obj["status"] else NONE


def _validate(obj: Object) -> Problems:
    yield from _CRON_JOB(obj)
    name = obj["metadata"].get("name", "")
    if len(name) > _LONGEST_NAME:
        yield invalid("metadata.name", name, f"must be no more than {_LONGEST_NAME} characters")


def _validate_update(obj: Object, old: Object) -> Problems:
    return _CRON_JOB(obj)


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    yield from host_name_warnings(obj, old)
    if has_new_spec(obj, old):
        job = obj["spec"]["jobTemplate"]["spec"]
        yield from job_spec_warnings(job, "spec.jobTemplate.spec")
        yield from template_warnings(job["template"], "spec.jobTemplate.spec.template")


class CronJobs(Workload):
    template_path = "spec.jobTemplate.spec.template"
    table = Table(
        NAME,
        Column("Schedule", value_at("spec.schedule")),
        Column("Timezone", value_at("spec.timeZone", NONE)),
        Column("Suspend", lambda obj, _: str(obj["spec"]["suspend"]), "boolean"),
        Column("Active", lambda obj, _: len(obj["status"].get("active", ())), "integer"),
        Column("Last Schedule", _last_schedule),
        AGE,
        *container_columns(template_path),
        # A job template never has one.
        Column("Selector", lambda obj, _: NONE, priority=1),
    )
    validation = Validation(_validate, _validate_update, warnings=_warnings, check_empty_field=empty_fields.in_pod_spec)

    def default(self, obj: Object) -> None:
        super().default(obj)
        spec = obj["spec"]
        if minor_version() >= 34:
            default_job_spec(spec["jobTemplate"]["spec"])
        spec.setdefault("concurrencyPolicy", "Allow")
        spec.setdefault("suspend", False)
        spec.setdefault("successfulJobsHistoryLimit", 3)
        spec.setdefault("failedJobsHistoryLimit", 1)


STRATEGY = CronJobs
