"""Lets aiohttp call a Service: each connection goes to one of its ready pods, whatever host the URL names."""

import asyncio
import ssl

import aiohttp

from apiserver.client.connector import Connector
from apiserver.client.network import Endpoint, Network
from apiserver.meta.errors import ApiError


def service_connector(network: Network, endpoint: Endpoint) -> Connector:
    async def connect(request: aiohttp.ClientRequest, protocol: asyncio.Protocol) -> None:
        try:
            connection = await network.open_port(*endpoint)
        except ApiError as error:
            raise ConnectionRefusedError(error.message) from None
        try:
            await asyncio.get_running_loop().create_connection(
                lambda: protocol,
                sock=connection,
                ssl=request.ssl if isinstance(request.ssl, ssl.SSLContext) else True,
                server_hostname=request.server_hostname or request.url.host,
            )
        except ssl.SSLCertVerificationError as error:
            raise aiohttp.ClientConnectorCertificateError(request.connection_key, error) from None

    return Connector(connect)
