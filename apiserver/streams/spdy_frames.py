"""The frames of SPDY/3.1, and their compressed headers. No I/O is done here."""

import struct
import zlib
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

HEAD_SIZE = 8
FIN = 1
# Why a stream is reset.
REFUSED = 3
# Kubernetes sends three short headers with a stream.
LARGEST_HEADERS = 16 << 10

_VERSION = 3
_CONTROL_BIT = 1 << 31

# The specification's zlib dictionary: these words, each after its length, and then the text.
_DICTIONARY_WORDS = (
    "options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-ranges,age,allow,"
    "authorization,cache-control,connection,content-base,content-encoding,content-language,content-length,"
    "content-location,content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,"
    "if-modified-since,if-none-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,"
    "proxy-authenticate,proxy-authorization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,"
    "user-agent,vary,via,warning,www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,"
    "keep-alive,origin"
)
_DICTIONARY_TEXT = (
    b"100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505"
    b"203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized"
    b"403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented503 Service Unavailable"
    b"Jan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMT"
    b"chunked,text/html,image/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,"
    b"text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0."
)


class ProtocolError(Exception):
    """The peer does not speak SPDY, so the connection ends."""


class Control(IntEnum):
    SYN_STREAM = 1
    SYN_REPLY = 2
    RST_STREAM = 3
    PING = 6
    GOAWAY = 7
    HEADERS = 8


class Head(NamedTuple):
    is_control: bool
    # A control frame's type, or a data frame's stream.
    subject: int
    flags: int
    length: int


def parse_head(head: bytes) -> Head:
    first, second = struct.unpack(">II", head)
    flags, length = divmod(second, 1 << 24)
    if not first & _CONTROL_BIT:
        return Head(False, first, flags, length)
    version, frame_type = divmod(first ^ _CONTROL_BIT, 1 << 16)
    if version != _VERSION:
        raise ProtocolError(f"a frame of SPDY version {version}")
    if length > LARGEST_HEADERS:
        raise ProtocolError(f"a control frame of {length} bytes")
    return Head(True, frame_type, flags, length)


def data_frame(stream_id: int, data: bytes, flags: int = 0) -> bytes:
    return struct.pack(">II", stream_id, flags << 24 | len(data)) + data


def control_frame(frame_type: Control, body: bytes) -> bytes:
    return struct.pack(">II", _CONTROL_BIT | _VERSION << 16 | frame_type, len(body)) + body


def _sized(text: str) -> bytes:
    data = text.encode()
    return len(data).to_bytes(4) + data


DICTIONARY = b"".join(map(_sized, _DICTIONARY_WORDS.split(","))) + _DICTIONARY_TEXT


class HeaderCodec:
    """Each direction of a connection is one zlib stream, so every block must pass through here, in order."""

    def __init__(self) -> None:
        self._compressor = zlib.compressobj(zdict=DICTIONARY)
        self._decompressor = zlib.decompressobj(zdict=DICTIONARY)

    def encode(self, headers: Mapping[str, str]) -> bytes:
        pairs = (_sized(name.lower()) + _sized(value) for name, value in headers.items())
        block = len(headers).to_bytes(4) + b"".join(pairs)
        return self._compressor.compress(block) + self._compressor.flush(zlib.Z_SYNC_FLUSH)

    def decode(self, compressed: bytes) -> dict[str, str]:
        try:
            block = self._decompressor.decompress(compressed, LARGEST_HEADERS)
        except zlib.error as error:
            raise ProtocolError(f"headers that do not decompress: {error}") from None
        if len(block) == LARGEST_HEADERS:
            raise ProtocolError(f"headers of {LARGEST_HEADERS} bytes or more")
        texts = []
        position = 4
        while position < len(block):
            start = position + 4
            position = start + int.from_bytes(block[position:start])
            texts.append(block[start:position].decode(errors="replace"))
        if position != len(block) or len(texts) != 2 * int.from_bytes(block[:4]):
            raise ProtocolError("headers whose lengths do not add up")
        return {name.lower(): value for name, value in zip(texts[::2], texts[1::2], strict=True)}
