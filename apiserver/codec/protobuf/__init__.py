"""Kubernetes' protobuf encoding, worked out from the compiled schemas. It gives the same bytes as Go does.

An object travels in an envelope that names its type. A list's items are bare messages.
"""

from functools import lru_cache

from apiserver.catalog.schema import Schema
from apiserver.codec import DecodeError
from apiserver.codec.protobuf.decoders import Decoder, decoder
from apiserver.codec.protobuf.encoders import encoder
from apiserver.codec.protobuf.wire import delimited, head
from apiserver.codec.protobuf.wrappers import ENVELOPE
from apiserver.meta import Object

__all__ = ["decode", "encode", "encode_bare", "envelope", "envelope_ends", "type_of"]

MAGIC = b"k8s\0"
# The envelope's content encoding and content type, both empty.
_CLOSING = delimited(3, b"") + delimited(4, b"")


def decode(raw: bytes, schema: Schema) -> Object:
    """The object in an envelope, not yet in normal form. Raises DecodeError."""
    names, content = _open(raw)
    return _read(decoder(schema), content) | names


def type_of(raw: bytes) -> tuple[str, str]:
    """The apiVersion and the kind on an envelope. Raises DecodeError."""
    names, _ = _open(raw)
    return names.get("apiVersion", ""), names.get("kind", "")


def encode(obj: Object, schema: Schema) -> bytes:
    """Takes an object in normal form."""
    return envelope(obj["apiVersion"], obj["kind"], encoder(schema)(obj))


def encode_bare(obj: Object, schema: Schema) -> bytes:
    return encoder(schema)(obj)


def envelope(api_version: str, kind: str, content: bytes) -> bytes:
    return _opening(api_version, kind) + delimited(2, content) + _CLOSING


def envelope_ends(api_version: str, kind: str, size: int) -> tuple[bytes, bytes]:
    """What goes before and after content of that size, for a caller that sends it in pieces."""
    return _opening(api_version, kind) + head(2, size), _CLOSING


@lru_cache(maxsize=256)
def _opening(api_version: str, kind: str) -> bytes:
    return MAGIC + delimited(1, delimited(1, api_version.encode()) + delimited(2, kind.encode()))


def _open(raw: bytes) -> tuple[Object, bytes]:
    if not raw.startswith(MAGIC) or raw == MAGIC:
        raise DecodeError("protobuf: the data is not an object in an envelope that starts with k8s\\0")
    names = _read(decoder(ENVELOPE), raw, len(MAGIC))
    return names, names.pop("content", b"")


def _read(read: Decoder, raw: bytes, start: int = 0) -> Object:
    try:
        result: Object = read(raw, start, len(raw), 1)
    except IndexError:
        raise DecodeError("protobuf: the data ends too soon") from None
    except (ValueError, OverflowError) as error:
        raise DecodeError(f"protobuf: {error}") from None
    return result
