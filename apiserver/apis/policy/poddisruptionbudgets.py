"""PodDisruptionBudgets."""

from apiserver.apis.apps.workload import count_or_share
from apiserver.apis.conditions import conditions
from apiserver.meta import Object, names
from apiserver.meta.checks import fields, non_negative, one_of
from apiserver.meta.problems import Problems, invalid
from apiserver.meta.selectors import label_selector
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Status
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation


def _has_one_bound(spec: Object) -> Problems:
    if "minAvailable" in spec and "maxUnavailable" in spec:
        yield invalid("", spec, "minAvailable and maxUnavailable cannot be both set")


_BUDGET = fields(
    spec=fields(
        _has_one_bound,
        minAvailable=count_or_share,
        maxUnavailable=count_or_share,
        selector=label_selector,
        unhealthyPodEvictionPolicy=one_of("IfHealthyBudget", "AlwaysAllow"),
    )
)
_STATUS = fields(
    conditions=conditions,
    disruptionsAllowed=non_negative,
    currentHealthy=non_negative,
    desiredHealthy=non_negative,
    expectedPods=non_negative,
)


class Budgets(Strategy):
    generation_fields = ("spec",)
    updates_unconditionally = False
    table = Table(
        NAME,
        Column("Min Available", lambda obj, _: str(obj["spec"].get("minAvailable", "N/A"))),
        Column("Max Unavailable", lambda obj, _: str(obj["spec"].get("maxUnavailable", "N/A"))),
        Column("Allowed Disruptions", value_at("status.disruptionsAllowed", 0), "integer"),
        AGE,
    )
    subresources = {"status": Status(_STATUS)}
    validation = Validation(_BUDGET, check_name=names.path_segment, demands_qualified_finalizers=False)


STRATEGY = Budgets
