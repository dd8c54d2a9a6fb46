"""Decides by rules and selectors whether a webhook, a policy or a binding applies to a write."""

from collections.abc import Sequence

from apiserver.admission.review import Action, Review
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

    def _rules_for(self, action: Action) -> tuple[list[Object], list[Object]]:
        """The rules that include the action, and those that exclude it, in some API version."""
        included = [rule for rule in self._included or () if _covers_action(rule, action)]
        return included, [rule for rule in self._excluded if _covers_action(rule, action)]

    def may_match(self, action: Action) -> bool:
        return self._included is None or bool(self._rules_for(action)[0])

    async def match(self, review: Review) -> Resource | None:
        """The version of the resource in which the write is to be shown, or None if it is of no concern."""
        included, excluded = self._rules_for(review.action)
        version = review.attributes.resource if self._included is None else self._version_among(included, review)
        if version is None or (excluded and self._version_among(excluded, review)):
            return None
        if self._objects and not self._selects_an_object(review):
            return None
        is_selected_by_namespace = self._namespaces and (review.namespace or review.is_namespace)
        if is_selected_by_namespace and not matches_labels(self._namespaces, await review.namespace_labels()):
            return None
        return version

    def _selects_an_object(self, review: Review) -> bool:
        # The options of a CONNECT have no metadata, and match no selector.
        objects = [obj for obj in (review.attributes.new, review.attributes.old) if obj and "metadata" in obj]
        return any(matches_labels(self._objects, obj["metadata"].get("labels")) for obj in objects)

    def _version_among(self, rules: list[Object], review: Review) -> Resource | None:
        own = review.attributes.resource
        candidates = [rule for rule in rules if "resourceNames" not in rule or review.name in rule["resourceNames"]]
        for rule in candidates:
            if _covers_version(rule, own):
                return own
        if not self._takes_equivalents:
            return None
        return next((o for rule in candidates for o in review.equivalents if _covers_version(rule, o)), None)


def _lists(rule: Object, field: str, value: str) -> bool:
    return value in rule.get(field, ()) or "*" in rule.get(field, ())


def _covers_version(rule: Object, resource: Resource) -> bool:
    return _lists(rule, "apiGroups", resource.group) and _lists(rule, "apiVersions", resource.version)


def _covers_action(rule: Object, action: Action) -> bool:
    parts = (text.partition("/") for text in rule.get("resources", ()))
    return (
        any(parent in ("*", action.plural) and child in ("*", action.subresource) for parent, _, child in parts)
        and _lists(rule, "operations", action.operation)
        and rule.get("scope", "*") in ("*", "Namespaced" if action.is_namespaced else "Cluster")
    )
