"""Waits for what a server does in the background."""

import asyncio
import inspect
import time

POLL_SECONDS = 0.01


def until(condition, seconds=30):
    """The condition's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(POLL_SECONDS)
    return result


async def eventually(condition, seconds=30):
    """As `until`, for async tests. The condition may be a coroutine function."""
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        await asyncio.sleep(POLL_SECONDS)
