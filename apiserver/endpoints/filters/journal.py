"""Tells the journal what it cannot learn from a request's answer alone."""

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

    async def handle(request: Request) -> Response:
        info = request.info
        # Authorization checks nothing for the admin.
        if request.user is ADMIN:
            journal.usage.note(request.user, info)
        # client-go's informers fall back to a list wherever such a watch fails, so they need both rights.
        if info.verb == "watch" and request.flag("sendInitialEvents"):
            journal.usage.note(request.user, replace(info, verb="list"))
        return await handler(request)

    return handle


def with_author(handler: Handler, journal: Journal | None) -> Handler:
    """Says who a write is from, and notes it while it is under way."""
    if journal is None:
        return handler

    async def handle(request: Request) -> Response:
        call = request.call
        verb = request.info.verb
        if call is None or verb not in WRITES:
            return await handler(request)
        call.author = Author(request.user.name, verb, request.agent)
        if call.resource.name == LEASES or call.subresource == "proxy":
            return await handler(request)
        line = f"{request.method} {request.path} as {request.user.name}"
        journal.writes_under_way.append(line)
        try:
            return await handler(request)
        finally:
            journal.writes_under_way.remove(line)

    return handle
