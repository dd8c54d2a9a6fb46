"""Exec and attach: a session's standard streams, its terminal's size and its exit code, over a WebSocket or SPDY."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial

import msgspec

from apiserver.client.kubelet import Session, Stdio, TerminalSize, Write
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.streams import spdy
from apiserver.streams.handshake import Handshake
from apiserver.streams.pipes import CHUNK, LINGER, Pipe, chunks, read_at_most, running
from apiserver.streams.websocket import V4, V4_BASE64, V5, Channel, Channels
from apiserver.turns import give_way

_V1 = "channel.k8s.io"
_V2 = "v2.channel.k8s.io"
_V3 = "v3.channel.k8s.io"
_WEBSOCKET_PROTOCOLS = (V5, V4, V4_BASE64, _V1, "base64.channel.k8s.io")
_SPDY_PROTOCOLS = (V4, _V3, _V2, _V1)
# Older protocols report only a failure, and only as text.
_WITH_STATUS = (V5, V4, V4_BASE64)
_CHANNEL_NUMBERS = {"stdin": 0, "stdout": 1, "stderr": 2, "error": 3, "resize": 4}
_INPUTS = ("stdin", "resize")

_STREAM_CREATION_TIMEOUT = 30
# A client that speaks v4 can end its input only by disconnecting, and expects `tar x` to finish all the same.
# So a command outlives its client by this many seconds, or until it has written this many bytes to nobody.
_ORPHAN_SECONDS = 30
_ORPHAN_BYTES = 1 << 20
_LONGEST_RESIZE = 1024
_CUT_OFF = "the stream ended without an exit code"


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """Which streams the client asks for."""

    stdin: bool = False
    stdout: bool = False
    stderr: bool = False
    tty: bool = False

    def stream_types(self) -> list[str]:
        wanted = {
            "error": True,
            "stdin": self.stdin,
            "stdout": self.stdout,
            "stderr": self.stderr and not self.tty,
            "resize": self.tty,
        }
        return [name for name, is_wanted in wanted.items() if is_wanted]


async def serve(handshake: Handshake, options: Options, session: Session) -> None:
    if handshake.is_websocket:
        await _serve_websocket(handshake, options, session)
    else:
        await _serve_spdy(handshake, options, session)


async def _serve_websocket(handshake: Handshake, options: Options, session: Session) -> None:
    protocols = (V5,) if V5 in handshake.websocket_protocols else _WEBSOCKET_PROTOCOLS
    async with handshake.websocket(protocols) as pipe:
        channels = Channels(pipe)
        streams: dict[str, Channel] = {}
        for name in options.stream_types():
            streams[name] = channels.open(_CHANNEL_NUMBERS[name], readable=name in _INPUTS)
        output = streams.get("stdout") or streams.get("stderr") or streams["error"]
        async with running(channels.receive(output)) as receiving:
            # An empty message on the first output tells the client that the streams are ready.
            with suppress(ConnectionError):
                await output.write(b"")
            outcome = await _Run(streams, pipe.protocol, options.tty).until_done(session, receiving)
        if outcome:
            await channels.close_with(_CHANNEL_NUMBERS["error"], outcome)


async def _serve_spdy(handshake: Handshake, options: Options, session: Session) -> None:
    pipe, protocol = await handshake.spdy(_SPDY_PROTOCOLS)
    expected = set(options.stream_types())
    if protocol in (_V1, _V2):
        expected.discard("resize")
    connection = spdy.Connection(pipe)
    async with running(connection.receive()) as receiving:
        streams = await _accept_streams(connection, expected)
        if streams:
            if outcome := await _Run(streams, protocol, options.tty).until_done(session, receiving):
                with suppress(ConnectionError):
                    await streams["error"].write(outcome)
            for stream in streams.values():
                await stream.close()
            await asyncio.wait([receiving], timeout=LINGER)


async def _accept_streams(connection: spdy.Connection, expected: set[str]) -> dict[str, spdy.Stream] | None:
    streams: dict[str, spdy.Stream] = {}
    with suppress(TimeoutError):
        async with asyncio.timeout(_STREAM_CREATION_TIMEOUT):
            while stream := await connection.accept():
                name = stream.headers.get("streamtype", "")
                if name in expected and name not in streams:
                    streams[name] = stream
                else:
                    await stream.close()
                if len(streams) == len(expected):
                    return streams
    return None


async def call(pipe: Pipe, options: Options, stdio: Stdio) -> int:
    """The client's end: a session on a server that has agreed to v4 over SPDY."""
    connection = spdy.Connection(pipe)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(running(connection.receive()))
        try:
            streams = {name: await connection.open({"streamType": name}) for name in options.stream_types()}
        except ConnectionError:
            raise errors.internal(_CUT_OFF) from None
        if stdio.stdin:
            await stack.enter_async_context(running(_send(stdio.stdin, streams["stdin"])))
        if stdio.resizes:
            sizes = (msgspec.json.encode({"Width": width, "Height": height}) async for width, height in stdio.resizes)
            await stack.enter_async_context(running(_send(sizes, streams["resize"])))
        async with asyncio.TaskGroup() as outputs:
            for name, write in (("stdout", stdio.stdout), ("stderr", stdio.stderr)):
                if write:
                    outputs.create_task(_receive(streams[name], write))
            status = outputs.create_task(read_at_most(streams["error"], CHUNK))
    return _exit_code(status.result())


