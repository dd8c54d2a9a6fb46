"""Protobuf's wire format: tags, varints and fields that carry their length."""

from functools import cache

VARINT = 0
FIXED64 = 1
DELIMITED = 2
FIXED32 = 5
_UINT64 = 2**64 - 1
# Nearly every length is below this, so their encodings are looked up.
SHORT = 256


def varint(number: int) -> bytes:
    if 0 <= number < 0x80:
        return number.to_bytes()
    number &= _UINT64
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def tag(number: int, wire_type: int) -> bytes:
    return varint(number << 3 | wire_type)


@cache
def heads(number: int) -> tuple[bytes, ...]:
    """What precedes a field's content, for each short length."""
    opening = tag(number, DELIMITED)
    return tuple(opening + varint(size) for size in range(SHORT))


def head(number: int, size: int) -> bytes:
    if size < SHORT:
        return heads(number)[size]
    if size < 0x4000 and number < 16:
        return bytes((number << 3 | DELIMITED, size & 0x7F | 0x80, size >> 7))
    return tag(number, DELIMITED) + varint(size)


def delimited(number: int, content: bytes) -> bytes:
    return head(number, len(content)) + content


def read_varint(raw: bytes, position: int) -> tuple[int, int]:
    """The number and the position after it. Raises IndexError or ValueError."""
    number = 0
    for shift in range(0, 64, 7):
        byte = raw[position]
        position += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number & _UINT64, position
    raise ValueError("an integer is too long")
