"""Cuts a loop whose length users choose into turns of the event loop."""

import asyncio
import time

# Several tasks may each take this long in one turn, and a request needs a few turns.
_TURN_SECONDS = 0.005


class Pacer:
    """Call `pause` before each step. It waits only if the steps since the loop last turned have taken long."""

    def __init__(self) -> None:
        # On the thread's CPU clock, so that a busy machine does not change where work is cut.
        self._turn_ends: float | None = None

    async def pause(self) -> None:
        if self._turn_ends is None:
            self._turn_ends = time.thread_time() + _TURN_SECONDS
            asyncio.get_running_loop().call_soon(self._end_turn)
        elif time.thread_time() > self._turn_ends:
            await asyncio.sleep(0)

    def _end_turn(self) -> None:
        self._turn_ends = None
