"""Agrees with a client on what its connection is upgraded to. Each refusal is an ApiError, before anything is sent."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Protocol

from aiohttp.web_ws import WebSocketResponse

from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.streams.pipes import CHUNK, LINGER, Pipe
from apiserver.streams.websocket import Pausable, WebSocketPipe

SPDY = "SPDY/3.1"
SPDY_PROTOCOL_HEADER = "X-Stream-Protocol-Version"
# The Python client sends all that it is given for stdin as one message. A kubelet takes this much too.
LARGEST_MESSAGE = 32 << 20

Headers = Sequence[tuple[str, str]]


class RawConnection(Protocol):
    reader: asyncio.StreamReader

    async def write(self, data: bytes) -> None: ...


class Upgrade(Protocol):
    """The HTTP server's part: it answers 101, and closes the connection afterwards."""

    @property
    def connection(self) -> Pausable: ...

    async def websocket(self, protocols: Iterable[str], *, largest: int, linger: float) -> WebSocketResponse: ...

    async def raw(self, headers: Iterable[tuple[str, str]]) -> RawConnection: ...


class Handshake:
    def __init__(self, headers: Headers, upgrade: Upgrade) -> None:
        self._upgrade = upgrade
        self._spdy_protocols = _listed(headers, SPDY_PROTOCOL_HEADER)
        self.is_websocket = "websocket" in map(str.lower, _listed(headers, "Upgrade"))
        self.websocket_protocols = _listed(headers, "Sec-WebSocket-Protocol") if self.is_websocket else []

    @asynccontextmanager
    async def websocket(self, supported: Sequence[str]) -> AsyncIterator[WebSocketPipe]:
        """A client may also name no subprotocol at all."""
        agreed = [_agree(self.websocket_protocols, supported)] if self.websocket_protocols else []
        response = await self._upgrade.websocket(agreed, largest=LARGEST_MESSAGE, linger=LINGER)
        yield WebSocketPipe(response, self._upgrade.connection)
        await response.close()

    async def spdy(self, supported: Sequence[str]) -> tuple[Pipe, str]:
        """Also returns the protocol that is spoken on the streams."""
        if not self._spdy_protocols:
            raise errors.bad_request(f"unable to upgrade: {SPDY_PROTOCOL_HEADER} is required")
        protocol = _agree(self._spdy_protocols, supported)
        return await self.raw(spdy_headers(protocol)), protocol

    async def raw(self, headers: Headers) -> Pipe:
        return _RawPipe(await self._upgrade.raw(headers))


class _RawPipe:
    def __init__(self, connection: RawConnection) -> None:
        self._connection = connection

    async def read(self) -> bytes:
        return await self._connection.reader.read(CHUNK)

    async def write(self, data: bytes) -> None:
        await self._connection.write(data)

    async def finish(self) -> None:
        """TLS cannot be half closed."""


def spdy_headers(protocol: str) -> Headers:
    return [("Connection", "Upgrade"), ("Upgrade", SPDY), (SPDY_PROTOCOL_HEADER, protocol)]


def _agree(offered: Sequence[str], supported: Sequence[str]) -> str:
    for protocol in offered:
        if protocol in supported:
            return protocol
    raise ApiError(403, "Forbidden", f"unable to upgrade: the server accepts only {', '.join(supported)}")


def _listed(headers: Headers, wanted: str) -> list[str]:
    items = ",".join(value for name, value in headers if name.lower() == wanted.lower()).split(",")
    return [item.strip() for item in items if item.strip()]
