"""Reads the body of a write, now that its sender is known and authorized."""

from collections.abc import Awaitable

from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.faults import WRITES


def with_body(handler: Handler) -> Handler:
    def handle(request: Request) -> Awaitable[Response]:
        # A proxy passes its body on as it comes.
        if request.info.verb in WRITES and request.call and request.info.subresource != "proxy":
            body = None if request.head.expects_continue else request.connection.body_at_hand()
            if body is None:
                return after_reading(request)
            request.body = body
        return handler(request)

    async def after_reading(request: Request) -> Response:
        await request.read_body()
        return await handler(request)

    return handle
