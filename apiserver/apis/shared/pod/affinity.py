"""Where a pod may run: node selectors, affinity, topology spread and tolerations."""

from collections import Counter

from apiserver.apis.shared.pod.spec import PREFERRED, REQUIRED
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, all_of, between, each, fields, one_of, positive, required, unless_empty
from apiserver.meta.features import by_gate, since_minor
from apiserver.meta.problems import Problems, duplicate, forbidden, invalid, missing, under, unsupported
from apiserver.meta.selectors import label_selector

TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def _node_label_operator(term: Object) -> Problems:
    operator = term["operator"]
    count = len(term.get("values", ()))
    if operator not in ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"):
        yield invalid("operator", operator, "not a valid selector operator")
    elif operator in ("In", "NotIn") and not count:
        yield missing("values", f"{operator} needs at least one value")
    elif operator in ("Exists", "DoesNotExist") and count:
        yield forbidden("values", f"{operator} takes no values")
    elif operator in ("Gt", "Lt") and count != 1:
        yield missing("values", f"{operator} needs exactly one value")


_node_names = each(names.dns_subdomain)


def _node_field(term: Object) -> Problems:
    values = term.get("values", [])
    if term["operator"] not in ("In", "NotIn"):
        yield invalid("operator", term["operator"], "not a valid selector operator")
    elif len(values) != 1:
        yield missing("values", "a field is compared with exactly one value")
    if term["key"] == "metadata.name":
        yield from under("values", _node_names(values))
    else:
        yield invalid("key", term["key"], "nodes can be selected only by the field metadata.name")


def _term(**expression: Check) -> Check:
    label = fields(_node_label_operator, key=names.qualified_name, **expression)
    return fields(matchExpressions=each(label), matchFields=each(_node_field))


node_selector_term = _term(values=since_minor(33, each(names.label_value)))
node_selector = fields(nodeSelectorTerms=required(each(node_selector_term), detail="needs at least one term"))
_weight = between(1, 100)
# Unlike a required term, a preferred one may have values that are not valid label values.
_node_affinity = fields(**{REQUIRED: node_selector, PREFERRED: each(fields(weight=_weight, preference=_term()))})


_keys = each(names.qualified_name)
_namespaces = each(names.dns_label, indexed=False)


def _label_keys(term: Object, *lists: str) -> Problems:
    for name in lists:
        if name in term and "labelSelector" not in term:
            yield forbidden(name, "needs a labelSelector")
        elif name in term:
            yield from under(name, _keys(term[name]))


def _keys_not_in_selector(term: Object) -> Problems:
    """The server adds one expression for each of these keys, so the selector may have that one and no other."""
    if "matchLabelKeys" not in term:
        return
    selector = term.get("labelSelector", {})
    positions = {key: i for i, key in enumerate(term["matchLabelKeys"])}
    uses = Counter(list(selector.get("matchLabels", ())))
    for key in (expression["key"] for expression in selector.get("matchExpressions", ())):
        if key in positions and uses[key]:
            yield invalid(f"[{positions[key]}]", key, "exists in both matchLabelKeys and labelSelector")
        uses[key] += 1


def _matched_and_mismatched(term: Object) -> Problems:
    yield from _label_keys(term, "matchLabelKeys", "mismatchLabelKeys")
    mismatched = set(term.get("mismatchLabelKeys", ()))
    for index, key in enumerate(term.get("matchLabelKeys", ())):
        if key in mismatched:
            yield invalid(f"matchLabelKeys[{index}]", key, "exists in both matchLabelKeys and mismatchLabelKeys")


_pod_term = fields(
    _matched_and_mismatched,
    _keys_not_in_selector,
    lambda term: under("namespace", _namespaces(term.get("namespaces", ()))),
    labelSelector=label_selector,
    namespaceSelector=label_selector,
    topologyKey=all_of(required(), names.qualified_name),
)
_pod_affinity = fields(
    **{REQUIRED: each(_pod_term), PREFERRED: each(fields(weight=_weight, podAffinityTerm=_pod_term))}
)
affinity = fields(nodeAffinity=_node_affinity, podAffinity=_pod_affinity, podAntiAffinity=_pod_affinity)


def _domains_need_strictness(constraint: Object) -> Problems:
    if "minDomains" in constraint and constraint["whenUnsatisfiable"] != "DoNotSchedule":
        yield invalid("minDomains", constraint["minDomains"], "needs whenUnsatisfiable to be DoNotSchedule")


def _distinct_constraints(constraints: list[Object]) -> Problems:
    pairs = [(constraint["topologyKey"], constraint["whenUnsatisfiable"]) for constraint in constraints]
    last = {pair: index for index, pair in enumerate(pairs)}
    return [
        duplicate(f"[{index}].{{topologyKey, whenUnsatisfiable}}", pair)
        for index, pair in enumerate(pairs)
        if index < last[pair]
    ]


def _merged_keys(constraint: Object) -> Problems:
    return [*_label_keys(constraint, "matchLabelKeys"), *_keys_not_in_selector(constraint)]


def _unmerged_keys(constraint: Object) -> Problems:
    """The scheduler reads these keys itself, so the selector may not have them at all."""
    if "matchLabelKeys" not in constraint:
        return
    if "labelSelector" not in constraint:
        yield forbidden("matchLabelKeys", "needs a labelSelector")
    selector = constraint.get("labelSelector", {})
    used = {*selector.get("matchLabels", ()), *(each["key"] for each in selector.get("matchExpressions", ()))}
    for index, key in enumerate(constraint["matchLabelKeys"]):
        yield from under(f"matchLabelKeys[{index}]", names.qualified_name(key))
        if key in used:
            yield invalid(f"matchLabelKeys[{index}]", key, "exists in both matchLabelKeys and labelSelector")


_constraint = fields(
    _domains_need_strictness,
    by_gate("MatchLabelKeysInPodTopologySpreadSelectorMerge", on=_merged_keys, off=_unmerged_keys),
    maxSkew=positive,
    topologyKey=required(),
    whenUnsatisfiable=one_of("DoNotSchedule", "ScheduleAnyway"),
    minDomains=positive,
    nodeAffinityPolicy=one_of("Honor", "Ignore"),
    nodeTaintsPolicy=one_of("Honor", "Ignore"),
    labelSelector=label_selector,
)
topology_spread = all_of(each(_constraint), _distinct_constraints)


def _toleration_agrees(toleration: Object) -> Problems:
    operator = toleration.get("operator", "")
    value = toleration.get("value", "")
    if "key" not in toleration and operator != "Exists":
        yield invalid("operator", operator, "must be Exists when there is no key")
    if "tolerationSeconds" in toleration and toleration.get("effect") != "NoExecute":
        yield invalid("effect", toleration.get("effect", ""), "must be NoExecute when tolerationSeconds is set")
    if operator in ("", "Equal"):
        yield from under("operator", names.label_value(value) if value else ())
    elif operator != "Exists":
        yield unsupported("operator", operator, ("Equal", "Exists"))
    elif value:
        yield invalid("operator", value, "value must be empty when the operator is Exists")


tolerations = each(fields(_toleration_agrees, key=names.qualified_name, effect=unless_empty(one_of(*TAINT_EFFECTS))))
