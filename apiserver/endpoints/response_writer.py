"""Sends a response through aiohttp: a body, a stream or an upgrade."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import aclosing, suppress

from aiohttp import web_response
from aiohttp.hdrs import CACHE_CONTROL, CONTENT_TYPE
from aiohttp.http import HttpVersion11
from aiohttp.web_response import StreamResponse

from apiserver.endpoints.encoders import failure
from apiserver.endpoints.messages import Request, Response
from apiserver.endpoints.upgrades import Upgrade
from apiserver.meta.errors import ApiError
from apiserver.turns import give_way, in_a_thread

# A longer body is sent in slices of this size, so that a client that reads slowly holds no encrypted copy of it.
_SLICE_BYTES = 512 * 1024
# A longer body is sent at once, while it is in the processor's cache, and keeps its seats until it has left.
_SMALL_BYTES = 32 * 1024
# From this size on, a copy that joins a chunk to its framing costs more than TLS records for the framing do.
_UNCOPIED_BYTES = 64 * 1024


def small_answer(request: Request, response: Response) -> web_response.Response | None:
    """A short body as a response that aiohttp can be left to send. Any other answer gives None, and needs `send`."""
    if response.chunks or response.pieces or response.upgrade or len(response.body) > _SMALL_BYTES:
        return None
    unsent = web_response.Response(status=response.status, body=response.body, headers=_headers(request, response))
    if not _can_be_reused(request, response):
        unsent.force_close()
    return unsent


async def send(request: Request, response: Response) -> StreamResponse:
    """Returns once the response has ended. Raises ConnectionError if the client has left."""
    if response.upgrade:
        return await _upgrade(request, response, response.upgrade)
    if response.chunks and request.method != "HEAD":
        return await _stream(request, response, response.chunks)
    if response.pieces and request.method != "HEAD":
        make = _in_threads if response.needs_thread else _on_the_loop
        return await _stream(request, response, make(response.pieces))
    return await _body(request, response)


async def _in_threads(pieces: Iterator[bytes]) -> AsyncGenerator[bytes]:
    while (piece := await in_a_thread(lambda: next(pieces, None))) is not None:
        yield piece


async def _on_the_loop(pieces: Iterator[bytes]) -> AsyncGenerator[bytes]:
    await give_way()
    for piece in pieces:
        yield piece
        await give_way()


async def _body(request: Request, response: Response) -> StreamResponse:
    if len(response.body) > _SLICE_BYTES and request.method != "HEAD":
        response.headers.append(("Content-Length", str(len(response.body))))
        return await _stream(request, response, _only(response.body))
    sent = web_response.Response(status=response.status, body=response.body, headers=_headers(request, response))
    await _begin(request, response, sent)
    await sent.write_eof()
    return sent


async def _only(body: bytes) -> AsyncGenerator[bytes]:
    yield body


async def _stream(request: Request, response: Response, chunks: AsyncGenerator[bytes]) -> StreamResponse:
    request.connection.phase = "streaming"
    async with aclosing(chunks):
        sent = await _begin_stream(request, response)
        is_chunked = "Transfer-Encoding" in sent.headers
        async for chunk in chunks:
            if len(chunk) > _SLICE_BYTES:
                await _write_in_slices(sent, chunk)
            elif len(chunk) >= _UNCOPIED_BYTES and is_chunked:
                request.http.writer.send_headers()
                await request.connection.write_chunk(chunk)
            else:
                await sent.write(chunk)
    await sent.write_eof()
    return sent


async def _begin_stream(request: Request, response: Response) -> StreamResponse:
    headers = _headers(request, response)
    if not (request.call and request.info.verb == "watch" and request.http.version == HttpVersion11):
        return await _begin(request, response, StreamResponse(status=response.status, headers=headers))
    # Most watches have events at once. This class holds its head back, so that they can leave in the same packet.
    sent = web_response.Response(status=response.status, headers=headers)
    sent.enable_chunked_encoding()
    await _begin(request, response, sent)
    asyncio.get_running_loop().call_soon(_send_head_unless_sent, request)
    return sent


def _send_head_unless_sent(request: Request) -> None:
    with suppress(ConnectionError):
        request.http.writer.send_headers()


async def _write_in_slices(sent: StreamResponse, chunk: bytes) -> None:
    for start in range(0, len(chunk), _SLICE_BYTES):
        await sent.write(memoryview(chunk)[start : start + _SLICE_BYTES])
        await give_way()


async def _upgrade(request: Request, response: Response, run: Callable[[Upgrade], Awaitable[None]]) -> StreamResponse:
    upgrade = Upgrade(request.http, request.connection, [*request.response_headers, *response.headers])
    request.connection.phase = "upgraded"
    try:
        await upgrade.serve(run)
    except ApiError as error:
        if upgrade.accepted is not None:
            raise
        request.connection.phase = "answering"
        return await _body(request, failure(request, error))
    assert upgrade.accepted is not None, "an upgrade must accept or raise"
    await upgrade.accepted.write_eof()
    return upgrade.accepted


async def _begin(request: Request, response: Response, sent: StreamResponse) -> StreamResponse:
    if not _can_be_reused(request, response):
        sent.force_close()
    await sent.prepare(request.http)
    return sent


def _can_be_reused(request: Request, response: Response) -> bool:
    """Whether it is certain where the client's next request begins, and where this response ends."""
    head = request.head
    if head.ends_connection or request.http.content.exception():
        return False
    may_never_come = head.expects_continue or response.status in (408, 413)
    return not may_never_come or request.http.content.is_eof()


def _headers(request: Request, response: Response) -> list[tuple[str, str]]:
    headers = [(CACHE_CONTROL, "no-cache, private"), *request.response_headers, *response.headers]
    if response.content_type:
        headers.append((CONTENT_TYPE, response.content_type))
    return headers