async def _send(source: AsyncIterator[bytes], stream: Pipe) -> None:
    with suppress(ConnectionError):
        async for data in source:
            await stream.write(data)
    await stream.finish()


async def _receive(stream: Pipe, write: Write) -> None:
    async for data in chunks(stream):
        await write(data)


class _Run:
    """One session on the streams that a client has opened."""

    def __init__(self, streams: Mapping[str, Pipe], protocol: str, tty: bool) -> None:
        self._streams = streams
        self._protocol = protocol
        self._tty = tty
        self._unheard = 0
        self._outcome = b""
        self._client_left = asyncio.Event()
        self._wrote_enough = asyncio.Event()
        self._newest_size: asyncio.Queue[TerminalSize | None] = asyncio.Queue()

    async def until_done(self, session: Session, receiving: asyncio.Task[object]) -> bytes:
        """Returns what the client is to be told on the error stream, if anything."""
        receiving.add_done_callback(lambda _: self._client_left.set())
        async with (
            running(self._read_sizes()),
            running(self._run(session)) as work,
            running(self._orphaned()) as orphaned,
        ):
            await asyncio.wait([work, orphaned], return_when=asyncio.FIRST_COMPLETED)
        return self._outcome

    async def _run(self, session: Session) -> None:
        streams = self._streams
        stdio = Stdio(
            stdin=chunks(streams["stdin"]) if "stdin" in streams else None,
            stdout=partial(self._write, "stdout") if "stdout" in streams else None,
            stderr=partial(self._write, "stderr") if "stderr" in streams else None,
            tty=self._tty,
            resizes=self._sizes() if "resize" in streams else None,
        )
        try:
            status = _exit_status(await session(stdio))
        except ApiError as error:
            status = error.status()
        if self._protocol in _WITH_STATUS:
            self._outcome = msgspec.json.encode(status)
        elif "message" in status:
            self._outcome = status["message"].encode()

    async def _write(self, name: str, data: bytes) -> None:
        try:
            await self._streams[name].write(data)
        except ConnectionError:
            self._client_left.set()
            self._unheard += len(data)
            if self._unheard > _ORPHAN_BYTES:
                self._wrote_enough.set()
                # The session is about to be cancelled. Its write blocks until then.
                await asyncio.Event().wait()
            await give_way()

    async def _orphaned(self) -> None:
        await self._client_left.wait()
        if self._tty:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(_ORPHAN_SECONDS):
                await self._wrote_enough.wait()

    async def _read_sizes(self) -> None:
        """Always reads, so that a session which ignores its terminal's size does not hold its input back."""
        if "resize" not in self._streams:
            return
        unparsed = b""
        async for data in chunks(self._streams["resize"]):
            # The sizes are flat JSON objects, one after another. Only the last whole one matters.
            whole, end, unparsed = (unparsed + data)[-_LONGEST_RESIZE:].rpartition(b"}")
            size = _parse_size(whole.rpartition(b"}")[2] + end)
            if size:
                if not self._newest_size.empty():
                    self._newest_size.get_nowait()
                self._newest_size.put_nowait(size)
        self._newest_size.put_nowait(None)

    async def _sizes(self) -> AsyncIterator[TerminalSize]:
        while size := await self._newest_size.get():
            yield size


def _parse_size(text: bytes) -> TerminalSize | None:
    try:
        fields = msgspec.json.decode(text, type=dict[str, int])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    # Go matches field names in any case, and clients differ.
    fields = {name.lower(): value for name, value in fields.items()}
    size = TerminalSize(fields.get("width", 0), fields.get("height", 0))
    return size if all(0 <= length < 1 << 16 for length in size) else None


def _exit_status(code: int) -> Object:
    if code == 0:
        return {"metadata": {}, "status": "Success"}
    return {
        "metadata": {},
        "status": "Failure",
        "message": f"command terminated with non-zero exit code: exit code {code}",
        "reason": "NonZeroExitCode",
        "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]},
    }


def _exit_code(encoded_status: bytes) -> int:
    try:
        status = msgspec.json.decode(encoded_status)
        if status["status"] == "Success":
            return 0
        if status.get("reason") == "NonZeroExitCode":
            return int(status["details"]["causes"][0]["message"])
        raise ApiError(status.get("code", 500), status.get("reason", ""), status["message"], status.get("details"))
    except (ValueError, LookupError, TypeError, msgspec.DecodeError):
        raise errors.internal(_CUT_OFF) from None
