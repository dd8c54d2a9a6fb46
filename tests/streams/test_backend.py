import asyncio
import socket
import ssl
import threading

import pytest

from apiserver.server import loop_factory
from apiserver.streams.backend import Backend, unverified_tls
from apiserver.streams.pipes import chunks
from tests.support.certificates import write_certificates

SIZE = 3_000_000


async def plain(backend):
    answer = await backend.request("GET", "/")
    async for chunk in answer.chunks():
        yield chunk


async def upgraded(backend):
    async with backend.upgrade("GET", "/", []) as (pipe, _):
        async for chunk in chunks(pipe):
            yield chunk


@pytest.mark.parametrize(("read", "status"), [(plain, 200), (upgraded, 101)])
def test_a_slow_reader_gets_all_that_was_sent_before_the_close(tmp_path, read, status):
    """On the server's own sort of event loop, where TLS would otherwise lose the end."""
    _, certificate, key = write_certificates(tmp_path / "tls")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    ours, theirs = socket.socketpair()

    def answer():
        with tls.wrap_socket(theirs, server_side=True) as connection:
            connection.recv(4096)
            connection.sendall(f"HTTP/1.1 {status} OK\r\n\r\n".encode() + bytes(SIZE))

    async def connect():
        return ours

    async def count():
        received = 0
        async for chunk in read(Backend(connect, "pod", unverified_tls())):
            received += len(chunk)
            await asyncio.sleep(0.002)
        return received

    threading.Thread(target=answer).start()
    with asyncio.Runner(loop_factory=loop_factory()) as runner:
        assert runner.run(count()) == SIZE
