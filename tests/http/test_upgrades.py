import asyncio
import socket
from contextlib import asynccontextmanager

import aiohttp
import pytest

from apiserver.endpoints.filters.request_info import with_request_info
from apiserver.endpoints.listener import Listener, bind
from apiserver.endpoints.messages import Response
from apiserver.meta import errors
from apiserver.supervisor import Supervisor


@asynccontextmanager
async def serving(upgrade):
    async def handler(request):
        return Response(101, upgrade=upgrade)

    listener = Listener(with_request_info(handler), Supervisor())
    with bind("127.0.0.1", 0) as bound:
        await listener.start(bound.dup(), None)
        try:
            yield listener, bound.getsockname()[1]
        finally:
            await listener.stop()


@asynccontextmanager
async def upgraded(port, protocol):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(f"POST / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: {protocol}\r\n\r\n".encode())
    try:
        yield await reader.readuntil(b"\r\n\r\n"), reader, writer
    finally:
        writer.close()


async def echo(upgrade):
    connection = await upgrade.raw([("Upgrade", "echo")])
    while data := await connection.reader.read(2**16):
        await connection.write(data)


@pytest.mark.parametrize("protocol", ["SPDY/3.1", "websocket"])
async def test_a_raw_connection_carries_any_bytes(protocol):
    async with serving(echo) as (_, port), upgraded(port, protocol) as (head, reader, writer):
        assert head.startswith(b"HTTP/1.1 101 ")
        assert b"Connection: Upgrade\r\n" in head
        sent = bytes(range(256)) * 20_000
        writer.write(sent)
        assert await reader.readexactly(len(sent)) == sent


async def test_the_kernel_asks_after_a_silent_client():
    async def tell_keepalive(upgrade):
        tcp = upgrade.connection.transport.get_extra_info("socket")
        connection = await upgrade.raw([("Upgrade", "echo")])
        await connection.write(b"on" if tcp.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE) else b"off")

    async with serving(tell_keepalive) as (_, port), upgraded(port, "SPDY/3.1") as (_, reader, _):
        assert await reader.read() == b"on"


async def test_an_upgraded_connection_ends_with_the_server():
    async with serving(echo) as (listener, port), upgraded(port, "SPDY/3.1") as (_, reader, _):
        await listener.stop()
        assert await reader.read() == b""


async def test_an_upgrade_may_still_be_refused():
    async def refuse(upgrade):
        raise errors.unavailable("no way through")

    async with serving(refuse) as (_, port), upgraded(port, "SPDY/3.1") as (head, reader, _):
        assert head.startswith(b"HTTP/1.1 503 ")
        assert b"no way through" in await reader.read()


async def test_subprotocols_are_not_logged(caplog):
    async def accept(upgrade):
        await upgrade.websocket(["b"])

    async with (
        serving(accept) as (_, port),
        aiohttp.ClientSession() as session,
        session.ws_connect(f"http://127.0.0.1:{port}", protocols=["a", "secret"]) as websocket,
    ):
        assert websocket.protocol is None
    assert "secret" not in caplog.text


async def test_a_websocket_agrees_on_a_subprotocol():
    async def shout(upgrade):
        websocket = await upgrade.websocket(["b", "c"])
        await websocket.send_str((await websocket.receive_str()).upper())

    async with (
        serving(shout) as (_, port),
        aiohttp.ClientSession() as session,
        session.ws_connect(f"http://127.0.0.1:{port}", protocols=["a", "b"]) as websocket,
    ):
        await websocket.send_str("hello")
        assert (websocket.protocol, await websocket.receive_str()) == ("b", "HELLO")
        assert (await websocket.receive()).type is aiohttp.WSMsgType.CLOSE
