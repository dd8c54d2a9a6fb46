import asyncio
import random
import struct
import zlib

import pytest

from apiserver.streams import spdy
from apiserver.streams.spdy_frames import DICTIONARY, Control, HeaderCodec, ProtocolError, control_frame, data_frame


class Recording:
    """A pipe that has these chunks to read."""

    def __init__(self, chunks):
        self._chunks = iter(chunks)
        self.written = []

    async def read(self):
        return next(self._chunks, b"")

    async def write(self, data):
        self.written.append(data)


def opening(codec, stream_id):
    return control_frame(Control.SYN_STREAM, struct.pack(">IIH", stream_id, 0, 0) + codec.encode({"streamType": "x"}))


def test_the_dictionary_is_the_specifications():
    assert zlib.adler32(DICTIONARY) == 0xE3C6A7C2


def test_headers_that_expand_without_bound_are_refused():
    with pytest.raises(ProtocolError):
        HeaderCodec().decode(HeaderCodec().encode({"a": "b" * 1_000_000}))


async def test_frames_may_arrive_a_byte_at_a_time():
    ping = control_frame(Control.PING, b"\0\0\0\1")
    sent = opening(HeaderCodec(), 1) + ping + data_frame(1, b"hello") + data_frame(3, b"for no stream")
    pipe = Recording(bytes([byte]) for byte in sent)
    connection = spdy.Connection(pipe)
    await connection.receive()
    stream = await connection.accept()
    assert (stream.headers, await stream.read(), await stream.read()) == ({"streamtype": "x"}, b"hello", b"")
    assert pipe.written[-1] == ping


async def test_streams_beyond_the_limit_are_refused():
    codec = HeaderCodec()
    pipe = Recording(opening(codec, 2 * index + 1) for index in range(spdy.MOST_STREAMS + 1))
    await spdy.Connection(pipe).receive()
    assert [frame[3] for frame in pipe.written[-2:]] == [Control.SYN_REPLY, Control.RST_STREAM]


async def test_damaged_frames_only_end_the_connection():
    codec = HeaderCodec()
    whole = opening(codec, 1) + data_frame(1, b"hello") + opening(codec, 3)
    chance = random.Random(1)
    for _ in range(500):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        connection = spdy.Connection(Recording([bytes(damaged)]))
        await asyncio.wait_for(connection.receive(), 30)
        assert connection.streams == {}
