"""Sends a request on to another HTTP server, over a socket that the caller knows how to open."""

import asyncio
import http.client
import io
import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from typing import Any, NamedTuple, cast

import aiohttp
import msgspec
from yarl import URL

from apiserver.client.connector import Connector
from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.streams.handshake import Handshake, Headers
from apiserver.streams.pipes import Pipe, SocketPipe, splice

_CONNECT_SECONDS = 30
_LONGEST_REFUSAL = 4096


def unreachable_service(why: str) -> ApiError:
    return errors.unavailable(f"error trying to reach service: {why}")


def unverified_tls() -> ssl.SSLContext:
    """Kubernetes does not verify pods' certificates, nor kubelets' unless it is given a CA."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


class Answer:
    """A backend's response, whose body is still to come. Whoever gets one closes it."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self.status = response.status
        self.headers = [(name.decode(), value.decode(errors="replace")) for name, value in response.raw_headers]

    def header(self, name: str) -> str:
        return self._response.headers.get(name, "")

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        """Raises ConnectionError if the body breaks off, so that it does not pass for a whole one."""
        try:
            async for chunk in self._response.content.iter_any():
                yield chunk
        except aiohttp.ClientError as error:
            raise ConnectionResetError(str(error)) from None

    async def text(self) -> str:
        """The beginning of the body, for an error message."""
        with suppress(aiohttp.ClientError):
            return (await self._response.content.read(_LONGEST_REFUSAL)).decode(errors="replace").strip()
        return ""

    def close(self) -> None:
        self._response.close()


class Upgraded(NamedTuple):
    pipe: Pipe
    headers: Headers


class Backend(msgspec.Struct, frozen=True):
    # Returns a connected socket, or raises ApiError or OSError.
    connect: Callable[[], Awaitable[socket.socket]]
    # The name that its certificate must have.
    host: str
    tls: ssl.SSLContext | None = None
    unreachable: Callable[[str], ApiError] = unreachable_service

    async def request(
        self, method: str, target: str, headers: Headers = (), body: AsyncIterable[bytes] | None = None
    ) -> Answer:
        """`target` is a path and a query, already escaped. Redirects are not followed. Raises ApiError."""
        session = aiohttp.ClientSession(
            connector=Connector(lambda _, protocol: self.open(protocol)),
            connector_owner=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(),
        )
        path, _, query = target.partition("?")
        url = URL.build(scheme="http", host="backend", path=path, query_string=query, encoded=True)
        try:
            async with session:
                sending = session.request(
                    method, url, headers=self._with_host(headers), data=body, allow_redirects=False
                )
                return Answer(await sending)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise self.unreachable(str(error) or type(error).__name__) from None

    @asynccontextmanager
    async def upgrade(self, method: str, target: str, headers: Headers) -> AsyncIterator[Upgraded]:
        """Raises ApiError unless the backend answers 101, so a client is never left connected to one that refused.

        The exchange is made by hand, because aiohttp's client upgrades only to a WebSocket.
        """
        lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in self._with_host(headers))]
        reader = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        try:
            transport = await self.open(protocol)
        except OSError as error:
            raise self.unreachable(str(error) or type(error).__name__) from None
        writer = asyncio.StreamWriter(transport, protocol, reader, asyncio.get_running_loop())
        with closing(SocketPipe(reader, writer)) as pipe:
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    await pipe.write("\r\n".join([*lines, "", ""]).encode())
                    answered = await _read_upgrade(reader)
            except (OSError, EOFError, ValueError, asyncio.LimitOverrunError, http.client.HTTPException) as error:
                raise self.unreachable(str(error) or type(error).__name__) from None
            yield Upgraded(pipe, answered)

    async def pass_upgrade(self, handshake: Handshake, method: str, target: str, headers: Headers) -> None:
        """Lets the client and the backend agree on any protocol, and then copies bytes between them."""
        async with self.upgrade(method, target, headers) as backend:
            await splice(await handshake.raw(backend.headers), backend.pipe)

    async def open(self, protocol: asyncio.Protocol) -> asyncio.Transport:
        """Connects the protocol to the backend. Raises ApiError or OSError."""
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(_CONNECT_SECONDS):
            connected = await self.connect()
            if not self.tls:
                return (await loop.create_connection(lambda: protocol, sock=connected))[0]
            tcp, _ = await loop.create_connection(asyncio.Protocol, sock=connected)
            tls = await loop.start_tls(tcp, protocol, self.tls, server_hostname=self.host)
        if tls is None:
            raise ConnectionResetError("the connection was closed after the TLS handshake")
        transport = cast(asyncio.Transport, _PausedBelowTls(tls, tcp))
        protocol.connection_made(transport)
        return transport

    def _with_host(self, headers: Headers) -> Headers:
        if any(name.lower() == "host" for name, _ in headers):
            return headers
        return [("Host", f"[{self.host}]" if ":" in self.host else self.host), *headers]


class _PausedBelowTls:
    """A TLS transport whose reader, when it is behind, pauses the socket instead.

    uvloop's own keeps reading the socket, and discards what it holds if the peer closes meanwhile.
    A file that is copied from a pod would lose its end.
    """

    def __init__(self, tls: asyncio.Transport, tcp: asyncio.Transport) -> None:
        self._tls = tls
        self._tcp = tcp
        self.pause_reading = tcp.pause_reading
        self.resume_reading = tcp.resume_reading

    def close(self) -> None:
        # TLS would wait for the peer's close_notify, which a paused socket never delivers.
        self._tls.close()
        self._tcp.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tls, name)


async def _read_upgrade(reader: asyncio.StreamReader) -> Headers:
    status_line, _, rest = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
    status = int(status_line[9:12])
    headers = http.client.parse_headers(io.BytesIO(rest))
    if status == 101:
        return headers.items()
    length = min(int(headers.get("Content-Length", 0)), _LONGEST_REFUSAL)
    text = (await reader.readexactly(length)).decode(errors="replace").strip()
    raise ApiError(status if status >= 400 else 502, "", text or f"the backend answered {status}, and did not upgrade")
