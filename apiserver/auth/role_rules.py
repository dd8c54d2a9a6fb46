"""A short way to write the rules of the default roles. Each argument is a list of words."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from apiserver.meta import Object
from apiserver.meta.features import Features

READ = "get list watch"
WRITE = "create delete deletecollection patch update"
ALL = "create delete deletecollection get list patch update watch"


def rule(verbs: str, groups: str, resources: str, *, names: str = "") -> Object:
    """The group whose name is empty is written as `core`."""
    api_groups = ["" if group == "core" else group for group in groups.split()]
    made = {"verbs": verbs.split(), "apiGroups": api_groups, "resources": resources.split()}
    return {**made, "resourceNames": names.split()} if names else made


def urls(paths: str, verbs: str = "get") -> Object:
    return {"verbs": verbs.split(), "nonResourceURLs": paths.split()}


class Conditional(NamedTuple):
    """Rules that only some clusters have."""

    applies: Callable[[Features], bool]
    rules: tuple["Object | Conditional", ...]


Rules = list[Object | Conditional]


def with_gate(gate: str, *rules: Object | Conditional) -> Conditional:
    return Conditional(lambda features: features.has(gate), rules)


def since(minor: int, *rules: Object | Conditional) -> Conditional:
    return Conditional(lambda features: features.minor >= minor, rules)


def before(minor: int, *rules: Object | Conditional) -> Conditional:
    return Conditional(lambda features: features.minor < minor, rules)


def rules_for(features: Features, stated: Iterable[Object | Conditional]) -> list[Object]:
    found: list[Object] = []
    for each in stated:
        if not isinstance(each, Conditional):
            found.append(each)
        elif each.applies(features):
            found += rules_for(features, each.rules)
    return found


RECORD_EVENTS = rule("create patch update", "core events.k8s.io", "events")


BIND_CLAIMS = with_gate(
    "DRAResourceClaimGranularStatusAuthorization", rule("patch update", "resource.k8s.io", "resourceclaims/binding")
)
# The rules got a gate of their own in 1.35.
READ_TAINT_RULES = Conditional(
    lambda features: features.has("DRADeviceTaintRules" if features.minor >= 35 else "DRADeviceTaints"),
    (rule(READ, "resource.k8s.io", "devicetaintrules"),),
)
