"""The listening socket and its connections, from start to stop."""

import asyncio
import os
import socket
import ssl
import time

from apiserver.config import StartupError
from apiserver.endpoints.connection import Application, Connection

# How long answers that are under way get to finish at shutdown.
GRACE_SECONDS = 0.3
_HANDSHAKE_SECONDS = 10
_BACKLOG = 4096


def bind(host: str, port: int) -> socket.socket:
    """Claims the port, so that a busy one is reported before anything else is opened."""
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=_BACKLOG
        )
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise StartupError(f"cannot listen on {host} port {port}: {why}") from None


class Listener:
    def __init__(self, application: Application) -> None:
        self._application = application
        self._connections: set[Connection] = set()

    async def start(self, bound: socket.socket, tls: ssl.SSLContext | None) -> None:
        self._server = await asyncio.get_running_loop().create_server(
            lambda: Connection(self._application, self._connections),
            sock=bound,
            backlog=_BACKLOG,
            ssl=tls,
            ssl_handshake_timeout=_HANDSHAKE_SECONDS if tls else None,
        )
        self._sweep()

    async def stop(self) -> None:
        self._server.close()
        self._sweeper.cancel()
        connections = list(self._connections)
        if connections:
            for connection in connections:
                connection.finish()
            tasks = [connection.task for connection in connections]
            await asyncio.wait(tasks, timeout=GRACE_SECONDS)
            for connection in connections:
                connection.abort()
                connection.task.cancel()
            await asyncio.wait(tasks)

    def _sweep(self) -> None:
        """One timer for every connection's deadline, so that a request need not set its own."""
        now = time.monotonic()
        for connection in list(self._connections):
            connection.check_deadline(now)
        self._sweeper = asyncio.get_running_loop().call_later(1, self._sweep)
