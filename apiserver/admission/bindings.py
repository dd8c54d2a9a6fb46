"""What validating and mutating policies share: which writes a policy and its bindings match, and their parameters."""

from collections import defaultdict
from functools import partial

from apiserver.admission.criteria import Criteria
from apiserver.admission.review import Review
from apiserver.apis.shared import admission
from apiserver.apis.shared.admission import resource_for, scope_of
from apiserver.apis.shared.expressions import Scope
from apiserver.catalog.resources import Resource
from apiserver.cel.budget import metered
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.problems import quote
from apiserver.meta.selectors import selector_text

# No policy applies to these or to the review APIs, so that a broken policy can always be diagnosed and removed.
_EXEMPT_RESOURCES = (admission.POLICIES, admission.BINDINGS, admission.MUTATING_POLICIES, admission.MUTATING_BINDINGS)


def is_exempt(resource: Resource) -> bool:
    return resource.name in _EXEMPT_RESOURCES or resource.group in admission.REVIEW_GROUPS


class Policy:
    def __init__(self, obj: Object) -> None:
        self.name = obj["metadata"]["name"]
        self.spec = obj["spec"]
        self.fails_open = self.spec["failurePolicy"] == "Ignore"
        constraints = self.spec.get("matchConstraints", {})
        self.criteria = Criteria(constraints, constraints.get("resourceRules", ()))
        self._scope: Scope | None = None

    async def scope(self) -> Scope:
        """Long variables are compiled in a thread."""
        if self._scope is None:
            self._scope = await metered(partial(scope_of, self.spec))
        return self._scope

    def misconfiguration(self, context: Context) -> str:
        kind = self.spec.get("paramKind")
        if kind and not resource_for(context.client.catalog, kind):
            return f"failed to configure policy: no paramKind {quote(kind)} is served"
        return ""


class Binding:
    def __init__(self, obj: Object) -> None:
        self.name = obj["metadata"]["name"]
        self.spec = obj["spec"]
        narrowing = self.spec.get("matchResources", {})
        self.criteria = Criteria(narrowing, narrowing.get("resourceRules"))

    async def parameters(self, review: Review, policy: Policy) -> list[Object | None] | str:
        """Returns the param objects, for each of which the policy runs once. A string is the binding's error."""
        kind = policy.spec.get("paramKind")
        reference = self.spec.get("paramRef")
        resource = kind and resource_for(review.context.client.catalog, kind)
        if not resource or reference is None:
            return [None]
        namespace = reference.get("namespace") or (review.namespace if resource.namespaced else "")
        if bool(namespace) != resource.namespaced:
            must = "must" if resource.namespaced else "must not"
            return f"failed to configure binding: paramRef.namespace {must} be given for {resource.name} here"
        found = await _find(review.context, resource, namespace, reference)
        if not found and reference.get("parameterNotFoundAction") == "Deny":
            return "failed to configure binding: no params found for policy binding with `Deny` parameterNotFoundAction"
        return [*found]


def by_policy(bindings: list[Object]) -> dict[str, list[Binding]]:
    grouped = defaultdict(list)
    for binding in bindings:
        grouped[binding["spec"].get("policyName", "")].append(Binding(binding))
    return dict(grouped)


async def _find(context: Context, resource: Resource, namespace: str, reference: Object) -> list[Object]:
    versioned = f"{resource.plural}.{resource.version}.{resource.group}".rstrip(".")
    if "name" in reference:
        found = await context.client.recent(versioned, reference["name"], namespace)
        return [found] if found else []
    labels = selector_text(reference.get("selector", {}))
    return await context.client.select(versioned, namespace, labels=labels)
