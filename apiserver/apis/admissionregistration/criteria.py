"""The rules, selectors and conditions by which webhooks and policies choose their requests."""

from collections.abc import Iterable

from apiserver.meta import Object, names
from apiserver.meta.checks import Check, all_of, each, fields, holds, max_items, one_of, required, unique
from apiserver.meta.problems import Problems, invalid
from apiserver.meta.selectors import label_selector

MOST_CONDITIONS = 64
failure_policy = one_of("Fail", "Ignore")
SELECTION: dict[str, Check] = {
    "matchPolicy": one_of("Equivalent", "Exact"),
    "namespaceSelector": label_selector,
    "objectSelector": label_selector,
}
_lone_wildcard = holds(lambda items: len(items) == 1 or "*" not in items, "'*' must be the only item")


def _no_overlap(resources: list[str]) -> Problems:
    earlier: set[str] = set()
    for index, resource in enumerate(resources):
        parent, slash, subresource = resource.partition("/")
        if slash and earlier & {f"{parent}/*", f"*/{subresource}"}:
            yield invalid(f"[{index}]", resource, "an earlier wildcard covers it")
        earlier.add(resource)
    whole = [resource for resource in resources if resource and "/" not in resource]
    # Upstream lets other resources stand before a '*', and stored configurations rely on that.
    if ("*/*" in earlier and len(resources) > 1) or ("*" in earlier and whole[-1] != "*"):
        yield invalid("", resources, "a wildcard may not go with resources that it covers")


rule = fields(
    operations=required(_lone_wildcard, each(one_of("*", "CONNECT", "CREATE", "DELETE", "UPDATE"))),
    apiGroups=required(_lone_wildcard),
    apiVersions=required(_lone_wildcard, each(required())),
    resources=required(_no_overlap, each(required())),
    resourceNames=all_of(each(names.path_segment), unique()),
    scope=one_of("*", "Cluster", "Namespaced"),
)
match_resources = fields(resourceRules=each(rule), excludeResourceRules=each(rule), **SELECTION)


def match_conditions(expression: Check) -> Check:
    condition = fields(name=required(names.qualified_name), expression=expression)
    return all_of(max_items(MOST_CONDITIONS), unique("name"), each(condition))


def default_selection(criteria: Object, rule_lists: Iterable[str] = ("resourceRules", "excludeResourceRules")) -> None:
    criteria.setdefault("matchPolicy", "Equivalent")
    criteria.setdefault("namespaceSelector", {})
    criteria.setdefault("objectSelector", {})
    for name in rule_lists:
        for item in criteria.get(name, ()):
            item.setdefault("scope", "*")
