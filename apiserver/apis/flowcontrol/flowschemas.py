"""FlowSchemas. `flowcontrol` acts on them."""

from apiserver.apis.flowcontrol.initial import MANDATORY, SCHEMA_SPECS
from apiserver.apis.flowcontrol.shared import FlowControlStrategy
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, between, each, fields, matches, one_of, required
from apiserver.meta.conditions import condition
from apiserver.meta.problems import Problems, forbidden, invalid, missing, unsupported
from apiserver.registry.tables import AGE, NAME, NONE, Column, Table, value_at
from apiserver.registry.validation import Validation

_VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch")
_SUBJECT_FIELDS = {"User": "user", "Group": "group", "ServiceAccount": "serviceAccount"}


def _wildcard_or(check: Check = lambda _: ()) -> Check:
    def check_list(items: list[str]) -> Problems:
        if "*" not in items:
            return check(items)
        return [invalid("", items, "if '*' is present, it must be the only item")] if len(items) > 1 else ()

    return check_list


_verbs = required(_wildcard_or(lambda verbs: [unsupported("", verbs, _VERBS)] if set(verbs) - set(_VERBS) else ()))
_url = matches(r"(?:/[^/ *]+)*(?:/\*?)?(?<=.)", "must be a path with no spaces or '//', and '*' only as its last part")
_subject_details = {
    "user": fields(name=required()),
    "group": fields(name=required()),
    "serviceAccount": fields(
        name=required(lambda name: () if name == "*" else names.dns_subdomain(name)),
        namespace=required(names.dns_label),
    ),
}
_subjects = {name: fields(**{name: required(check)}) for name, check in _subject_details.items()}


def _subject(subject: Object) -> Problems:
    if not (own := _SUBJECT_FIELDS.get(subject["kind"])):
        yield unsupported("kind", subject["kind"], sorted(_SUBJECT_FIELDS))
        return
    yield from _subjects[own](subject)
    for other in _subject_details:
        if other != own and other in subject:
            yield forbidden(other, f"may not be set when the kind is {subject['kind']}")


def _has_scope(rule: Object) -> Problems:
    if not rule["namespaces"] and "clusterScope" not in rule:
        yield missing("namespaces", "a rule that is not for the cluster scope needs at least one namespace")


def _matches_something(rule: Object) -> Problems:
    if "resourceRules" not in rule and "nonResourceRules" not in rule:
        yield missing("", "needs resourceRules or nonResourceRules")


def _keeps_to_reserved_names(obj: Object) -> Problems:
    name = obj["metadata"].get("name", "")
    spec = obj["spec"]
    if name in MANDATORY and spec != SCHEMA_SPECS[name]:
        yield invalid("spec", spec, f"the spec of '{name}' is fixed")
    if spec["matchingPrecedence"] == 1 and name != "exempt":
        yield invalid("spec.matchingPrecedence", 1, "only the schema named 'exempt' may come first")


_resource_rule = fields(
    _has_scope,
    verbs=_verbs,
    apiGroups=required(_wildcard_or()),
    resources=required(_wildcard_or()),
    namespaces=_wildcard_or(each(names.dns_label)),
)
_rule = fields(
    _matches_something,
    subjects=required(each(_subject)),
    resourceRules=each(_resource_rule),
    nonResourceRules=each(fields(verbs=_verbs, nonResourceURLs=required(_wildcard_or(each(_url))))),
)
_FLOW_SCHEMA = fields(
    _keeps_to_reserved_names,
    spec=fields(
        matchingPrecedence=between(1, 10_000),
        distinguisherMethod=fields(type=one_of("ByNamespace", "ByUser")),
        priorityLevelConfiguration=fields(name=required(names.dns_subdomain)),
        rules=each(_rule),
    ),
)


class FlowSchemas(FlowControlStrategy):
    table = Table(
        NAME,
        Column("PriorityLevel", value_at("spec.priorityLevelConfiguration.name")),
        Column("MatchingPrecedence", value_at("spec.matchingPrecedence")),
        Column("DistinguisherMethod", value_at("spec.distinguisherMethod.type", NONE)),
        AGE,
        Column("MissingPL", lambda obj, _: condition(obj, "Dangling").get("status", "?")),
    )
    validation = Validation(_FLOW_SCHEMA)

    def default(self, obj: Object) -> None:
        obj["spec"]["matchingPrecedence"] = obj["spec"]["matchingPrecedence"] or 1000


STRATEGY = FlowSchemas
