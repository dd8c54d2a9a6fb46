"""Lets aiohttp call a Service: each connection goes to one of its ready pods, whatever host the URL names."""

import asyncio
import ssl

import aiohttp
from aiohttp.client_proto import ResponseHandler

from apiserver.client.network import Endpoint, Network
from apiserver.meta.errors import ApiError


class ServiceConnector(aiohttp.BaseConnector):
    def __init__(self, network: Network, endpoint: Endpoint) -> None:
        super().__init__(force_close=True)
        self._network = network
        self._endpoint = endpoint

    async def _create_connection(self, req: aiohttp.ClientRequest, traces: object, timeout: object) -> ResponseHandler:
        loop = asyncio.get_running_loop()
        try:
            connection = await self._network.open_port(*self._endpoint)
        except ApiError as error:
            raise ConnectionRefusedError(error.message) from None
        try:
            _, protocol = await loop.create_connection(
                lambda: ResponseHandler(loop),
                sock=connection,
                ssl=req.ssl if isinstance(req.ssl, ssl.SSLContext) else True,
                server_hostname=req.server_hostname or req.url.host,
            )
        except ssl.SSLCertVerificationError as error:
            raise aiohttp.ClientConnectorCertificateError(req.connection_key, error) from None
        return protocol
