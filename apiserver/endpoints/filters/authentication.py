"""Finds out who sent a request, or answers 401."""

from apiserver.auth.access import Access
from apiserver.endpoints.messages import Handler, Request, Response


def with_authentication(handler: Handler, access: Access) -> Handler:
    async def handle(request: Request) -> Response:
        request.user = await access.authenticate(request, request.info)
        return await handler(request)

    return handle
