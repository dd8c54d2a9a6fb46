"""A library that has dropped a private part stops the start, and is named."""

import _ssl
import ssl

import aiohttp
import pytest
from aiohttp.web_protocol import RequestHandler

from apiserver.auth.handshake import ask_for_certificates
from apiserver.config import StartupError
from tests.support.serving import served


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (RequestHandler, "_messages"),
        (RequestHandler, "handle_error"),
        (RequestHandler, "set_parser"),
        (aiohttp.BaseConnector, "_create_connection"),
    ],
)
async def test_aiohttp(monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)
    with pytest.raises(StartupError, match=f"aiohttp lacks `{name}`"):
        async with served():
            pass


def test_ssl(monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    monkeypatch.setattr(_ssl, "_SSLContext", object)
    with pytest.raises(StartupError, match="Python lacks `_msg_callback`"):
        ask_for_certificates(context)
