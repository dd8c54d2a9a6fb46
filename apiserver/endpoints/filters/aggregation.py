"""Sends a request to the extension server that has taken over its group version, if one has."""

import asyncio
from collections.abc import AsyncIterator, Awaitable

from apiserver.aggregation.aggregator import Aggregator, is_available
from apiserver.aggregation.extensions import Extensions
from apiserver.endpoints.connect.proxy import end_to_end, request_headers
from apiserver.endpoints.messages import Handler, Request, Response, text_response
from apiserver.endpoints.upgrades import Upgrade
from apiserver.meta import Object, errors
from apiserver.streams.handshake import Handshake

# How long an extension server may take to begin its answer. Upstream's timeout for a request.
ANSWER_SECONDS = 60
# We send these ourselves, whatever the client or the extension server said.
_OWN_HEADERS = ("host", "audit-id", "cache-control", "x-kubernetes-pf-")


def with_aggregation(handler: Handler, aggregator: Aggregator) -> Handler:
    def handle(request: Request) -> Awaitable[Response]:
        if not aggregator.has_remotes:
            return handler(request)
        segments = request.path.split("/")
        match segments:
            case ["", "apis", group, version, *_] | ["", "openapi", "v3", "apis", group, version]:
                api_service = aggregator.remote(group, version)
            case _:
                api_service = None
        if api_service is None:
            return handler(request)
        if "." in segments or ".." in segments:
            # The extension server might resolve them, and serve a path other than the one that was authorized.
            raise errors.bad_request("a path may not have the segments '.' or '..'")
        return _forward(request, aggregator.extensions, api_service)

    return handle


async def _forward(request: Request, extensions: Extensions, api_service: Object) -> Response:
    """Passes the request on, under the front proxy's certificate and the caller's name."""
    if not is_available(api_service):
        return text_response("service unavailable\n", 503)
    backend, prefix = extensions.locate(api_service)
    target = prefix + request.target
    headers = [(name, value) for name, value in request_headers(request) if not name.lower().startswith(_OWN_HEADERS)]
    headers += [(name, value) for name, value in request.response_headers if name == "Audit-Id"]
    headers += [("X-Forwarded-Proto", "https"), *extensions.headers_for(request.user)]

    # A client may offer h2c on any request, and expects an ordinary answer.
    if request.upgrade_to not in ("", "h2c"):
        headers += [("Connection", "Upgrade"), ("Upgrade", request.headers["upgrade"])]

        async def pass_upgrade(upgrade: Upgrade) -> None:
            await backend.pass_upgrade(Handshake(request.header_list, upgrade), request.method, target, headers)

        return Response(101, upgrade=pass_upgrade)

    body = await request.read_body()
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            answer = await backend.request(request.method, target, headers, _whole(body) if body else None)
    except TimeoutError:
        raise errors.timeout(f"the extension server did not answer within {ANSWER_SECONDS} seconds") from None
    request.when_answered.append(lambda _: answer.close())
    if 300 <= answer.status < 400 and answer.header("Location"):
        # The client would follow it with its credentials, to wherever the extension server chose.
        return text_response("the backend attempted to redirect this request, which is not permitted", 502)
    passed = [(name, value) for name, value in end_to_end(answer.headers) if not name.lower().startswith(_OWN_HEADERS)]
    return Response(answer.status, content_type="", headers=passed, chunks=answer.chunks())


async def _whole(body: bytes) -> AsyncIterator[bytes]:
    yield body
