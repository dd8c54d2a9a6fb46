"""Clients that stop reading, or vanish, hold nothing for long."""

import asyncio
import os
import socket
import struct
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from apiserver.client.kubelet import Stdio
from apiserver.endpoints import upgrades
from apiserver.endpoints.connect import logs
from apiserver.node import console
from apiserver.node.console import Console
from apiserver.node.runtimes.process.pipes import Pipes
from apiserver.server import loop_factory
from apiserver.streams import inboxes, spdy
from apiserver.streams.inboxes import Inbox, Inboxes
from apiserver.streams.pipes import SocketPipe, running
from tests.support.kubelets import BLOCK
from tests.support.waiting import eventually

V4 = "v4.channel.k8s.io"
OVER_SPDY = "Upgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: {}"
OVER_WEBSOCKET = "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: " + "A" * 22 + "=="
STDIN_FRAME = b"\x82\xfe\xff\xff" + bytes(4 + 0xFFFF)


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(inboxes, "_PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(inboxes, "_KEEPALIVE_SECONDS", 0.05)
    monkeypatch.setattr(upgrades, "_CHECK_SECONDS", 0.02)
    monkeypatch.setattr(upgrades, "LINGER", 0.05)


@pytest.fixture
def deaf_port(cluster):
    """The pod's port 7, where a connection is never accepted."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        cluster.programs.ports[7] = listener.getsockname()[1]
        yield listener


class Client(SocketPipe):
    @classmethod
    async def connect(cls, cluster, path, upgrade="", method="GET", headers=""):
        port = int(cluster.server.url.rpartition(":")[2])
        client = cls(*await asyncio.open_connection("127.0.0.1", port, ssl=cluster.tls))
        headers += f"Connection: Upgrade\r\n{upgrade}\r\n" if upgrade else ""
        headers += f"Host: a\r\nAuthorization: {cluster.headers['Authorization']}\r\n"
        await client.write(f"{method} /api/v1/namespaces/default/pods/{path} HTTP/1.1\r\n{headers}\r\n".encode())
        if upgrade:
            assert b" 101 " in await client._reader.readuntil(b"\r\n\r\n")
        return client

    def vanish(self, *, with_reset=False):
        """Without a reset, the close waits in the kernel behind the data that the server has not taken."""
        if with_reset:
            tcp = self._writer.get_extra_info("socket")
            tcp.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._writer.transport.abort()


async def write_until_held_back(pipe, data):
    with suppress(TimeoutError):
        for _ in range(2000):
            await asyncio.wait_for(pipe.write(data), 0.3)
        pytest.fail("the server took all of it")


async def until_no_request_is_left(cluster):
    def handlers():
        # The task that closes an async generator runs an awaitable without a name.
        names = [getattr(task.get_coro(), "__qualname__", "") for task in asyncio.all_tasks()]
        return [name for name in names if "_handle_request" in name]

    assert handlers()
    await eventually(lambda: not handlers(), 10)


@pytest.mark.parametrize("path", ["near/exec?command=digest&stdin=1", "near/portforward?ports=7"])
async def test_a_websocket_client_is_missed_though_its_input_is_unread(cluster, deaf_port, path):
    client = await Client.connect(cluster, path, f"{OVER_WEBSOCKET}\r\nSec-WebSocket-Protocol: {V4}")
    await write_until_held_back(client, STDIN_FRAME)
    client.vanish()
    await until_no_request_is_left(cluster)


@pytest.mark.parametrize(
    ("path", "protocol", "stream_type"),
    [("near/exec?command=digest&stdin=1", V4, "stdin"), ("near/portforward", "portforward.k8s.io", "data")],
)
async def test_a_spdy_client_is_missed_though_its_input_is_unread(cluster, deaf_port, path, protocol, stream_type):
    client = await Client.connect(cluster, path, OVER_SPDY.format(protocol))
    connection = spdy.Connection(client)
    async with running(connection.receive()):
        await connection.open({"streamType": "error", "port": "7"})
        await write_until_held_back(await connection.open({"streamType": stream_type, "port": "7"}), BLOCK)
    client.vanish()
    await until_no_request_is_left(cluster)


async def test_a_proxys_client_is_missed_though_its_body_is_unread(cluster, deaf_port):
    client = await Client.connect(cluster, "near:7/proxy/", method="PUT", headers="Content-Length: 1000000000\r\n")
    await write_until_held_back(client, BLOCK)
    client.vanish(with_reset=True)
    await until_no_request_is_left(cluster)


async def test_a_proxys_client_is_missed_after_an_upgrade(cluster, deaf_port):
    deaf_port.setblocking(False)
    connecting = asyncio.create_task(Client.connect(cluster, "near:7/proxy/", "Upgrade: other"))
    with (await asyncio.get_running_loop().sock_accept(deaf_port))[0] as backend:
        backend.send(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: other\r\n\r\n")
        client = await connecting
        await write_until_held_back(client, BLOCK)
        client.vanish(with_reset=True)
        await until_no_request_is_left(cluster)


async def test_a_log_follower_that_takes_nothing_from_its_websocket_is_dropped(cluster, monkeypatch):
    monkeypatch.setattr(logs, "STALLED_SECONDS", 0.1)
    cluster.programs.log.write(b"line\n" * 150_000, 0)

    async def chatter():
        while True:
            cluster.programs.log.write(b"x" * 1_000_000, 0)
            await asyncio.sleep(0.01)

    client = await Client.connect(cluster, "near/log?follow=true", OVER_WEBSOCKET)
    async with running(chatter()):
        await until_no_request_is_left(cluster)
    client.vanish()


async def test_the_status_and_the_close_arrive_together(cluster):
    """This client runs on the server's loop, so it would see a turn between the two."""
    client = await Client.connect(cluster, "near/exec?command=fail&stdout=1", OVER_WEBSOCKET)
    with closing(client):
        while b"not found" not in (data := await client.read()):
            assert data
    assert data.endswith(b"\x88\x02\x03\xe8")


def test_a_socket_that_has_closed_below_its_connection_counts_as_a_client_that_has_left():
    async def watch():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            _, writer = await asyncio.open_connection(*listener.getsockname())
            aborted = asyncio.Event()
            connection = SimpleNamespace(transport=writer.transport, abort=aborted.set)
            asyncio.get_running_loop().call_soon(writer.transport.abort)
            await upgrades.until_client_has_left(connection)
            assert aborted.is_set()

    with asyncio.Runner(loop_factory=loop_factory()) as runner:
        runner.run(watch())


def test_many_streams_share_one_bound():
    shared = Inboxes()
    streams = [Inbox(shared) for _ in range(200)]
    for stream in streams:
        stream.put(BLOCK)
    assert shared.is_holding_back(streams[0])
    for stream in streams[100:]:
        stream.discard()
    assert not shared.is_holding_back(streams[0])


class StalledClient:
    def __init__(self):
        self.may_read = asyncio.Event()
        self.received = bytearray()
        self.stdio = Stdio(stdout=self._write)

    async def _write(self, data):
        await self.may_read.wait()
        self.received += data


async def fill(descriptor):
    """As a process that writes until it is held back. Returns how much that was."""
    os.set_blocking(descriptor, False)
    written = 0
    refusals = 0
    while refusals < 20:
        try:
            written += os.write(descriptor, BLOCK)
            refusals = 0
        except BlockingIOError:
            refusals += 1
            await asyncio.sleep(0.001)
        assert written < 10 << 20
    return written


async def test_a_stalled_attach_holds_back_a_container_but_not_its_end():
    container = Console({}, lambda: 0)
    client = StalledClient()
    exit_code = asyncio.get_running_loop().create_future()
    with closing(Pipes(container.stdio())) as pipes:
        async with running(container.attach(client.stdio)) as attached, running(pipes.relay(exit_code)) as relaying:
            written = await fill(pipes.theirs[1])
            pipes.close_theirs()
            exit_code.set_result(137)
            assert await relaying == 137
            container.close()
            client.may_read.set()
            await attached
    assert len(client.received) == written


async def test_a_command_ends_with_its_container_though_its_client_has_stalled(monkeypatch):
    monkeypatch.setattr(console, "_COMMAND_END_SECONDS", 0.05)
    container = Console({}, lambda: 0)
    client = StalledClient()
    has_ended = asyncio.Event()

    async def flood(stdio):
        try:
            while True:
                await stdio.stdout(BLOCK)
        finally:
            has_ended.set()

    async with running(container.run_command(flood, client.stdio)) as session:
        container.close()
        await has_ended.wait()
        client.may_read.set()
        assert await session == 137
    assert 0 < len(client.received) < 5 << 20
