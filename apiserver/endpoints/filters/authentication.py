"""Finds out who sent a request, or answers 401."""

import base64

from apiserver.auth.access import Access
from apiserver.endpoints.messages import TOKEN_SUBPROTOCOL, Handler, Request, Response
from apiserver.meta import errors


def with_authentication(handler: Handler, access: Access) -> Handler:
    async def handle(request: Request) -> Response:
        if "sec-websocket-protocol" in request.headers and request.upgrade_to == "websocket":
            _take_token_from_subprotocol(request)
        request.user = await access.authenticate(request, request.info)
        return await handler(request)

    return handle


def _take_token_from_subprotocol(request: Request) -> None:
    """A browser cannot set a WebSocket's headers, so it offers its token as a subprotocol, beside a real one."""
    offers = [each for each in request.tokens("sec-websocket-protocol") if each.startswith(TOKEN_SUBPROTOCOL)]
    if not offers or "authorization" in request.headers:
        return
    if len(offers) > 1 or not request.subprotocols:
        raise errors.unauthorized()
    encoded = offers[0].removeprefix(TOKEN_SUBPROTOCOL)
    try:
        token = base64.b64decode(encoded + "=" * (-len(encoded) % 4), b"-_", validate=True).decode()
    except ValueError:
        raise errors.unauthorized() from None
    request.headers["authorization"] = f"Bearer {token}"
