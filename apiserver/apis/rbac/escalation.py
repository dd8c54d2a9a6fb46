"""Nobody grants a right that they do not hold, unless they have the verb `escalate` or `bind`."""

import asyncio

from apiserver.attributes import Attributes
from apiserver.auth.policy_rules import first_not_held
from apiserver.auth.rbac import GROUP
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.checks import at
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import MASTERS

EVERYTHING: list[Object] = [
    {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]},
    {"verbs": ["*"], "nonResourceURLs": ["*"]},
]
_PLURALS = {"Role": "roles", "ClusterRole": "clusterroles"}
_HOUSEKEEPING = ("ownerReferences", "finalizers", "managedFields", "selfLink")


async def check_role(context: Context, attributes: Attributes) -> None:
    plural = attributes.resource.plural
    if _is_exempt(attributes) or await _may(context, attributes, "escalate", plural, attributes.request_name):
        return
    await _confirm_held(context, attributes, at(attributes.new, "rules") or [])
    # Selectors can gather the rules of any role.
    if any(at(role, "aggregationRule", "clusterRoleSelectors") for role in (attributes.new, attributes.old)):
        await _confirm_held(context, attributes, EVERYTHING)


async def check_binding(context: Context, attributes: Attributes) -> None:
    reference = at(attributes.new, "roleRef")
    plural = _PLURALS.get(reference["kind"])
    name = reference["name"]
    # Validation refuses a reference that is incomplete.
    if not plural or not name or _is_exempt(attributes) or await _may(context, attributes, "bind", plural, name):
        return
    role = await context.client.recent(f"{plural}.{GROUP}", name, attributes.namespace if plural == "roles" else "")
    if role is None:
        error = errors.not_found(attributes.resource, name)
        error.message = f"{plural}.{GROUP} {quote(name)} not found"
        raise error
    await _confirm_held(context, attributes, role["rules"] or [])


def _is_exempt(attributes: Attributes) -> bool:
    """A garbage collector edits owners and finalizers, and need not hold what the object grants."""
    if MASTERS in attributes.user.groups:
        return True
    return bool(attributes.new and attributes.old and _substance(attributes.new) == _substance(attributes.old))


def _substance(obj: Object) -> Object:
    return {**obj, "metadata": {key: value for key, value in obj["metadata"].items() if key not in _HOUSEKEEPING}}


async def _may(context: Context, attributes: Attributes, verb: str, plural: str, name: str) -> bool:
    info = RequestInfo(verb=verb, path="", resource=plural, group=GROUP, namespace=attributes.namespace, name=name)
    return await context.access.allows(attributes.user, info)


async def _confirm_held(context: Context, attributes: Attributes, granted: list[Object]) -> None:
    rights = await context.access.rbac.rights(attributes.user, attributes.namespace)
    # The writer's own roles may be large even if this one is small.
    if lacking := await asyncio.to_thread(first_not_held, rights.rules, granted):
        why = (
            f"user {quote(attributes.user.name)} is attempting to grant RBAC permissions not currently held: {lacking}"
        )
        raise errors.forbidden(attributes.resource, attributes.name, why)
