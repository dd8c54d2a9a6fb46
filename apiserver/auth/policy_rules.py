"""What the rules of a role permit, and whether some rules hold all that others grant."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from apiserver.meta import Object
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo


def _has_verb(rule: Object, verb: str) -> bool:
    verbs = rule["verbs"] or ()
    return verb in verbs or "*" in verbs


def _has_group(rule: Object, group: str) -> bool:
    groups = rule.get("apiGroups", ())
    return group in groups or "*" in groups


def _has_resource(rule: Object, resource: str) -> bool:
    """`*/scale` stands for that subresource of any parent. There is no `pods/*`."""
    resources = rule.get("resources", ())
    if resource in resources or "*" in resources:
        return True
    return "/" in resource and f"*/{resource.partition('/')[2]}" in resources


def _has_name(rule: Object, name: str | None) -> bool:
    """None asks for every name."""
    return "resourceNames" not in rule or name in rule["resourceNames"]


def _has_url(rule: Object, path: str) -> bool:
    urls = rule.get("nonResourceURLs", ())
    return path in urls or any(url.endswith("*") and path.startswith(url.rstrip("*")) for url in urls)


def full_resource(info: RequestInfo) -> str:
    return f"{info.resource}/{info.subresource}" if info.subresource else info.resource


def is_for_path(info: RequestInfo) -> bool:
    return bool(info.path and not info.resource)


def permit(rules: Iterable[Object], info: RequestInfo) -> bool:
    verb = info.verb
    if is_for_path(info):
        return any(_has_verb(rule, verb) and _has_url(rule, info.path) for rule in rules)
    group, resource, name = info.group, full_resource(info), info.name
    for rule in rules:
        if _has_resource(rule, resource) and _has_verb(rule, verb) and _has_group(rule, group):  # noqa: SIM102
            if _has_name(rule, name):
                return True
    return False


_Test = Callable[[Object, Any], bool]
_ON_RESOURCES: dict[str, _Test] = {
    "verbs": _has_verb,
    "apiGroups": _has_group,
    "resources": _has_resource,
    "resourceNames": _has_name,
}
_ON_URLS: dict[str, _Test] = {"verbs": _has_verb, "nonResourceURLs": _has_url}


def first_not_held(held: Sequence[Object], granted: Iterable[Object]) -> str:
    """Describes one right that `granted` gives and `held` lacks. Empty if there is none."""
    for rule in granted:
        for tests in (_ON_RESOURCES, _ON_URLS):
            if right := _gap(held, {"resourceNames": [None], **rule}, tests):
                return quote({field: [value] for field, value in zip(tests, right, strict=True) if value is not None})
    return ""


def _gap(held: Sequence[Object], rule: Object, tests: dict[str, _Test]) -> tuple[str | None, ...] | None:
    """A rule grants the product of its lists, which can be vast. Values that the same rules hold count as one."""
    # By the set of rules that hold it, a bit for each: an example of a combination of the fields so far.
    examples: dict[int, tuple[str | None, ...]] = {-1: ()}
    for field, holds in tests.items():
        values = {
            sum(1 << index for index, own in enumerate(held) if holds(own, value)): value
            for value in dict.fromkeys(rule.get(field) or ())
        }
        examples = {
            holders & more: (*example, value) for holders, example in examples.items() for more, value in values.items()
        }
    return examples.get(0)
