"""DaemonSets."""

import re

from apiserver.apis.apps.workload import (
    SELECTOR,
    Counts,
    Workload,
    container_columns,
    count_or_share,
    is_zero,
    labels_text,
    lasting_template,
    pod_template_warnings,
    selects_template,
)
from apiserver.apis.shared import empty_fields
from apiserver.attributes import Attributes
from apiserver.meta import Object, errors
from apiserver.meta.checks import at, fields, immutable, non_negative
from apiserver.meta.problems import Problems, invalid, missing, quote, under, unsupported
from apiserver.meta.selectors import label_selector
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

# Counts changes of the template alone.
TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"


def _template_generation(obj: Object) -> int:
    text = at(obj, "metadata", "annotations", TEMPLATE_GENERATION)
    if text is not None and not re.fullmatch(r"[+-]?\d{1,18}", text, re.ASCII):
        raise errors.bad_request(f"the annotation {TEMPLATE_GENERATION} must be an integer, not {quote(text)}")
    return int(text or 0)


def _set_template_generation(obj: Object, generation: int) -> None:
    obj["metadata"].setdefault("annotations", {})[TEMPLATE_GENERATION] = str(generation)


def _selector(spec: Object) -> Problems:
    selector = spec["selector"]
    if selector == {}:
        return [invalid("selector", selector, "an empty selector would select every pod")]
    return under("selector", label_selector(selector or {})) or selects_template(spec)


def _moves_one_way(rolling: Object) -> Problems:
    if not is_zero(rolling["maxUnavailable"]) and not is_zero(rolling["maxSurge"]):
        yield invalid("maxSurge", rolling["maxSurge"], "may not be set when maxUnavailable is non-zero")
    elif is_zero(rolling["maxUnavailable"]) and is_zero(rolling["maxSurge"]):
        yield missing("maxUnavailable", "cannot be 0 when maxSurge is 0")


_ROLLING = fields(_moves_one_way, maxUnavailable=count_or_share, maxSurge=count_or_share)


def _strategy(strategy: Object) -> Problems:
    if strategy["type"] == "RollingUpdate":
        yield from under("rollingUpdate", _ROLLING(strategy["rollingUpdate"]))
    elif strategy["type"] != "OnDelete":
        yield unsupported("", strategy, ["RollingUpdate", "OnDelete"])


_DAEMON_SET = fields(
    spec=fields(
        _selector,
        template=lasting_template,
        updateStrategy=_strategy,
        minReadySeconds=non_negative,
        revisionHistoryLimit=non_negative,
    )
)
_FIXED = immutable("spec.selector")
_SHOWN_COUNTS = {
    "Desired": "desiredNumberScheduled",
    "Current": "currentNumberScheduled",
    "Ready": "numberReady",
    "Up-to-date": "updatedNumberScheduled",
    "Available": "numberAvailable",
}


class DaemonSetStatus(Counts):
    def prepare(self, obj: Object, old: Object, attributes: Attributes) -> None:
        super().prepare(obj, old, attributes)
        _set_template_generation(obj, _template_generation(old))


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_DAEMON_SET(obj), *_FIXED(obj, old)]


class DaemonSets(Workload):
    table = Table(
        NAME,
        *(Column(name, value_at(f"status.{field}", 0), "integer") for name, field in _SHOWN_COUNTS.items()),
        Column("Node Selector", lambda obj, _: labels_text(obj["spec"]["template"]["spec"].get("nodeSelector"))),
        AGE,
        *container_columns(),
        SELECTOR,
    )
    subresources = {"status": DaemonSetStatus((*_SHOWN_COUNTS.values(), "numberMisscheduled", "numberUnavailable"))}
    validation = Validation(
        _DAEMON_SET,
        _validate_update,
        warnings=pod_template_warnings,
        check_empty_field=empty_fields.in_pod_spec,
        reads_only_spec=True,
    )

    def default(self, obj: Object) -> None:
        super().default(obj)
        _set_template_generation(obj, _template_generation(obj))
        obj["spec"].setdefault("revisionHistoryLimit", 10)
        strategy = obj["spec"]["updateStrategy"]
        if strategy.setdefault("type", "RollingUpdate") == "RollingUpdate":
            strategy["rollingUpdate"] = {"maxUnavailable": 1, "maxSurge": 0, **strategy.get("rollingUpdate", {})}
        elif "rollingUpdate" in strategy:
            strategy["rollingUpdate"] = {"maxUnavailable": 0, "maxSurge": 0, **strategy["rollingUpdate"]}

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        super().prepare_create(obj, attributes)
        _set_template_generation(obj, max(1, _template_generation(obj)))

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        super().prepare_update(obj, old, attributes)
        _set_template_generation(obj, _template_generation(old) + (self.template(obj) != self.template(old)))


STRATEGY = DaemonSets
