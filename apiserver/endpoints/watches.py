"""A watch's events on their way to the client: as a stream, or over a WebSocket."""

import asyncio
from collections.abc import AsyncGenerator, Hashable, Iterator
from contextlib import aclosing, suppress
from functools import partial

from aiohttp.web_ws import WebSocketResponse

from apiserver.cacher.history import Delivery, Notice
from apiserver.cacher.watch import Watch
from apiserver.endpoints import protocol
from apiserver.endpoints.encoders import Presenter
from apiserver.endpoints.messages import JSON, Request, Response
from apiserver.endpoints.upgrades import Upgrade
from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.registry.collection import Collection
from apiserver.streams.pipes import running
from apiserver.turns import in_a_thread

_LENGTH_BYTES = 4


async def frames(request: Request, watch: Watch, collection: Collection, presenter: Presenter) -> AsyncGenerator[bytes]:
    """Each chunk is one or more whole events: lines of JSON, or protobuf messages after their lengths."""
    view = presenter.shared_view
    try:
        async with aclosing(watch.stream()) as stream:
            async for item in stream:
                if isinstance(item, Delivery):
                    yield item.encoded.get(view) or await _encoded(item, view, collection, presenter)
                elif item.preceded_by:
                    yield await _encoded(item.preceded_by, None, collection, presenter) + presenter.bookmark(item)
                else:
                    yield presenter.bookmark(item)
    except ApiError as error:
        yield presenter.watch_error(error)


async def _encoded(delivery: Delivery, view: Hashable, collection: Collection, presenter: Presenter) -> bytes:
    notices = delivery.notices
    if collection.converts and not all(record.value.startswith(collection.head) for _, record in notices):
        notices = await _converted(notices, collection)
        # A conversion webhook may answer differently the next time.
        view = None
    if presenter.is_slow(record for _, record in notices):
        chunk = await in_a_thread(partial(presenter.events, notices))
    else:
        chunk = presenter.events(notices)
    if view:
        delivery.encoded[view] = chunk
    return chunk


async def _converted(notices: list[Notice], collection: Collection) -> list[Notice]:
    shown = await collection.show([record for _, record in notices])
    return [(type_, record) for (type_, _), record in zip(notices, shown, strict=True)]


def over_websocket(request: Request, stream: Response) -> Response:
    """A watch's response as a WebSocket with one message for each event. The handshake is checked as upstream does."""
    if "origin" not in request.headers:
        raise ApiError(403, "Forbidden", "a watch over a WebSocket needs an Origin header")
    subprotocols = request.subprotocols
    if len(subprotocols) > 1:
        raise errors.bad_request("a watch over a WebSocket takes at most one subprotocol")

    async def serve(upgrade: Upgrade) -> None:
        websocket = await upgrade.websocket(subprotocols)
        try:
            async with running(_send(websocket, stream)) as sending, running(_ignore_input(websocket)) as reading:
                await asyncio.wait([sending, reading], return_when=asyncio.FIRST_COMPLETED)
        except TimeoutError:
            request.connection.abort()

    return Response(101, headers=stream.headers, upgrade=serve)


async def _send(websocket: WebSocketResponse, stream: Response) -> None:
    assert stream.chunks
    with suppress(ConnectionError):
        async with aclosing(stream.chunks) as chunks:
            async for chunk in chunks:
                async with asyncio.timeout(protocol.STALLED_SECONDS):
                    if stream.content_type == JSON:
                        for line in chunk.splitlines(keepends=True):
                            await websocket.send_str(line.decode())
                    else:
                        for message in _protobuf_messages(chunk):
                            await websocket.send_bytes(message)


async def _ignore_input(websocket: WebSocketResponse) -> None:
    """Answers pings, and returns when the client closes or leaves."""
    async for _ in websocket:
        pass


def _protobuf_messages(chunk: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(chunk):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(chunk[end:start])
        yield chunk[start:end]
