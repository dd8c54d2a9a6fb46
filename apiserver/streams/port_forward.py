"""Port-forward in its three forms: SPDY, SPDY inside a WebSocket, and two WebSocket channels for each port."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress

from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote
from apiserver.streams import spdy
from apiserver.streams.handshake import SPDY, Handshake
from apiserver.streams.pipes import LINGER, Pipe, SocketPipe, running, splice
from apiserver.streams.websocket import V4, V4_BASE64, Channel, Channels

PROTOCOL = "portforward.k8s.io"
TUNNEL = f"{SPDY}+{PROTOCOL}"
# A channel's number is one byte, and each port has two.
MOST_PORTS = 127

# Returns a connected socket, or raises an ApiError that the client is shown.
OpenPort = Callable[[int], Awaitable[socket.socket]]


def parse_port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 5 and 0 < int(text) < 1 << 16):
        raise errors.bad_request(f"unable to parse {quote(text)} as a port")
    return int(text)


async def serve(handshake: Handshake, ports: Sequence[int], open_port: OpenPort) -> None:
    """Only a client of the channel protocol names its ports in advance."""
    if TUNNEL in handshake.websocket_protocols:
        async with handshake.websocket([TUNNEL]) as tunnel:
            await _serve_spdy(tunnel, open_port)
    elif handshake.is_websocket:
        await _serve_channels(handshake, ports, open_port)
    else:
        pipe, _ = await handshake.spdy([PROTOCOL])
        await _serve_spdy(pipe, open_port)


async def _serve_spdy(pipe: Pipe, open_port: OpenPort) -> None:
    """For each connection the client opens an error stream and a data stream, with the same request id."""
    connection = spdy.Connection(pipe)
    halves: dict[str, spdy.Stream] = {}
    async with running(connection.receive()), asyncio.TaskGroup() as forwards:
        while stream := await connection.accept():
            request_id = _request_id(stream)
            other = halves.pop(request_id, None)
            if other:
                forwards.create_task(_forward_pair(other, stream, open_port))
            elif len(halves) < spdy.MOST_STREAMS:
                halves[request_id] = stream
            else:
                await stream.close()


def _request_id(stream: spdy.Stream) -> str:
    # Old clients send none, and open the data stream straight after the error stream.
    error_stream_id = stream.id if stream.headers.get("streamtype") == "error" else stream.id - 2
    return stream.headers.get("requestid") or str(error_stream_id)


async def _forward_pair(error: spdy.Stream, data: spdy.Stream, open_port: OpenPort) -> None:
    if error.headers.get("streamtype") != "error":
        error, data = data, error
    await _forward(data.headers.get("port", ""), data, error, open_port)


async def _serve_channels(handshake: Handshake, ports: Sequence[int], open_port: OpenPort) -> None:
    if not 0 < len(ports) <= MOST_PORTS:
        raise errors.bad_request(f'the query parameter "ports" must name 1 to {MOST_PORTS} ports')
    async with handshake.websocket([V4, V4_BASE64]) as pipe:
        channels = Channels(pipe)
        pairs = [(channels.open(2 * index, readable=True), channels.open(2 * index + 1)) for index in range(len(ports))]
        # Each channel starts with its port's number.
        with suppress(ConnectionError):
            for port, pair in zip(ports, pairs, strict=True):
                for channel in pair:
                    await channel.write(port.to_bytes(2, "little"))
        async with running(channels.receive(output=pairs[0][0])), asyncio.TaskGroup() as forwards:
            for port, (data, error) in zip(ports, pairs, strict=True):
                forwards.create_task(_forward(str(port), data, error, open_port))


async def _forward(port: str, data: spdy.Stream | Channel, error: spdy.Stream | Channel, open_port: OpenPort) -> None:
    try:
        with closing(await SocketPipe.of(await open_port(parse_port(port)))) as target:
            # A client that has finished writing may still wait for the answer.
            await splice(data, target, patience=LINGER)
    except ApiError as refusal:
        with suppress(ConnectionError):
            await error.write(f"error forwarding port {port}: {refusal.message}".encode())
    await data.close()
    await error.close()
