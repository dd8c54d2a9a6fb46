"""Finds out who sent a request, or answers 401."""

from apiserver.auth.access import Access
from apiserver.auth.identities import ANONYMOUS
from apiserver.endpoints.messages import Handler, Request, Response

_EXTRA_SPACE = '299 - "the Authorization header is ignored, since it has extra space before the bearer token"'


def with_authentication(handler: Handler, access: Access) -> Handler:
    front_proxies = access.credentials and access.credentials.front_proxies

    async def handle(request: Request) -> Response:
        request.user = await access.authenticator.user_of(request, request.info)
        if request.user is ANONYMOUS and request.headers.get("authorization", "").lower().startswith("bearer  "):
            request.response_headers.append(("Warning", _EXTRA_SPACE))
        if front_proxies:
            request.identity_headers = frozenset(filter(front_proxies.reads, request.headers))
        return await handler(request)

    return handle
