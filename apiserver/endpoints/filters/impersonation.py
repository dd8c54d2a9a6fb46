"""Lets a user act as another, given the right to."""

from apiserver.auth import impersonation
from apiserver.auth.access import Access
from apiserver.auth.identities import ANONYMOUS
from apiserver.endpoints.messages import Handler, Request, Response


def with_impersonation(handler: Handler, access: Access) -> Handler:
    async def handle(request: Request) -> Response:
        if impersonation.PREFIX in "".join(request.headers) and request.user is not ANONYMOUS:
            await _impersonate(request, access)
        return await handler(request)

    return handle


async def _impersonate(request: Request, access: Access) -> None:
    if wanted := impersonation.impersonated(request.header_list):
        other, rights = wanted
        for right in rights:
            await access.demand(request.user, right)
        request.user = other
        if request.audit:
            request.audit.impersonated = other
