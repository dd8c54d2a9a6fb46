"""LimitRanges. `admission.limit_ranger` applies them."""

from collections import defaultdict
from fractions import Fraction

from apiserver.apis.shared.claim_spec import round_quantities
from apiserver.apis.shared.pod import usage
from apiserver.apis.shared.pod.resources import container_resource_name, resource_name
from apiserver.meta import Object, names
from apiserver.meta.checks import each, entries, fields
from apiserver.meta.problems import Problems, duplicate, forbidden, invalid, missing, under
from apiserver.meta.quantity import amount
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

_RATIO = "maxLimitRequestRatio"
_DEFAULTS = ("default", "defaultRequest")
_BOUNDS = ("min", "max", *_DEFAULTS, _RATIO)
# The lower bound, the higher one, and which of them is blamed if they are the wrong way round.
_ORDER = (
    ("min", "max", "min"),
    ("min", "defaultRequest", "defaultRequest"),
    ("defaultRequest", "max", "defaultRequest"),
    ("defaultRequest", "default", "defaultRequest"),
    ("min", "default", "default"),
    ("default", "max", "default"),
)


def _limit_type(name: str) -> Problems:
    if (problems := names.qualified_name(name)) or "/" in name or name in ("Pod", "Container", "PersistentVolumeClaim"):
        return problems
    return [invalid("", name, "must be a standard limit type or fully qualified")]


_resource_names = entries(key=resource_name)
_container_resource_names = entries(key=container_resource_name)


def _bounds_suit_type(limit: Object) -> Problems:
    kind = limit["type"]
    check_names = _container_resource_names if kind in ("Pod", "Container") else _resource_names
    by_resource: dict[str, dict[str, Fraction]] = defaultdict(dict)
    for bound in filter(limit.__contains__, _BOUNDS):
        if kind == "Pod" and bound in _DEFAULTS:
            yield forbidden(bound, "may not be specified when `type` is 'Pod'")
            continue
        yield from under(bound, check_names(limit[bound]))
        for resource, text in limit[bound].items():
            by_resource[resource][bound] = amount(text)
    if kind == "PersistentVolumeClaim" and not by_resource["storage"].keys() & {"min", "max"}:
        yield missing("limits", "a minimum or a maximum of storage is needed")
    for resource, stated in by_resource.items():
        yield from (
            invalid(f"{bound}[{resource}]", limit[bound][resource], why) for bound, why in _clashes(resource, stated)
        )


def _clashes(resource: str, stated: dict[str, Fraction]) -> list[tuple[str, str]]:
    found = [
        (blamed, f"the {low} value is greater than the {high} value")
        for low, high, blamed in _ORDER
        if low in stated and high in stated and stated[low] > stated[high]
    ]
    if (ratio := stated.get(_RATIO)) is not None:
        if ratio < 1:
            found.append((_RATIO, "must be at least 1"))
        if stated.get("min") and "max" in stated and ratio > stated["max"] / stated["min"]:
            found.append((_RATIO, "is greater than the max value divided by the min value"))
    may_overcommit = usage.is_native(resource) and not usage.is_huge_pages(resource)
    if not may_overcommit and len({stated[bound] for bound in _DEFAULTS if bound in stated}) > 1:
        found.append(("defaultRequest", f"must equal the default, since {resource} cannot be overcommitted"))
    return found


def _one_of_each_type(spec: Object) -> Problems:
    first: dict[str, int] = {}
    for index, limit in enumerate(spec["limits"] or ()):
        if first.setdefault(limit["type"], index) != index:
            yield duplicate(f"limits[{index}].type", limit["type"])


_LIMIT_RANGE = fields(spec=fields(_one_of_each_type, limits=each(fields(_bounds_suit_type, type=_limit_type))))


class LimitRanges(Strategy):
    creates_on_update = True
    table = Table(NAME, Column("Created At", value_at("metadata.creationTimestamp"), "date"))
    validation = Validation(_LIMIT_RANGE)

    def default(self, obj: Object) -> None:
        for limit in obj["spec"]["limits"] or ():
            if limit["type"] == "Container":
                for bound, source in (("default", "max"), ("defaultRequest", "default"), ("defaultRequest", "min")):
                    if source in limit:
                        limit[bound] = limit[source] | limit.get(bound, {})
            round_quantities(limit, *_BOUNDS)


STRATEGY = LimitRanges
