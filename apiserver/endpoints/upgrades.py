"""A connection that stops speaking HTTP: a WebSocket, or the bare bytes after a 101."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from aiohttp.web_exceptions import HTTPBadRequest
from aiohttp.web_request import BaseRequest
from aiohttp.web_response import StreamResponse
from aiohttp.web_ws import WebSocketResponse

from apiserver.endpoints.protocol import HttpProtocol
from apiserver.meta import errors
from apiserver.streams.pipes import LINGER, running

# How long a WebSocket that is closing waits for the client to agree.
_CLOSE_SECONDS = 2
_SUBPROTOCOLS = "Sec-WebSocket-Protocol"
_LARGEST_MESSAGE = 4 << 20
_CHECK_SECONDS = 1
# After this long in silence, the kernel asks whether the client is still there. Its default is two hours.
_KEEPALIVE_SECONDS = 15


class RawConnection:
    """Both directions have back-pressure, and any number of tasks may write."""

    def __init__(self, protocol: HttpProtocol, transport: asyncio.Transport) -> None:
        self._protocol = protocol
        self._transport = transport
        self.reader = asyncio.StreamReader()
        self.reader.set_transport(transport)

    async def write(self, data: bytes) -> None:
        """Raises ConnectionError once the connection is closed."""
        if self._transport.is_closing():
            raise ConnectionResetError("the connection is closed")
        self._transport.write(data)
        await self._protocol.writable.wait()

    def close(self) -> None:
        """Sends what has been written first."""
        self._transport.close()


class Upgrade:
    """Given to a response's `upgrade`, which accepts in one of the two ways.

    When the client leaves, the handler reads what is left and then the end. It is cancelled if it has not returned
    LINGER seconds later, and when the server stops. When it returns, the connection is closed.
    """

    def __init__(self, http: BaseRequest, protocol: HttpProtocol, headers: list[tuple[str, str]]) -> None:
        self._http = http
        self.connection = protocol
        self._headers = headers
        self.accepted: StreamResponse | None = None

    async def serve(self, handler: Callable[["Upgrade"], Awaitable[None]]) -> None:
        async def expire(deadline: asyncio.Timeout) -> None:
            await until_client_has_left(self.connection)
            deadline.reschedule(asyncio.get_running_loop().time() + LINGER)

        try:
            async with asyncio.timeout(None) as deadline, running(expire(deadline)):
                await handler(self)
        except TimeoutError as error:
            if deadline.expired():
                raise ConnectionResetError("the client has left") from error
            raise

    async def websocket(
        self, protocols: Iterable[str] = (), *, largest: int = _LARGEST_MESSAGE, linger: float = _CLOSE_SECONDS
    ) -> WebSocketResponse:
        """Agrees on the first of the client's subprotocols that is among these. Raises 400 for a bad handshake."""
        known = tuple(protocols)
        headers = self._http.headers.copy()
        offered = [each.strip() for each in ",".join(headers.popall(_SUBPROTOCOLS, ())).split(",")]
        # aiohttp logs an offer that it cannot meet, and one of the subprotocols may hold a token.
        if agreed := next((each for each in offered if each in known), None):
            headers[_SUBPROTOCOLS] = agreed
        websocket = WebSocketResponse(protocols=known, compress=False, max_msg_size=largest, timeout=linger)
        websocket.headers.extend(self._headers)
        try:
            await websocket.prepare(self._http.clone(headers=headers))
        except HTTPBadRequest:
            raise errors.bad_request("the request is not a valid WebSocket handshake") from None
        self.accepted = websocket
        return websocket

    async def raw(self, headers: Iterable[tuple[str, str]]) -> RawConnection:
        """Answers 101 with these headers, which name the protocol in `Upgrade`."""
        transport = self.connection.transport
        if transport is None:
            raise ConnectionResetError("the client has left")
        connection = RawConnection(self.connection, transport)
        self.connection.pass_bytes_to(connection.reader)
        self.accepted = StreamResponse(status=101, headers=[*self._headers, *headers])
        self.accepted.headers["Connection"] = "Upgrade"
        self.accepted.force_close()
        await self.accepted.prepare(self._http)
        return connection


async def until_client_has_left(connection: HttpProtocol) -> None:
    """Also while the connection is not being read, when the event loop would never learn that it has been reset."""
    tcp = connection.transport.get_extra_info("socket") if connection.transport else None
    if tcp is None:
        return
    # The socket may have been closed at any time, after which uvloop's raises ValueError.
    with suppress(OSError, ValueError):
        if hasattr(socket, "TCP_KEEPIDLE"):
            tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)
            tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, _KEEPALIVE_SECONDS)
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if not connection.transport or tcp.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                break
    connection.abort()
