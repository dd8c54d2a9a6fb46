"""Decides by rules and selectors whether a webhook, a policy or a binding applies to a write."""

from collections.abc import Sequence

from apiserver.admission.review import Review
from apiserver.catalog.resources import Resource
from apiserver.meta import Object
from apiserver.meta.selectors import from_object, matches_labels


class Criteria:
    def __init__(self, stated: Object, rules: Sequence[Object] | None) -> None:
        """With None for `rules`, every resource is included."""
        self._included = rules
        self._excluded = stated.get("excludeResourceRules", ())
        self._takes_equivalents = stated.get("matchPolicy") == "Equivalent"
        self._namespaces = from_object(stated.get("namespaceSelector", {}))
        self._objects = from_object(stated.get("objectSelector", {}))

    async def match(self, review: Review) -> Resource | None:
        """The version of the resource in which the write is to be shown, or None if it is of no concern."""
        version = review.attributes.resource if self._included is None else self._version_among(self._included, review)
        if version is None or self._version_among(self._excluded, review):
            return None
        # The options of a CONNECT have no metadata, and match no selector.
        objects = [obj for obj in (review.attributes.new, review.attributes.old) if obj and "metadata" in obj]
        states = (obj["metadata"].get("labels") for obj in objects)
        if self._objects and not any(matches_labels(self._objects, labels) for labels in states):
            return None
        is_selected_by_namespace = self._namespaces and (review.namespace or review.is_namespace)
        if is_selected_by_namespace and not matches_labels(self._namespaces, await review.namespace_labels()):
            return None
        return version

    def _version_among(self, rules: Sequence[Object], review: Review) -> Resource | None:
        own = review.attributes.resource
        candidates = [rule for rule in rules if _covers_request(rule, review)]
        if any(_covers_version(rule, own) for rule in candidates):
            return own
        if not self._takes_equivalents:
            return None
        return next((o for rule in candidates for o in review.equivalents if _covers_version(rule, o)), None)


def _lists(rule: Object, field: str, value: str) -> bool:
    return value in rule.get(field, ()) or "*" in rule.get(field, ())


def _covers_version(rule: Object, resource: Resource) -> bool:
    return _lists(rule, "apiGroups", resource.group) and _lists(rule, "apiVersions", resource.version)


def _covers_request(rule: Object, review: Review) -> bool:
    attributes = review.attributes
    parts = (text.partition("/") for text in rule.get("resources", ()))
    return (
        any(
            parent in ("*", attributes.resource.plural) and child in ("*", attributes.subresource)
            for parent, _, child in parts
        )
        and _lists(rule, "operations", review.attributes.operation)
        and rule.get("scope", "*") in ("*", "Namespaced" if attributes.resource.namespaced else "Cluster")
        and ("resourceNames" not in rule or review.name in rule["resourceNames"])
    )
