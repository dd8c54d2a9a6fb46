"""Answers 429 when too many requests are in flight."""

from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.endpoints.metrics import Observer
from apiserver.meta import errors
from apiserver.meta.users import MASTERS

# Upstream's 400 reads and 200 writes together. A watch counts only until its stream begins.
MOST_IN_FLIGHT = 600


def with_flow_control(handler: Handler, observer: Observer) -> Handler:
    async def handle(request: Request) -> Response:
        if observer.in_flight > MOST_IN_FLIGHT and request.info.resource and MASTERS not in request.user.groups:
            raise errors.too_many_requests("Too many requests, please try again later.", 1)
        return await handler(request)

    return handle
