"""Nobody grants a right that they do not hold, unless they have the verb `escalate` or `bind`."""

from apiserver.auth.policy_rules import first_not_held
from apiserver.auth.rbac import GROUP
from apiserver.meta import Object, errors
from apiserver.meta.checks import at
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import MASTERS
from apiserver.registry.calls import Attempt
from apiserver.registry.strategy import Context

EVERYTHING: list[Object] = [
    {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]},
    {"verbs": ["*"], "nonResourceURLs": ["*"]},
]
_PLURALS = {"Role": "roles", "ClusterRole": "clusterroles"}
_HOUSEKEEPING = ("ownerReferences", "finalizers", "managedFields", "selfLink")


async def check_role(context: Context, attempt: Attempt) -> None:
    call = attempt.call
    if _is_exempt(attempt) or await _may(context, attempt, "escalate", call.resource.plural, call.name):
        return
    await _confirm_held(context, attempt, at(attempt.new, "rules") or [])
    # Selectors can gather the rules of any role.
    if any(at(role, "aggregationRule", "clusterRoleSelectors") for role in (attempt.new, attempt.old)):
        await _confirm_held(context, attempt, EVERYTHING)


async def check_binding(context: Context, attempt: Attempt) -> None:
    call, reference = attempt.call, at(attempt.new, "roleRef")
    plural, name = _PLURALS.get(reference["kind"]), reference["name"]
    # Validation refuses a reference that is incomplete.
    if not plural or not name or _is_exempt(attempt) or await _may(context, attempt, "bind", plural, name):
        return
    role = await context.client.recent(f"{plural}.{GROUP}", name, call.namespace if plural == "roles" else "")
    if role is None:
        error = errors.not_found(call.resource, name)
        error.message = f"{plural}.{GROUP} {quote(name)} not found"
        raise error
    await _confirm_held(context, attempt, role["rules"] or [])


def _is_exempt(attempt: Attempt) -> bool:
    """A garbage collector edits owners and finalizers, and need not hold what the object grants."""
    if MASTERS in attempt.call.user.groups:
        return True
    return bool(attempt.new and attempt.old and _substance(attempt.new) == _substance(attempt.old))


def _substance(obj: Object) -> Object:
    return {**obj, "metadata": {key: value for key, value in obj["metadata"].items() if key not in _HOUSEKEEPING}}


async def _may(context: Context, attempt: Attempt, verb: str, plural: str, name: str) -> bool:
    call = attempt.call
    info = RequestInfo(verb=verb, path="", resource=plural, group=GROUP, namespace=call.namespace, name=name)
    return await context.access.allows(call.user, info)


async def _confirm_held(context: Context, attempt: Attempt, granted: list[Object]) -> None:
    call = attempt.call
    rights = await context.access.rbac.rights(call.user, call.namespace)
    if lacking := first_not_held(rights.rules, granted):
        why = f"user {quote(call.user.name)} is attempting to grant RBAC permissions not currently held: {lacking}"
        raise errors.forbidden(call.resource, attempt.name, why)
