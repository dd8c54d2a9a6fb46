"""Priority and fairness: a request waits for seats at its priority level, or is answered with 429."""

import math
from collections.abc import Awaitable

from multidict import istr

from apiserver.endpoints.connect.handler import SUBRESOURCES
from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.flowcontrol.dispatcher import FlowControl
from apiserver.flowcontrol.levels import Level
from apiserver.flowcontrol.schemas import FlowSchema
from apiserver.meta.durations import go_duration_nanos
from apiserver.registry.registry import Registry

# aiohttp takes a name of this type without putting it into lower case for each response.
_SCHEMA_HEADER = istr("X-Kubernetes-Pf-Flowschema-Uid")
_LEVEL_HEADER = istr("X-Kubernetes-Pf-Prioritylevel-Uid")
# Upstream lets a request wait for a quarter of its timeout, which is a minute unless it asks for less.
_USUAL_WAIT_SECONDS = 15.0
# As upstream, a list takes one seat for this many bytes.
_BYTES_PER_SEAT = 100_000
_MOST_SEATS = 10


def with_flow_control(handler: Handler, flow_control: FlowControl | None, registry: Registry) -> Handler:
    if flow_control is None:
        return handler

    def handle(request: Request) -> Awaitable[Response]:
        if request.info.subresource in SUBRESOURCES:
            return handler(request)
        schema, level = flow_control.classify(request.user, request.info)
        request.response_headers += ((_SCHEMA_HEADER, schema.uid), (_LEVEL_HEADER, level.uid))
        if level.is_exempt:
            flow_control.dispatched.counts[schema.labels] += 1
            return handler(request)
        return with_seats(request, schema, level)

    async def with_seats(request: Request, schema: FlowSchema, level: Level) -> Response:
        seats = min(_seats_for(request, registry), level.widest)
        flow = schema.flow(request.user, request.info)
        request.connection.phase = "queued"
        try:
            release = await flow_control.acquire(schema, flow, seats, _patience(request))
        finally:
            request.connection.phase = "answering"
        if request.info.verb != "watch":
            # A long list does its work while it is being sent.
            request.when_answered.append(lambda _: release())
            return await handler(request)
        try:
            return await handler(request)
        finally:
            release()

    return handle


def _seats_for(request: Request, registry: Registry) -> int:
    """A list takes seats by the bytes that it may come to. Any other request takes one."""
    info = request.info
    if info.verb != "list" or info.name:
        return 1
    collection = registry.collection(info.api_version, info.resource)
    if collection is None or not collection.resource.is_stored:
        return 1
    cacher = collection.cacher
    if cacher.is_empty:
        return 1
    size = cacher.estimate_list_bytes(request.integer("limit") or 0)
    return min(math.ceil(size / _BYTES_PER_SEAT), _MOST_SEATS)


def _patience(request: Request) -> float:
    if "timeout" not in request.query:
        return _USUAL_WAIT_SECONDS
    try:
        seconds = go_duration_nanos(request.query["timeout"]) / 1e9
    except ValueError:
        return _USUAL_WAIT_SECONDS
    return min(seconds / 4, _USUAL_WAIT_SECONDS) if seconds > 0 else _USUAL_WAIT_SECONDS
