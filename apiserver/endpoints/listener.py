"""The listening socket and its connections, from start to stop."""

import asyncio
import logging
import os
import socket
import ssl
import types
from collections import deque
from collections.abc import Generator
from typing import cast

from aiohttp import ClientError
from aiohttp.http import HttpProcessingError
from aiohttp.web_request import BaseRequest
from aiohttp.web_response import StreamResponse
from aiohttp.web_server import Server

from apiserver.auth.client_certificates import ClientCertificates
from apiserver.clock import real_monotonic
from apiserver.config import StartupError
from apiserver.endpoints.messages import Handler, Request, Response, read_request
from apiserver.endpoints.protocol import HttpProtocol, check_server_hooks, closing_refusal
from apiserver.endpoints.response_writer import send, small_answer
from apiserver.endpoints.unfinished_heads import UnfinishedHeads
from apiserver.meta.errors import ApiError
from apiserver.meta.text import printable
from apiserver.supervisor import Supervisor

log = logging.getLogger(__name__)
# How long answers that are under way get to finish at shutdown.
GRACE_SECONDS = 0.3
_HANDSHAKE_SECONDS = 10
_BACKLOG = 4096
# The body of a refused request is read and dropped, so that its sender gets to see the answer. That takes most of a
# megabyte of TLS buffers, so it is done only for the latest few.
_MOST_DRAINING = 32
# An answer that breaks off with one of these has lost its client, its backend or its storage. Any other is a bug.
_OUTSIDE_CAUSES = (OSError, EOFError, ApiError, ClientError, HttpProcessingError)
# What a request ends with if the server stops before there is a response.
_STOPPED = Response(503)


def bind(host: str, port: int) -> socket.socket:
    """Claims the port, so that a busy one is reported before anything else is opened."""
    try:
        bound = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=_BACKLOG
        )
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise StartupError(f"cannot listen on {host} port {port}: {why}") from None
    # Each connection inherits it.
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return bound


@types.coroutine
def _next_turn() -> Generator[None]:
    """What `asyncio.sleep(0)` does, at half the cost."""
    yield


class Listener:
    """Gives each request to a handler, on aiohttp's low-level server."""

    def __init__(self, handler: Handler, supervisor: Supervisor) -> None:
        check_server_hooks()
        self._supervisor = supervisor
        self._handler = handler
        # With `handler_cancellation`, a client that leaves would cut off a commit. HttpProtocol cancels streams only.
        self._http = Server(self._answer, handler_cancellation=False)
        self._unfinished_heads = UnfinishedHeads()
        self._certificates = ClientCertificates()
        self._is_stopping = False
        self._draining: deque[BaseRequest] = deque()

    async def start(self, bound: socket.socket, tls: ssl.SSLContext | None) -> None:
        self._server = await asyncio.get_running_loop().create_server(
            lambda: HttpProtocol(self._http, self._unfinished_heads, self._certificates),
            sock=bound,
            backlog=_BACKLOG,
            ssl=tls,
            ssl_handshake_timeout=_HANDSHAKE_SECONDS if tls else None,
        )
        self._sweep()

    async def stop(self) -> None:
        self._is_stopping = True
        self._server.close()
        self._sweeper.cancel()
        self._http.pre_shutdown()
        connections = self._connections()
        finishing = [each.task for each in connections if each.task and each.phase != "upgraded"]
        if finishing:
            await asyncio.wait(finishing, timeout=GRACE_SECONDS)
        unfinished = [each.task for each in connections if each.task]
        for task in unfinished:
            task.cancel()
        for connection in connections:
            connection.force_close()
            connection.abort()
        if unfinished:
            await asyncio.wait(unfinished)
        await self._http.shutdown(GRACE_SECONDS)

    def _connections(self) -> list[HttpProtocol]:
        return cast(list[HttpProtocol], self._http.connections)

    def _sweep(self) -> None:
        """One timer for every connection's deadline, so that a request need not set its own."""
        now = real_monotonic()
        for connection in self._connections():
            connection.check_deadlines(now)
        self._sweeper = asyncio.get_running_loop().call_later(1, self._sweep)

    async def _answer(self, http: BaseRequest) -> StreamResponse:
        connection: HttpProtocol = http.protocol  # type: ignore[assignment]
        request = None
        response = _STOPPED
        try:
            connection.begin_request(http)
            request = read_request(http, connection)
            if self._is_stopping:
                # Its TLS handshake was still under way when the server stopped.
                connection.abort()
                return StreamResponse()
            response = await self._handler(request)
            if (unsent := small_answer(request, response)) is None:
                return await send(request, response)
            # The responses that are ready are then sent together. Waking a client for each is much of a GET's cost.
            await _next_turn()
            return unsent
        except Exception as error:
            if request:
                return self._break_off(request, error)
            if isinstance(error, ApiError):
                return closing_refusal(error)
            raise
        finally:
            for callback in request.when_answered if request else ():
                callback(response)
            if connection.end_request():
                self._note_draining(http)

    def _break_off(self, request: Request, error: Exception) -> StreamResponse:
        if not isinstance(error, _OUTSIDE_CAUSES):
            self._supervisor.report(printable(f"the answer to {request.method} {request.path}"), error)
        elif not isinstance(error, ConnectionError):
            log.error("an answer broke off", exc_info=error)
        # Any other end would look to the client like the end of a whole answer.
        request.connection.force_close()
        return StreamResponse()

    def _note_draining(self, http: BaseRequest) -> None:
        self._draining.append(http)
        if len(self._draining) > _MOST_DRAINING:
            oldest = self._draining.popleft()
            if not oldest.content.is_eof():
                cast(HttpProtocol, oldest.protocol).abort()
