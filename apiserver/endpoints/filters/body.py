"""Reads the body of a write, now that its sender is known and authorized."""

from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.faults import WRITES


def with_body(handler: Handler) -> Handler:
    async def handle(request: Request) -> Response:
        # A proxy passes its body on as it comes.
        if request.call and request.info.verb in WRITES and request.info.subresource != "proxy":
            await request.read_body()
        return await handler(request)

    return handle
