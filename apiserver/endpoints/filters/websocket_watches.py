"""Carries a watch over a WebSocket if the client asks for one. To the faults below, it is a watch like any other."""

from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.endpoints.watches import over_websocket


def with_websocket_watches(handler: Handler) -> Handler:
    async def handle(request: Request) -> Response:
        response = await handler(request)
        if response.chunks and request.info.verb == "watch" and request.upgrade_to == "websocket":
            return over_websocket(request, response)
        return response

    return handle
