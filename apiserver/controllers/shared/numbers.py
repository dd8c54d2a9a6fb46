"""Numbers as workloads give them: in annotations, as percentages, and as the hash of a template."""

import hashlib

from apiserver.codec import json
from apiserver.meta import names

# Go reads no longer number, and takes zero in its place.
_MOST_DIGITS = 19
_HASH_LENGTH = 10


def whole_number(text: str) -> int | None:
    """None unless the text is all digits."""
    if text.isascii() and text.isdigit() and len(text) <= _MOST_DIGITS:
        return int(text)
    return None


def share(value: int | str, total: int, *, round_up: bool) -> int:
    """A count, or a percentage of a total."""
    if isinstance(value, int):
        return value
    hundredths = (whole_number(value.removesuffix("%")) or 0) * total
    return -(-hundredths // 100) if round_up else hundredths // 100


def short_hash(value: object) -> str:
    """A name for a value, in the letters of generated names."""
    hashed = hashlib.sha256(json.encode_sorted(value)).digest()[:_HASH_LENGTH]
    return "".join(names.SUFFIX_LETTERS[byte % len(names.SUFFIX_LETTERS)] for byte in hashed)
