"""Tells the journal what it cannot learn from a request's answer alone."""

from collections.abc import Awaitable

from msgspec.structs import replace

from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.faults import WRITES
from apiserver.journal import Journal
from apiserver.meta.users import ADMIN, Author
from apiserver.meta.well_known import LEASES


def with_used_rights(handler: Handler, journal: Journal | None) -> Handler:
    """Follows authorization, which has noted the right that it checked."""
    if journal is None:
        return handler

    def handle(request: Request) -> Awaitable[Response]:
        info = request.info
        # Authorization checks nothing for the admin.
        if request.user is ADMIN:
            journal.usage.note(request.user, info)
        # client-go's informers fall back to a list wherever such a watch fails, so they need both rights.
        if info.verb == "watch" and request.flag("sendInitialEvents"):
            journal.usage.note(request.user, replace(info, verb="list"))
        return handler(request)

    return handle


def with_author(handler: Handler, journal: Journal | None) -> Handler:
    """Says who a write is from, and notes it while it is under way."""
    if journal is None:
        return handler

    def handle(request: Request) -> Awaitable[Response]:
        call = request.call
        verb = request.info.verb
        if call is None or verb not in WRITES:
            return handler(request)
        call.author = Author(request.user.name, verb, request.agent)
        if call.resource.name == LEASES or call.subresource == "proxy":
            return handler(request)
        return noting(request, journal.writes_under_way)

    async def noting(request: Request, writes_under_way: list[str]) -> Response:
        line = f"{request.method} {request.path} as {request.user.name}"
        writes_under_way.append(line)
        try:
            return await handler(request)
        finally:
            writes_under_way.remove(line)

    return handle
