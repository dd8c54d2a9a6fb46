"""Which resources exist, under which names and with which verbs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property

import msgspec

from apiserver.catalog.builtin import DATA, DEFAULT_MINOR, Types, types_of
from apiserver.catalog.schema import Schema
from apiserver.meta import Object

ALL_VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "update", "watch")
_EVERY_MINOR = range(1000)


@dataclass(eq=False, kw_only=True)
class Kind:
    """A type of object that a client may send or receive."""

    api_version: str
    kind: str
    types: Types = types_of(DEFAULT_MINOR)  # noqa: RUF009

    @cached_property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @cached_property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @cached_property
    def schema(self) -> Schema:
        return self.types.of_kind(self.api_version, self.kind)


@dataclass(eq=False, kw_only=True)
class SubresourceInfo(Kind):
    name: str
    verbs: tuple[str, ...] = ("get", "patch", "update")
    # The feature gate without which it is not served.
    gate: str = ""


@dataclass(eq=False, kw_only=True)
class Resource(Kind):
    """One version of a resource."""

    plural: str
    singular: str
    namespaced: bool
    list_kind: str
    # Where its keys are, below the store's prefix. Versions and views of one stored object share it.
    key_prefix: str
    short_names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ALL_VERBS
    subresources: dict[str, SubresourceInfo] = field(default_factory=dict)
    is_custom: bool = False
    # Sent with every answer, for a version that is deprecated.
    warning: str = ""
    # The minor versions of Kubernetes that have it, and the feature gate without which they do not serve it.
    minors: range = _EVERY_MINOR
    gate: str = ""

    @cached_property
    def name(self) -> str:
        """As kubectl spells it: `pods`, `deployments.apps`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @cached_property
    def words(self) -> frozenset[str]:
        """Each name that kubectl takes for it before the first dot."""
        return frozenset((self.plural, self.singular, self.kind.lower(), *self.short_names))

    @cached_property
    def is_stored(self) -> bool:
        return "watch" in self.verbs

    @property
    def openapi_schema(self) -> Object | None:
        """A custom resource's own openAPIV3Schema, for publishing."""
        return None


class Catalog:
    """The resources that one server serves, in the order that discovery gives them."""

    def __init__(self) -> None:
        self._resources: dict[tuple[str, str], Resource] = {}
        # By each name that kubectl takes before the first dot.
        self._by_word: dict[str, tuple[Resource, ...]] = {}
        self._custom_in_version: Counter[str] = Counter()
        # Rises with each change, so that what is derived from the catalog can tell when it is stale.
        self.generation = 0

    def __iter__(self) -> Iterator[Resource]:
        return iter(self._resources.values())

    def copy(self) -> "Catalog":
        other = Catalog()
        other._resources = self._resources.copy()
        other._by_word = self._by_word.copy()
        other._custom_in_version = self._custom_in_version.copy()
        return other

    def add(self, resource: Resource) -> None:
        self._resources[resource.api_version, resource.plural] = resource
        for word in resource.words:
            self._by_word[word] = (*self._by_word.get(word, ()), resource)
        if resource.is_custom:
            self._custom_in_version[resource.api_version] += 1
        self.generation += 1

    def remove(self, resource: Resource) -> None:
        del self._resources[resource.api_version, resource.plural]
        for word in resource.words:
            self._by_word[word] = tuple(each for each in self._by_word[word] if each is not resource)
            if not self._by_word[word]:
                del self._by_word[word]
        if resource.is_custom:
            self._custom_in_version[resource.api_version] -= 1
            if not self._custom_in_version[resource.api_version]:
                del self._custom_in_version[resource.api_version]
        self.generation += 1

    def get(self, api_version: str, plural: str) -> Resource | None:
        return self._resources.get((api_version, plural))

    def for_kind(self, api_version: str, kind: str) -> Resource | None:
        named = self._by_word.get(kind.lower(), ())
        return next((each for each in named if each.kind == kind and each.api_version == api_version), None)

    def has_custom_resources(self, api_version: str) -> bool:
        return api_version in self._custom_in_version

    def find(self, name: str) -> Resource | None:
        """Resolves a name as kubectl does: `pods`, `po`, `Pod`, `deployments.apps`, `deployments.v1.apps`."""
        word, _, qualifier = name.lower().partition(".")
        for resource in self._by_word.get(word, ()):
            if qualifier in ("", resource.group, f"{resource.version}.{resource.group}".rstrip(".")):
                return resource
        return None


@cache
def builtin_resources() -> tuple[Resource, ...]:
    """Those that the default version serves with its default settings."""
    known = known_resources(DEFAULT_MINOR)
    return tuple(each for each in known if DEFAULT_MINOR in each.minors and "beta" not in each.version)


@cache
def known_resources(minor: int) -> tuple[Resource, ...]:
    """The built-in resources of every version, with the types of this one. A Release chooses among them."""
    listed = msgspec.json.decode((DATA / "resources.json").read_bytes())
    return tuple(_resource(api_version, facts, minor) for api_version, entries in listed.items() for facts in entries)


@cache
def metrics_resources(minor: int) -> tuple[Resource, ...]:
    """What metrics-server adds to a cluster."""
    facts = (
        {"plural": "nodes", "kind": "NodeMetrics", "namespaced": False},
        {"plural": "pods", "kind": "PodMetrics", "namespaced": True},
    )
    common = {"verbs": ["get", "list"], "singular": "", "keyPrefix": "metrics"}
    versions = ("v1", "v1beta1") if minor >= 37 else ("v1beta1",)
    return tuple(
        _resource(f"metrics.k8s.io/{version}", {**each, **common}, minor) for version in versions for each in facts
    )


def _resource(api_version: str, facts: Object, minor: int) -> Resource:
    subresources = [
        SubresourceInfo(
            name=entry["name"],
            api_version=entry.get("apiVersion", api_version),
            kind=entry.get("kind", facts["kind"]),
            types=types_of(minor),
            verbs=tuple(entry.get("verbs", SubresourceInfo.verbs)),
            gate=entry.get("gate", ""),
        )
        for entry in facts.get("subresources", ())
        if entry.get("since", minor) <= minor
    ]
    return Resource(
        api_version=api_version,
        kind=facts["kind"],
        plural=facts["plural"],
        singular=facts.get("singular", facts["kind"].lower()),
        namespaced=facts["namespaced"],
        list_kind=facts["kind"] + "List",
        key_prefix=facts.get("keyPrefix") or facts["plural"],
        short_names=tuple(facts.get("shortNames", ())),
        categories=tuple(facts.get("categories", ())),
        verbs=tuple(facts.get("verbs", ALL_VERBS)),
        warning=facts.get("warning", "") if facts.get("warnsSince", minor) <= minor else "",
        types=types_of(minor),
        minors=range(facts.get("since", 0), facts.get("until", _EVERY_MINOR[-1]) + 1),
        gate=facts.get("gate", ""),
        subresources={subresource.name: subresource for subresource in subresources},
    )
