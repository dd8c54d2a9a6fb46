"""A policy can reveal its parameters in its messages, so whoever names them must be able to read them."""

from apiserver.apis.shared.admission import resource_for
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.problems import forbidden, quote
from apiserver.meta.requests import RequestInfo


async def confirm_readable(
    context: Context, attributes: Attributes, field: str, param_kind: Object, where: Object
) -> None:
    """A kind that is not served yet could turn out to be any, and then it takes the right to read everything."""
    resource = resource_for(context.client.catalog, param_kind)
    info = RequestInfo(
        verb="get",
        path="",
        group=resource.group if resource else "*",
        resource=resource.plural if resource else "*",
        namespace=where.get("namespace", "*"),
        name=where.get("name", "*"),
    )
    if not await context.access.allows(attributes.user, info):
        why = f'user {quote(attributes.user.name)} must have "get" permission on the parameters ({info.resource})'
        raise errors.invalid(
            attributes.resource.group, attributes.resource.kind, attributes.name, [forbidden(field, why)]
        )
