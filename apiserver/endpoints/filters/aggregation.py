"""Sends a request to the extension server that has taken over its group version, if one has."""

from apiserver.endpoints.aggregation.aggregator import Aggregator
from apiserver.endpoints.aggregation.proxy import forward
from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.meta import errors


def with_aggregation(handler: Handler, aggregator: Aggregator) -> Handler:
    async def handle(request: Request) -> Response:
        if not aggregator.has_remotes:
            return await handler(request)
        segments = request.path.split("/")
        match segments:
            case ["", "apis", group, version, *_] | ["", "openapi", "v3", "apis", group, version]:
                api_service = aggregator.remote(group, version)
            case _:
                api_service = None
        if api_service is None:
            return await handler(request)
        if "." in segments or ".." in segments:
            # The extension server might resolve them, and serve a path other than the one that was authorized.
            raise errors.bad_request("a path may not have the segments '.' or '..'")
        return await forward(request, aggregator.extensions, api_service)

    return handle
