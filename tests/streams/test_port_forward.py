import asyncio
import re
from contextlib import asynccontextmanager, closing

import pytest

from tests.support.kubelets import BLOCK


@pytest.fixture(autouse=True)
async def echo(cluster):
    """The pod's port 7."""

    async def answer(reader, writer):
        with closing(writer):
            while data := await reader.read(len(BLOCK)):
                writer.write(data)
                await writer.drain()

    with closing(await asyncio.start_server(answer, "127.0.0.1", 0)) as server:
        cluster.programs.ports[7] = server.sockets[0].getsockname()[1]
        yield


@asynccontextmanager
async def forwarding(cluster, pod_name, port, transport):
    kubectl = await cluster.start_kubectl(
        "port-forward", "--address=127.0.0.1", pod_name, f":{port}", environment=transport
    )
    try:
        yield kubectl, int(re.search(rb":(\d+) ->", await kubectl.stdout.readline())[1])
    finally:
        if kubectl.returncode is None:
            kubectl.kill()
        await kubectl.communicate()


async def test_kubectl_carries_many_connections_at_once(cluster, pod_name, transport):
    async def exchange(port, data):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with closing(writer):
            writer.write(data)
            writer.write_eof()
            return await reader.read()

    async with forwarding(cluster, pod_name, 7, transport) as (_, port):
        sent = [bytes([number]) + BLOCK * number for number in range(8)]
        assert await asyncio.gather(*(exchange(port, data) for data in sent)) == sent


async def test_kubectl_shows_that_nothing_listens(cluster, pod_name, transport):
    async with forwarding(cluster, pod_name, 9, transport) as (kubectl, port):
        _, writer = await asyncio.open_connection("127.0.0.1", port)
        with closing(writer):
            _, error = await kubectl.communicate()
    assert b"error forwarding port 9: connection refused" in error


async def test_each_port_has_two_channels(websocket, pod_name):
    async with websocket(f"{pod_name}/portforward?ports=7,300", "v4.channel.k8s.io") as socket:
        opening = [await socket.receive_bytes() for _ in range(5)]
        await socket.send_bytes(b"\x02" + BLOCK * 10)
        await socket.send_bytes(b"\x00ping")
        assert await socket.receive_bytes() == b"\x00ping"
    assert opening[:4] == [b"\x00\x07\x00", b"\x01\x07\x00", b"\x02\x2c\x01", b"\x03\x2c\x01"]
    assert opening[4] == b"\x03error forwarding port 300: connection refused"
