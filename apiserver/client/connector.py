"""Lets aiohttp's client use a connection that its caller makes.

aiohttp has no public way to do that. This is the only file that uses private parts of its client.
"""

import asyncio
from collections.abc import Awaitable, Callable

import aiohttp
from aiohttp.client_proto import ResponseHandler

from apiserver.private_parts import private_part

# Connects the protocol to whatever is to answer the request.
Connect = Callable[[aiohttp.ClientRequest, asyncio.Protocol], Awaitable[object]]


def check_client_hooks() -> None:
    """Raises StartupError."""
    private_part(aiohttp.BaseConnector, "_create_connection", library="aiohttp", needed_for="calls to pods")


class Connector(aiohttp.BaseConnector):
    """Makes one connection for each request, and keeps none."""

    def __init__(self, connect: Connect) -> None:
        super().__init__(force_close=True)
        self._connect_protocol = connect

    async def _create_connection(self, req: aiohttp.ClientRequest, traces: object, timeout: object) -> ResponseHandler:
        protocol = ResponseHandler(asyncio.get_running_loop())
        await self._connect_protocol(req, protocol)
        return protocol
