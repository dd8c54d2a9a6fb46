"""ClusterRoles."""

from apiserver.apis.rbac import escalation
from apiserver.meta import Object, names
from apiserver.meta.checks import each, fields, holds, required
from apiserver.meta.problems import Problems, invalid, missing
from apiserver.meta.selectors import label_selector
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import NAME, Column, Table, value_at
from apiserver.registry.validation import Validation


def _names_resources_or_urls(rule: Object) -> Problems:
    if "nonResourceURLs" not in rule:
        yield from (
            missing(field, "a rule on resources needs one") for field in ("apiGroups", "resources") if field not in rule
        )
    elif rule.keys() & {"apiGroups", "resources", "resourceNames"}:
        yield invalid("nonResourceURLs", rule["nonResourceURLs"], "a rule is on resources or on URLs, not on both")


_usable = holds(lambda selector: not label_selector(selector), "invalid label selector")
POLICY_RULE = fields(_names_resources_or_urls, verbs=required(detail="a rule needs at least one verb"))
_CLUSTER_ROLE = fields(
    rules=each(POLICY_RULE),
    aggregationRule=fields(clusterRoleSelectors=required(each(label_selector, _usable))),
)


class ClusterRoles(Strategy):
    creates_on_update = True
    table = Table(NAME, Column("Created At", value_at("metadata.creationTimestamp"), type="date"))
    validation = Validation(_CLUSTER_ROLE, check_name=names.path_segment, authorize=escalation.check_role)


STRATEGY = ClusterRoles
