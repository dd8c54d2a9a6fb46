"""Bounds the work of one cycle, which judges every node by every rule of a pod in one turn of the event loop."""

from apiserver.meta import Object
from apiserver.scheduler.framework import Change, SchedulingError

# A pod with so few rules is tried in a cluster of any size.
_FEW_RULES = 100
_MOST_CHECKS = 50_000
# So many values of a requirement cost as much as one rule.
_VALUES_IN_A_RULE = 50


def refuse_too_many_rules(spec: Object, nodes: int) -> None:
    """Raises SchedulingError, as the other two do."""
    rules = (
        len(spec.get("tolerations", ())) + _count(spec.get("affinity")) + _count(spec.get("topologySpreadConstraints"))
    )
    _refuse_beyond_limit(rules, nodes, f"the pod has {rules} tolerations, affinity rules and spread constraints")


def refuse_long_node_selector(selector: Object | None, nodes: int) -> None:
    rules = _count(selector)
    _refuse_beyond_limit(rules, nodes, f"a volume has {rules} node affinity rules")


def refuse_too_many_terms_about_pod(terms: int, nodes: int) -> None:
    _refuse_beyond_limit(
        terms, nodes, f"other pods have {terms} affinity terms that select the pod", Change.POD_REMOVED
    )


def _refuse_beyond_limit(rules: int, nodes: int, finding: str, cured_by: Change = Change.NONE) -> None:
    most = max(_FEW_RULES, _MOST_CHECKS // max(nodes, 1))
    if rules > most:
        raise SchedulingError(f"{finding}, and on {nodes} nodes this scheduler takes at most {most}", cured_by)


def _count(part: object) -> int:
    """Each term, requirement and constraint is an object in a list."""
    if isinstance(part, dict):
        return sum(map(_count, part.values()))
    if not isinstance(part, list):
        return 0
    if part and isinstance(part[0], str):
        return len(part) // _VALUES_IN_A_RULE
    return len(part) + sum(map(_count, part))
