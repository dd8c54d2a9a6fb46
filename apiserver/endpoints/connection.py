"""One HTTP/1.1 connection. httptools (llhttp) parses; this file keeps the order, the limits and the flow."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from functools import lru_cache
from http import HTTPStatus
from typing import cast
from wsgiref.handlers import format_date_time

import httptools

from apiserver.endpoints.messages import Request, Response, json_response
from apiserver.meta import errors
from apiserver.meta.errors import ApiError

log = logging.getLogger(__name__)
Application = Callable[[Request], Awaitable[Response]]

# Upstream's limits on a body, and on the request line with the headers.
LARGEST_BODY = 3 * 1024 * 1024
LARGEST_HEAD = 1024 * 1024
MOST_HEADERS = 1000
# Upstream's patience with an idle connection, and with a request that is under way.
IDLE_SECONDS = 90
REQUEST_SECONDS = 60
# A client that takes nothing for this long is dropped, which frees the list or the events held for it.
STALLED_SECONDS = 60
# After a refusal, the rest of the request is read and dropped for this long. To close at once would
# reset the connection, and the client would never see why.
LINGER_SECONDS = 5
_MOST_PIPELINED = 16
# Below this size, to copy a body costs less than to give its framing TLS records of its own.
_COPIED_BYTES = 64 * 1024
_STATUS_LINES = {status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n" for status in HTTPStatus}


class Connection(asyncio.Protocol):
    def __init__(self, application: Application, connections: set["Connection"]) -> None:
        self._application, self._connections = application, connections
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        # Requests that have arrived whole, each with whether the connection may be kept after it.
        self._queue: deque[tuple[Request | ApiError, bool]] = deque()
        # A bare future, since an Event would add a twentieth to the cost of a GET.
        self._arrival: asyncio.Future[None] | None = None
        self._writable = asyncio.Event()
        self._writable.set()
        self._busy = self._streaming = self._closing = self._reading_paused = self._receiving = False
        self._deadline: float | None = time.monotonic() + IDLE_SECONDS
        self._target, self._head_bytes, self._body_bytes = b"", 0, 0
        self._headers: list[tuple[str, str]] = []
        self._body: list[bytes] = []
        self._in_body = self._chunked_answers = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._connections.add(self)
        self.task = asyncio.create_task(self._serve())
        self.task.add_done_callback(lambda _: self._connections.discard(self))

    def connection_lost(self, exc: Exception | None) -> None:
        self._closing, self._parser = True, None
        self._queue.clear()
        self._writable.set()
        self._wake()
        # Only a stream is cancelled. A write runs to its end even though nobody will hear of it.
        if self._streaming:
            self.task.cancel()

    def pause_writing(self) -> None:
        self._writable.clear()
        self._deadline = time.monotonic() + STALLED_SECONDS

    def resume_writing(self) -> None:
        self._writable.set()
        if self._busy:
            self._deadline = None

    def data_received(self, data: bytes) -> None:
        if not self._parser:
            return
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            self._parser = None  # The request has its ordinary answer, and what follows it is not HTTP.
        except httptools.HttpParserError as error:
            cause = error.__context__
            self._refuse(
                cause if isinstance(cause, ApiError) else errors.bad_request(f"malformed request: {cause or error}")
            )
        else:
            if self._receiving and not self._in_body:
                self._head_bytes += len(data)
                if self._head_bytes > LARGEST_HEAD:
                    self._refuse(_head_too_large())

    def on_message_begin(self) -> None:
        self._target, self._headers, self._body = b"", [], []
        self._head_bytes = self._body_bytes = 0
        self._receiving, self._in_body = True, False
        if not self._busy:
            self._deadline = time.monotonic() + REQUEST_SECONDS

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._in_body:
            return  # A trailer.
        key = name.decode("latin-1").lower()
        self._headers.append((key, value.decode(errors="replace").rstrip()))
        if len(self._headers) > MOST_HEADERS:
            raise _head_too_large()

    def on_headers_complete(self) -> None:
        self._in_body = True
        headers = dict(self._headers)
        if int(headers.get("content-length", 0)) > LARGEST_BODY:
            raise _body_too_large()
        if "expect" in headers and not self._busy:
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, part: bytes) -> None:
        self._body_bytes += len(part)
        if self._body_bytes > LARGEST_BODY:
            raise _body_too_large()
        self._body.append(part)

    def on_message_complete(self) -> None:
        parser = self._parser
        assert parser
        target = self._target.decode(errors="replace")
        request = Request(parser.get_method().decode(), target, self._headers, b"".join(self._body), self._transport)
        self._receiving, self._body = False, []
        self._chunked_answers = parser.get_http_version() != "1.0"
        self._enqueue(request, self._chunked_answers and parser.should_keep_alive() and not parser.should_upgrade())

    def check_deadline(self, now: float) -> None:
        if self._deadline is None or now < self._deadline:
            return
        if self._receiving and self._parser and not self._busy:
            self._refuse(ApiError(408, "Timeout", f"the request did not arrive within {REQUEST_SECONDS} seconds"))
        else:
            self.abort()

    def finish(self) -> None:
        """Ends the connection after the answer that is under way."""
        self._closing = True
        self._wake()

    def abort(self) -> None:
        self._transport.abort()

    def _refuse(self, error: ApiError) -> None:
        self._parser, self._body = None, []
        self._enqueue(error, False)

    def _enqueue(self, request: Request | ApiError, keep_alive: bool) -> None:
        self._queue.append((request, keep_alive))
        self._wake()
        if len(self._queue) > _MOST_PIPELINED and not self._reading_paused:
            self._reading_paused = True
            self._transport.pause_reading()

    def _next_arrival(self) -> asyncio.Future[None]:
        self._arrival = asyncio.get_running_loop().create_future()
        return self._arrival

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    async def _serve(self) -> None:
        try:
            while not self._closing:
                if not self._queue:
                    if self._reading_paused:
                        self._reading_paused = False
                        self._transport.resume_reading()
                    self._busy, self._deadline = False, time.monotonic() + IDLE_SECONDS
                    await self._next_arrival()
                    continue
                request, keep_alive = self._queue.popleft()
                self._busy, self._deadline = True, None
                if isinstance(request, ApiError):
                    await self._send_refusal(request)
                    return
                response = await self._application(request)
                # The other requests that are ready go first, and their answers leave together. To wake a client
                # for each one costs as much as a third of a GET.
                await asyncio.sleep(0)
                await self._send(response, keep_alive, head_only=request.method == "HEAD")
                if not keep_alive:
                    return
        except Exception:
            log.exception("an answer broke off")
            self.abort()
        finally:
            self._transport.close()

    async def _send_refusal(self, error: ApiError) -> None:
        await self._send(json_response(error.status(), error.code), keep_alive=False, head_only=False)
        self._deadline = time.monotonic() + LINGER_SECONDS
        if not self._closing:
            await self._next_arrival()

    async def _send(self, response: Response, keep_alive: bool, *, head_only: bool) -> None:
        if self._transport.is_closing():
            return
        head = _common_head(response.status, response.content_type, int(time.time()))
        for name, value in response.headers:
            head += f"{name}: {value}\r\n"
        if not keep_alive:
            head += "Connection: close\r\n"
        if response.chunks is None or head_only:
            framed = f"{head}Content-Length: {len(response.body)}\r\n\r\n".encode()
            self._write(framed, b"" if head_only else response.body)
        else:
            framing = "Transfer-Encoding: chunked\r\n" if self._chunked_answers else ""
            self._transport.write(f"{head}{framing}\r\n".encode())
            await self._stream(response.chunks)
        if not self._writable.is_set():
            await self._writable.wait()

    def _write(self, before: bytes, body: bytes, after: bytes = b"") -> None:
        if len(body) < _COPIED_BYTES:
            self._transport.write(b"".join((before, body, after)))
        else:
            self._transport.writelines((before, body, after) if after else (before, body))

    async def _stream(self, chunks: AsyncGenerator[bytes]) -> None:
        transport, chunked = self._transport, self._chunked_answers
        self._streaming = True
        async with aclosing(chunks):
            async for chunk in chunks:
                if transport.is_closing():
                    return
                if chunk and chunked:
                    self._write(b"%x\r\n" % len(chunk), chunk, b"\r\n")
                elif chunk:
                    transport.write(chunk)
                if not self._writable.is_set():
                    await self._writable.wait()
        self._streaming = False
        if chunked and not transport.is_closing():
            transport.write(b"0\r\n\r\n")


@lru_cache(maxsize=64)
def _common_head(status: int, content_type: str, second: int) -> str:
    line = _STATUS_LINES.get(status) or f"HTTP/1.1 {status} Status\r\n"
    date = format_date_time(second)
    return f"{line}Cache-Control: no-cache, private\r\nContent-Type: {content_type}\r\nDate: {date}\r\n"


def _head_too_large() -> ApiError:
    return ApiError(
        431,
        "BadRequest",
        f"a request may have {MOST_HEADERS} headers and {LARGEST_HEAD} bytes before its body",
    )


def _body_too_large() -> ApiError:
    return errors.too_large(f"limit is {LARGEST_BODY}")
