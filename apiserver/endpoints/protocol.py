"""aiohttp's HTTP/1.1 protocol, with the limits and timeouts that it lacks.

aiohttp bounds each line of a request's head but not their sum, and waits for ever on a request that is half sent and
on a client that does not read.

This is the only file that uses private parts of aiohttp's server. `check_server_hooks` lists them.
"""

import asyncio
from http import HTTPStatus
from typing import Any, Literal, cast

from aiohttp.http import HttpProcessingError, HttpVersion11
from aiohttp.http_exceptions import LineTooLong
from aiohttp.streams import EMPTY_PAYLOAD, StreamReader
from aiohttp.web_protocol import RequestHandler, RequestPayloadError
from aiohttp.web_request import BaseRequest
from aiohttp.web_response import Response, StreamResponse
from aiohttp.web_server import Server

from apiserver.auth.client_certificates import ClientCertificate, ClientCertificates
from apiserver.clock import real_monotonic
from apiserver.codec import json
from apiserver.endpoints.heads import Head
from apiserver.endpoints.unfinished_heads import UnfinishedHeads
from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.private_parts import private_part

# Upstream's limits on a body, and on the request line with the headers.
LARGEST_BODY = 3 * 1024 * 1024
LARGEST_HEAD = 1024 * 1024
MOST_HEADERS = 1000
# Upstream's timeouts for an idle connection, and for a request that is under way.
IDLE_SECONDS = 90
REQUEST_SECONDS = 60
# A client that reads nothing for this long is dropped, which frees the list or the events held for it.
STALLED_SECONDS = 60
# After a refusal, the rest of the request is read and dropped for this long. To close at once would
# reset the connection, and the client would never see why.
LINGER_SECONDS = 5
# aiohttp stops reading a body that nobody has asked for at twice this size.
_READ_AHEAD_BYTES = 32 * 1024

# Plain strings, since every request passes several phases, and Python 3.11 is slow to look up a member of an enum.
Phase = Literal[
    "idle",
    "reading head",
    "reading body",
    # Runs to its end even if the client leaves, so that a commit is never cut off.
    "answering",
    # These two are cancelled if the client leaves.
    "queued",
    "streaming",
    # Reads an end of file if the client leaves.
    "upgraded",
    # A head was refused, and whatever else arrives is dropped.
    "lingering",
]


def check_server_hooks() -> None:
    """Raises StartupError."""
    for name in ("_messages", "handle_error", "set_parser"):
        private_part(RequestHandler, name, library="aiohttp", needed_for="the limits on requests, and upgrades")


