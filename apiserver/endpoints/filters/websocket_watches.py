"""Carries a watch over a WebSocket if the client asks for one. To the faults below, it is a watch like any other."""

from collections.abc import Awaitable

from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.endpoints.watches import over_websocket


def with_websocket_watches(handler: Handler) -> Handler:
    def handle(request: Request) -> Awaitable[Response]:
        if request.info.verb == "watch" and request.upgrade_to == "websocket":
            return upgrading(request)
        return handler(request)

    async def upgrading(request: Request) -> Response:
        response = await handler(request)
        return over_websocket(request, response) if response.chunks else response

    return handle
