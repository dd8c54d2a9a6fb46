"""What the rules of a role permit, and whether some rules hold all that others grant."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from apiserver.meta import Object, errors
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


def _has_name(rule: Object, name: str) -> bool:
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
    group = info.group
    resource = full_resource(info)
    name = info.name
    for rule in rules:
        if (
            _has_resource(rule, resource)
            and _has_verb(rule, verb)
            and _has_group(rule, group)
            and _has_name(rule, name)
        ):
            return True
    return False


_ON_RESOURCES = ("verbs", "apiGroups", "resources", "resourceNames")
_ON_URLS = ("verbs", "nonResourceURLs")
# Combinations of sets of rules, which take about a second. Real roles need a few hundred.
_MOST_STEPS = 2_000_000


class _Holders:
    """For each value of each field, the set of rules that hold it: a number with a bit for each rule."""

    def __init__(self, rules: Sequence[Object]) -> None:
        self._by_value: dict[tuple[str, str], int] = defaultdict(int)
        self._of_any_name = 0
        self._by_url_prefix: dict[str, int] = defaultdict(int)
        for index, rule in enumerate(rules):
            bit = 1 << index
            for field in (*_ON_RESOURCES, "nonResourceURLs"):
                for value in rule.get(field) or ():
                    self._by_value[field, value] |= bit
            if "resourceNames" not in rule:
                self._of_any_name |= bit
            for url in rule.get("nonResourceURLs", ()):
                if url.endswith("*"):
                    self._by_url_prefix[url.rstrip("*")] |= bit
        self._prefix_lengths = {len(prefix) for prefix in self._by_url_prefix}

    def of(self, field: str, value: str | None) -> int:
        """None asks for every name."""
        if value is None:
            return self._of_any_name
        holders = self._by_value.get((field, value), 0)
        if field == "resourceNames":
            return holders | self._of_any_name
        if field == "nonResourceURLs":
            for length in self._prefix_lengths:
                holders |= self._by_url_prefix.get(value[:length], 0)
            return holders
        if field == "resources" and "/" in value:
            holders |= self._by_value.get((field, f"*/{value.partition('/')[2]}"), 0)
        return holders | self._by_value.get((field, "*"), 0)


def first_not_held(held: Sequence[Object], granted: Iterable[Object]) -> str:
    """Describes one right that `granted` gives and `held` lacks. Empty if there is none. Raises a 413."""
    holders = _Holders(held)
    steps = 0
    for stated in granted:
        rule = {"resourceNames": [None], **stated}
        for fields in (_ON_RESOURCES, _ON_URLS):
            # A rule grants the product of its lists, which can be vast. Values that the same rules hold count as one.
            # By the set of rules that hold it, this has an example of a combination of the fields so far.
            examples: dict[int, tuple[str | None, ...]] = {-1: ()}
            for field in fields:
                values = {holders.of(field, value): value for value in rule.get(field) or ()}
                steps += len(examples) * len(values) * (1 + len(held) // 1000)
                if steps > _MOST_STEPS:
                    raise errors.too_large("these rules are too intricate to compare with the rights of their writer")
                examples = {
                    so_far & more: (*example, value)
                    for so_far, example in examples.items()
                    for more, value in values.items()
                }
            if lacking := examples.get(0):
                return quote(
                    {field: [value] for field, value in zip(fields, lacking, strict=True) if value is not None}
                )
    return ""