class _Passthrough:
    """What aiohttp takes for the parser of an upgraded connection."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self._reader.feed_data(data)
        return False, b""

    def feed_eof(self) -> None:
        self._reader.feed_eof()


class HttpProtocol(RequestHandler):
    def __init__(self, server: Server, unfinished_heads: UnfinishedHeads, certificates: ClientCertificates) -> None:
        self._event_loop = asyncio.get_running_loop()
        super().__init__(
            server,
            loop=self._event_loop,
            access_log=None,  # type: ignore[arg-type]
            max_line_size=2 * LARGEST_HEAD,
            max_field_size=2 * LARGEST_HEAD,
            max_headers=MOST_HEADERS,
            lingering_time=LINGER_SECONDS,
            read_bufsize=_READ_AHEAD_BYTES,
            # A connection inherits that from the listening socket.
            tcp_keepalive=False,
            # Upstream takes no compressed bodies, and a small one can expand without bound.
            auto_decompress=False,
        )
        self.phase: Phase = "idle"
        # Answers the present request, if there is one.
        self.task: asyncio.Task[Any] | None = None
        self._certificates = certificates
        self.client_certificate: ClientCertificate | None = None
        # Of the latest request.
        self.head: Head | None = None
        # Set while the client keeps up with what is written, and once it has left.
        self.writable = asyncio.Event()
        self.writable.set()
        # aiohttp forgets its own reference on closing, when unsent bytes can still hold the socket open.
        self._socket: asyncio.Transport | None = None
        # When `check_deadlines` first saw the present phase. So a request need not read the clock.
        self._phase_seen_at: float | None = None
        self._stalled_since: float | None = None
        self._body: StreamReader = EMPTY_PAYLOAD
        # What has arrived since the latest request ended.
        self._head_bytes = 0
        self._unfinished_heads = unfinished_heads
        # From the end of a head until its request begins, what arrives is its body.
        self._has_whole_head = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        self.client_certificate = self._certificates.of(transport.get_extra_info("ssl_object"))
        super().connection_made(transport)

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self._unfinished_heads.release(self)
        self.writable.set()
        if self.task and self.phase in ("queued", "streaming"):
            self.task.cancel()
        elif not self.task and not self._body.is_eof():
            # aiohttp would go on waiting to drain a refused body, and keep the connection's buffers alive.
            self._body.feed_eof()
        # A cycle keeps this object until the next garbage collection, which must not hold for TLS's buffers too.
        self._socket = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self.writable.clear()
        self._stalled_since = real_monotonic()

    def resume_writing(self) -> None:
        super().resume_writing()
        self.writable.set()
        self._stalled_since = None

    def data_received(self, data: bytes) -> None:
        phase = self.phase
        if phase == "lingering":
            return
        if data and phase != "upgraded" and self._body.is_eof():
            if self._head_bytes > LARGEST_HEAD:
                self._refuse_head(_head_too_large())
                return
            self._head_bytes += len(data)
            if phase == "idle":
                self.phase = "reading head"
                self._phase_seen_at = None
        RequestHandler.data_received(self, data)
        if self._messages:
            self._has_whole_head = True
            if self.task:
                self._fail_malformed_body()
        elif self.phase == "reading head" and not self._has_whole_head:
            self._unfinished_heads.grow(self, len(data))

    def handle_error(
        self, request: BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> StreamResponse:
        """Answers what cannot be parsed with a Status, and without a line in the log."""
        if not isinstance(exc, HttpProcessingError):
            return super().handle_error(request, status, exc, message)
        if isinstance(exc, LineTooLong) or "Too many headers" in exc.message:
            return closing_refusal(_head_too_large())
        # What follows the first line quotes the request, which may hold a token.
        reason = exc.message.partition("\n")[0].rstrip(":")
        return closing_refusal(errors.bad_request(f"malformed request: {reason[:100]!a}"))

    def begin_request(self, request: BaseRequest) -> None:
        """Raises 431."""
        may_be_too_large = self._head_bytes > LARGEST_HEAD
        self.task = asyncio.current_task(self._event_loop)
        self.phase = "answering"
        self._body = request.content
        self._head_bytes = 0
        self._has_whole_head = False
        if self in self._unfinished_heads.sizes:
            self._unfinished_heads.release(self)
        if self._messages:
            self._fail_malformed_body()
        if may_be_too_large and _head_size(request) > LARGEST_HEAD:
            raise _head_too_large()

    def end_request(self) -> bool:
        """Whether some of its body has yet to arrive."""
        self.task = None
        self.phase = "idle"
        self._phase_seen_at = None
        if self._body.is_eof():
            return False
        if self._body.exception():
            # aiohttp would try to drain the body, and log that it cannot.
            self._body.feed_eof()
            return False
        return True

    def body_at_hand(self) -> bytes | None:
        """The whole body, if it has arrived already, as most do with their heads. None leaves it to `read_body`."""
        content = self._body
        if not content.is_eof() or content.exception():
            return None
        body = content.read_nowait()
        if len(body) > LARGEST_BODY:
            raise _body_too_large()
        return body

    async def read_body(self, request: BaseRequest) -> bytes:
        if (request.content_length or 0) > LARGEST_BODY:
            raise _body_too_large()
        if "Expect" in request.headers and request.version == HttpVersion11 and self.transport:
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self.phase = "reading body"
        self._phase_seen_at = None
        parts: list[bytes] = []
        size = 0
        try:
            while not request.content.at_eof():
                parts.append(await request.content.readany())
                size += len(parts[-1])
                if size > LARGEST_BODY:
                    raise _body_too_large()
        except (OSError, RequestPayloadError, HttpProcessingError):
            raise errors.bad_request("the request's body is malformed, or broke off") from None
        finally:
            self.phase = "answering"
        return b"".join(parts)

    async def write_chunk(self, chunk: bytes) -> None:
        """One chunk of a chunked response, which aiohttp would copy first. Raises ConnectionError."""
        if not self.transport or self.transport.is_closing():
            raise ConnectionResetError
        self.transport.writelines((b"%x\r\n" % len(chunk), chunk, b"\r\n"))
        await self.writable.wait()

    def pass_bytes_to(self, reader: asyncio.StreamReader) -> None:
        """What arrives from now on is not HTTP."""
        self.set_parser(_Passthrough(reader))  # type: ignore[arg-type]

    def check_deadlines(self, now: float) -> None:
        """Call it every second. A phase's time counts from the first call that sees it."""
        if self._phase_seen_at is None:
            self._phase_seen_at = now
        seconds = now - self._phase_seen_at
        match self.phase:
            case "upgraded":
                pass  # It may be a terminal whose user has paused its output.
            case _ if self._stalled_since and now - self._stalled_since >= STALLED_SECONDS:
                self.abort()
            case "idle" if seconds >= IDLE_SECONDS:
                self.abort()
            case "lingering" if seconds >= LINGER_SECONDS:
                self.abort()
            case "reading head" if seconds >= REQUEST_SECONDS:
                self._refuse_head(_too_slow())
            case "reading body" if seconds >= REQUEST_SECONDS:
                self._body.set_exception(_too_slow())

    def abort(self) -> None:
        if self._socket:
            self._socket.abort()

    def _fail_malformed_body(self) -> None:
        """aiohttp queues a bad chunk as if it were the next request, and leaves the body's reader waiting."""
        if not self._body.is_eof():
            self._body.set_exception(RequestPayloadError("a chunk is malformed"))

    def _refuse_head(self, error: ApiError) -> None:
        """aiohttp has no request yet that this could be the response to."""
        if self.task or not self.transport:
            self.abort()
            return
        body = json.encode(error.status()) + b"\n"
        head = (
            f"HTTP/1.1 {error.code} {HTTPStatus(error.code).phrase}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        self.phase = "lingering"
        self._phase_seen_at = None


def closing_refusal(error: ApiError) -> StreamResponse:
    """For a request that is refused before any filter has seen it."""
    response = Response(status=error.code, body=json.encode(error.status()) + b"\n", content_type="application/json")
    response.force_close()
    return response


def _head_size(request: BaseRequest) -> int:
    return len(request.raw_path) + sum(len(name) + len(value) for name, value in request.raw_headers)


def _head_too_large() -> ApiError:
    return ApiError(
        431, "BadRequest", f"a request may have {MOST_HEADERS} headers and {LARGEST_HEAD} bytes before its body"
    )


def _body_too_large() -> ApiError:
    return errors.too_large(f"limit is {LARGEST_BODY}")


def _too_slow() -> ApiError:
    return ApiError(408, "Timeout", f"the request did not arrive within {REQUEST_SECONDS} seconds")
