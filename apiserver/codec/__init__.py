"""JSON, YAML and protobuf, to and from plain Python values."""

import asyncio
import sys
from collections.abc import Callable
from typing import Any

# Far above any real object: a large CustomResourceDefinition nests about 40 deep.
DEEPEST_NESTING = 200
TOO_DEEP = f"the document nests more than {DEEPEST_NESTING} levels deep"
# Items of lists and entries of maps, at any depth. The largest real objects have a fifth as many.
MOST_VALUES = 250_000
MOST_REPEATS_NAMED = 100
# The densest document of this size takes some 30 ms to read as YAML, the slowest of the formats.
_LARGEST_ON_THE_LOOP = 32 * 1024
# What a walk over a value may take for each level of it.
_FRAMES_PER_LEVEL = 15


class DecodeError(Exception):
    """The bytes are not what their format demands, or are past a limit."""


class TooManyValuesError(DecodeError):
    """Raised by a reader that is too slow to read on to the end, and leave the count to its caller."""


def allow_deepest_nesting() -> None:
    """Lets code recurse over any accepted value. Python's own limit of 1,000 frames is too low for that."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), DEEPEST_NESTING * _FRAMES_PER_LEVEL))


async def decode_off_the_loop(decode: Callable[..., Any], raw: bytes, *arguments: Any) -> Any:
    """Calls `decode(raw, *arguments)`, in a thread if the document is large enough to hold other requests up."""
    if len(raw) <= _LARGEST_ON_THE_LOOP:
        return decode(raw, *arguments)
    return await asyncio.to_thread(decode, raw, *arguments)
