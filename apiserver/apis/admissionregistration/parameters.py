"""A policy can reveal its parameters in its messages, so whoever names them must be able to read them."""

from apiserver.catalog.resources import Resource
from apiserver.meta import Object, errors
from apiserver.meta.problems import forbidden, quote
from apiserver.meta.requests import RequestInfo
from apiserver.registry.calls import Attempt
from apiserver.registry.strategy import Context

POLICIES = "validatingadmissionpolicies.admissionregistration.k8s.io"


def resource_for(context: Context, param_kind: Object) -> Resource | None:
    found = context.client.registry.catalog.for_kind(param_kind.get("apiVersion", ""), param_kind.get("kind", ""))
    return found if found and found.is_stored else None


async def confirm_readable(context: Context, attempt: Attempt, field: str, param_kind: Object, where: Object) -> None:
    """A kind that is not served yet could turn out to be any, and then it takes the right to read everything."""
    call, resource = attempt.call, resource_for(context, param_kind)
    info = RequestInfo(
        verb="get",
        path="",
        group=resource.group if resource else "*",
        resource=resource.plural if resource else "*",
        namespace=where.get("namespace", "*"),
        name=where.get("name", "*"),
    )
    if not await context.access.allows(call.user, info):
        why = f'user {quote(call.user.name)} must have "get" permission on the parameters ({info.resource})'
        raise errors.invalid(call.resource.group, call.resource.kind, attempt.name, [forbidden(field, why)])
