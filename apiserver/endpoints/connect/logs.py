"""A container's log as a response, and the logs that a test states in place of a container's own."""

import asyncio
import base64
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import NamedTuple

from apiserver.client.kubelet import Kubelet, LogOptions
from apiserver.clock import Clock
from apiserver.endpoints.messages import Request, Response
from apiserver.endpoints.protocol import STALLED_SECONDS, HttpProtocol
from apiserver.endpoints.upgrades import Upgrade
from apiserver.machines.container_log import ContainerLog
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.times import epoch_seconds
from apiserver.streams.handshake import Handshake
from apiserver.streams.pipes import read_at_most, running
from apiserver.streams.websocket import WebSocketPipe

_ANNOTATION = "apiserver.test/logs"
_BINARY = "binary.k8s.io"
_BASE64 = "base64.binary.k8s.io"
# The log itself holds what a slow reader has yet to get, so its connection need not hold half a megabyte of it too.
_UNSENT_BYTES = 64 << 10


class StatedLog(NamedTuple):
    text: str
    time: float


class StatedLogs:
    """The logs that `set_logs` has set. They apply to any pod, even one that has no node."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._logs: dict[tuple[str, str, str], StatedLog] = {}

    def set(self, namespace: str, pod: str, container: str, text: str) -> None:
        """Without a container's name, it is the log of each container that has no other."""
        self._logs[namespace, pod, container] = StatedLog(text, self._clock.now())

    def find(self, pod: Object, container: str) -> StatedLog | None:
        key = (pod["metadata"]["namespace"], pod["metadata"]["name"])
        return self._logs.get((*key, container)) or self._logs.get((*key, ""))


def annotated_log(pod: Object) -> StatedLog | None:
    metadata = pod["metadata"]
    text = metadata.get("annotations", {}).get(_ANNOTATION)
    return None if text is None else StatedLog(text, epoch_seconds(metadata["creationTimestamp"]))


async def read_stated(
    stated: StatedLog, options: LogOptions, kubelet: Kubelet | None, pod: Object, container: str
) -> AsyncGenerator[bytes, None]:
    log = ContainerLog()
    log.write(stated.text.encode(errors="replace"), stated.time)
    log.close()
    sent = 0
    async for chunk in log.read(options):
        sent += len(chunk)
        yield chunk
    if kubelet and options.follow and not options.previous and sent != options.limit_bytes:
        await _until_ended(kubelet, pod, container)


async def _until_ended(kubelet: Kubelet, pod: Object, container: str) -> None:
    with suppress(ApiError):
        async with aclosing(await kubelet.logs(pod, container, LogOptions(follow=True, tail_lines=0))) as own:
            async for _ in own:
                pass


def log_response(request: Request, chunks: AsyncGenerator[bytes, None]) -> Response:
    async def over_websocket(upgrade: Upgrade) -> None:
        async with (
            Handshake(request.header_list, upgrade).websocket([_BINARY, _BASE64]) as pipe,
            running(read_at_most(pipe, 0)) as listening,
            running(_send(chunks, pipe, request.connection)) as sending,
        ):
            await asyncio.wait([listening, sending], return_when=asyncio.FIRST_COMPLETED)

    if request.connection.transport:
        request.connection.transport.set_write_buffer_limits(_UNSENT_BYTES)
    if request.upgrade_to == "websocket":
        return Response(101, upgrade=over_websocket)
    return Response(200, content_type="text/plain", chunks=chunks)


async def _send(chunks: AsyncGenerator[bytes, None], pipe: WebSocketPipe, connection: HttpProtocol) -> None:
    def encoded(chunk: bytes) -> bytes | str:
        return base64.b64encode(chunk).decode() if pipe.protocol == _BASE64 else chunk

    with suppress(ConnectionError):
        async with aclosing(chunks):
            # An empty message tells the client that the stream has begun.
            await pipe.write(encoded(b""))
            async for chunk in chunks:
                # As over plain HTTP, a client that takes nothing is dropped, and lets go of the log.
                stalled = asyncio.get_running_loop().call_later(STALLED_SECONDS, connection.abort)
                try:
                    await pipe.write(encoded(chunk))
                finally:
                    stalled.cancel()
