"""Answers 403 unless the user has the right to do what the request asks."""

from apiserver.auth.access import Access
from apiserver.auth.identities import ANONYMOUS
from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.meta.users import ADMIN


def with_authorization(handler: Handler, access: Access) -> Handler:
    async def handle(request: Request) -> Response:
        # Authentication lets an anonymous caller through for the public pages only.
        if request.user is not ADMIN and request.user is not ANONYMOUS:
            await access.demand(request.user, request.info)
        return await handler(request)

    return handle
