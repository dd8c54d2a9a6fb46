"""Reads and writes pipes, terminals and sockets on the event loop. Each must be non-blocking."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from typing import Any


async def readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    await _ready(descriptor, loop.add_reader, loop.remove_reader)


async def writable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    await _ready(descriptor, loop.add_writer, loop.remove_writer)


async def _ready(descriptor: int, add: Callable[..., Any], remove: Callable[[int], object]) -> None:
    is_ready = asyncio.Event()
    add(descriptor, is_ready.set)
    try:
        await is_ready.wait()
    finally:
        remove(descriptor)


async def chunks(descriptor: int, size: int = 64 << 10) -> AsyncIterator[bytes]:
    """Until the other end has closed."""
    while True:
        await readable(descriptor)
        try:
            chunk = os.read(descriptor, size)
        except BlockingIOError:
            continue
        except OSError:
            # This is how a terminal ends.
            return
        if not chunk:
            return
        yield chunk


async def write_all(descriptor: int, data: bytes) -> None:
    """Raises OSError if the other end has closed."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            await writable(descriptor)
