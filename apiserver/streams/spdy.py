"""Many streams over one connection, as Kubernetes uses SPDY: only the client opens them.

Kubernetes' SPDY library has no flow control. So one slow reader stops the whole connection.
"""

import asyncio
import logging
import struct
from collections.abc import Mapping
from contextlib import suppress

from apiserver.streams import spdy_frames as frames
from apiserver.streams.inboxes import Inbox, Inboxes
from apiserver.streams.pipes import CHUNK, Pipe
from apiserver.streams.spdy_frames import Control, Head, ProtocolError

# Two for each forwarded connection.
MOST_STREAMS = 2048

_log = logging.getLogger(__name__)


class Stream:
    def __init__(self, connection: "Connection", stream_id: int, headers: Mapping[str, str]) -> None:
        self.id = stream_id
        self.headers = headers
        self.inbox = Inbox(connection.inboxes)
        # Set once the peer has answered the opening, with a reply or a reset.
        self.answered = asyncio.Event()
        self._connection = connection
        self._can_write = True

    async def read(self) -> bytes:
        return await self.inbox.get()

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK):
            if not self._can_write:
                raise ConnectionResetError("the stream is closed")
            await self._connection.pipe.write(frames.data_frame(self.id, data[start : start + CHUNK]))

    async def write_nothing(self) -> None:
        await self._connection.pipe.write(frames.data_frame(self.id, b""))

    async def finish(self) -> None:
        if self._can_write:
            self._can_write = False
            with suppress(ConnectionError):
                await self._connection.pipe.write(frames.data_frame(self.id, b"", frames.FIN))

    async def close(self) -> None:
        """Finishes writing, and drops whatever else arrives."""
        self.inbox.discard()
        await self.finish()
        self.drop()

    def drop(self) -> None:
        self._can_write = False
        self.inbox.end()
        self.answered.set()
        self._connection.streams.pop(self.id, None)


class Connection:
    """Either end. `receive` must be running for anything to arrive."""

    def __init__(self, pipe: Pipe) -> None:
        self.pipe = pipe
        self.streams: dict[int, Stream] = {}
        self.inboxes = Inboxes()
        self._codec = frames.HeaderCodec()
        self._unparsed = bytearray()
        self._opened: asyncio.Queue[Stream | None] = asyncio.Queue()
        self._next_id = 1
        self._has_ended = False

    async def accept(self) -> Stream | None:
        """The next stream that the peer has opened, or None once the connection has ended."""
        return await self._opened.get()

    async def open(self, headers: Mapping[str, str]) -> Stream:
        if self._has_ended:
            raise ConnectionResetError("the connection is closed")
        stream = Stream(self, self._next_id, headers)
        self._next_id += 2
        self.streams[stream.id] = stream
        # The stream has no parent, and the default priority.
        await self._send(Control.SYN_STREAM, struct.pack(">IIH", stream.id, 0, 0) + self._codec.encode(headers))
        # A Go peer drops data that comes before its reply.
        await stream.answered.wait()
        return stream

    async def receive(self) -> None:
        """Hands out frames until the peer leaves."""
        try:
            while True:
                head = frames.parse_head(await self._take(frames.HEAD_SIZE))
                if head.is_control:
                    await self._on_control(head, await self._take(head.length))
                else:
                    await self._on_data(head)
        except ProtocolError as error:
            _log.warning("closed a SPDY connection that sent %s", error)
        except (EOFError, ConnectionError):
            pass
        finally:
            self._has_ended = True
            self._opened.put_nowait(None)
            for stream in list(self.streams.values()):
                stream.drop()

    async def _on_data(self, head: Head) -> None:
        stream = self.streams.get(head.subject)
        for start in range(0, head.length, CHUNK):
            data = await self._take(min(CHUNK, head.length - start))
            if stream:
                stream.inbox.put(data)
                await self.inboxes.wait_for_room(stream.inbox, stream.write_nothing)
        if stream and head.flags & frames.FIN:
            stream.inbox.end()

    async def _on_control(self, head: Head, body: bytes) -> None:
        stream_id = int.from_bytes(body[:4])
        stream = self.streams.get(stream_id)
        match head.subject:
            case Control.SYN_STREAM:
                stream = await self._on_open(stream_id, self._codec.decode(body[10:]))
            case Control.SYN_REPLY | Control.HEADERS:
                self._codec.decode(body[4:])
                if stream:
                    stream.answered.set()
            case Control.RST_STREAM if stream:
                stream.drop()
            case Control.PING:
                # A peer that has already closed may still have unread frames here.
                with suppress(ConnectionError):
                    await self._send(Control.PING, body)
                return
            case Control.GOAWAY:
                raise EOFError
            case _:
                return
        if stream and head.flags & frames.FIN:
            stream.inbox.end()

    async def _on_open(self, stream_id: int, headers: Mapping[str, str]) -> Stream | None:
        if stream_id in self.streams or not 0 < stream_id < 1 << 31:
            raise ProtocolError(f"a new stream with the id {stream_id}")
        if max(len(self.streams), self._opened.qsize()) >= MOST_STREAMS:
            await self._send(Control.RST_STREAM, struct.pack(">II", stream_id, frames.REFUSED))
            return None
        stream = Stream(self, stream_id, headers)
        self.streams[stream_id] = stream
        await self._send(Control.SYN_REPLY, stream_id.to_bytes(4) + self._codec.encode({}))
        self._opened.put_nowait(stream)
        return stream

    async def _send(self, frame_type: Control, body: bytes) -> None:
        await self.pipe.write(frames.control_frame(frame_type, body))

    async def _take(self, size: int) -> bytes:
        while len(self._unparsed) < size:
            data = await self.pipe.read()
            if not data:
                raise EOFError
            self._unparsed += data
        taken = bytes(self._unparsed[:size])
        del self._unparsed[:size]
        return taken
