"""Has concurrent writes leave for etcd together. Each is still a transaction of its own.

etcd syncs its log once for all the writes that it has, and gRPC's threads wake once for all their answers. So a burst
costs both sides far less than the same writes one by one. These are the rules:

1. A write goes at once if no other is under way. So a client that writes alone never waits.
2. Otherwise it waits only while the event loop has other work, which may bring more writes.
3. A burst also leaves once it is full, or its first write has waited long enough.
4. It first lets the feed catch up, for a short while. gRPC hands over at most one watch event in a turn of the event
   loop, and a turn can prepare many writes. So writers that never pause would leave watchers ever further behind.
"""

import asyncio
import time
from collections.abc import Callable

from apiserver.clock import real_monotonic

# Larger bursts save little more, and leave etcd idle while the next one gathers.
_FULL = 16
_GATHERING_SECONDS = 0.01
# In revisions. A feed that has lost its watch delays each burst by the whole wait.
MOST_FEED_LAG = 32
_FEED_WAIT_SECONDS = 0.025
_FEED_POLL_SECONDS = 0.001
# A turn of the event loop that takes less CPU time than this has not prepared a write.
_IDLE_TURN_SECONDS = 0.00015
# A request passes through a few short turns before its handler runs.
_IDLE_TURNS = 2


class Bursts:
    """`async with` it around each write."""

    def __init__(self, feed_lag: Callable[[], int]) -> None:
        self._feed_lag = feed_lag
        self._under_way = 0
        self._gathered: list[asyncio.Future[None]] = []

    async def __aenter__(self) -> None:
        if self._under_way or self._gathered:
            loop = asyncio.get_running_loop()
            if not self._gathered:
                loop.call_soon(self._end_turn, real_monotonic() + _GATHERING_SECONDS, time.thread_time(), 0)
            leaving = loop.create_future()
            self._gathered.append(leaving)
            await leaving
        self._under_way += 1

    async def __aexit__(self, *_: object) -> None:
        self._under_way -= 1

    def _end_turn(self, deadline: float, turn_began: float, idle_turns: int) -> None:
        now = time.thread_time()
        idle_turns = idle_turns + 1 if now - turn_began < _IDLE_TURN_SECONDS else 0
        if idle_turns < _IDLE_TURNS and len(self._gathered) < _FULL and real_monotonic() < deadline:
            asyncio.get_running_loop().call_soon(self._end_turn, deadline, now, idle_turns)
        else:
            self._leave(real_monotonic() + _FEED_WAIT_SECONDS)

    def _leave(self, deadline: float) -> None:
        if self._feed_lag() > MOST_FEED_LAG and real_monotonic() < deadline:
            asyncio.get_running_loop().call_later(_FEED_POLL_SECONDS, self._leave, deadline)
            return
        for leaving in self._gathered:
            if not leaving.cancelled():
                leaving.set_result(None)
        self._gathered = []
