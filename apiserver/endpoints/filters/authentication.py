"""Finds out who sent a request, or answers 401."""

from collections.abc import Awaitable

from apiserver.auth.access import Access
from apiserver.auth.identities import ANONYMOUS
from apiserver.auth.request_header import RequestHeaders
from apiserver.endpoints.messages import Handler, Request, Response

_EXTRA_SPACE = '299 - "the Authorization header is ignored, since it has extra space before the bearer token"'


def with_authentication(handler: Handler, access: Access) -> Handler:
    authenticator = access.authenticator
    if access.credentials and access.credentials.front_proxies:
        handler = _with_identity_headers(handler, access.credentials.front_proxies)

    def handle(request: Request) -> Awaitable[Response]:
        user = authenticator.user_at_hand(request)
        if user is None:
            return after_verifying(request)
        request.user = user
        return handler(request)

    async def after_verifying(request: Request) -> Response:
        request.user = await authenticator.user_of(request, request.info)
        if request.user is ANONYMOUS and request.headers.get("authorization", "").lower().startswith("bearer  "):
            request.response_headers.append(("Warning", _EXTRA_SPACE))
        return await handler(request)

    return handle


def _with_identity_headers(handler: Handler, front_proxies: RequestHeaders) -> Handler:
    def handle(request: Request) -> Awaitable[Response]:
        request.identity_headers = frozenset(filter(front_proxies.reads, map(str.lower, request.headers)))
        return handler(request)

    return handle
