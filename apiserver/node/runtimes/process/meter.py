"""What one container's processes use, as Linux tells in /proc. It is in real time, whatever the server's clock does."""

import asyncio
import os
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from apiserver.clock import real_monotonic
from apiserver.machines.usage import Reading

# The CPU figure is an average over the last one to two of these.
SAMPLE_SECONDS = 3.0
# The kernel counts in hundredths of a second, so a shorter span would give wild figures.
_SHORTEST_SPAN = 1
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE = os.sysconf("SC_PAGE_SIZE")


class _Sample(NamedTuple):
    moment: float
    ticks: int


class ProcessMeter:
    """See `machines.usage.Meter`."""

    def __init__(self) -> None:
        # The container's first process and the commands that run in it, each with its descendants' ticks so far.
        self._roots: dict[int, int] = {}
        self._ticks = 0
        self._samples = deque([_Sample(real_monotonic(), 0)], maxlen=2)
        self._ready_at: float | None = None

    @contextmanager
    def counting(self, pid: int) -> Iterator[None]:
        self._roots[pid] = 0
        try:
            yield
        finally:
            self._roots.pop(pid, None)

    def note_ready(self) -> None:
        self._ready_at = self._ready_at or real_monotonic()

    async def keep_sampling(self) -> None:
        while sys.platform == "linux":
            await asyncio.sleep(SAMPLE_SECONDS)
            self._count_ticks()
            self._samples.append(_Sample(real_monotonic(), self._ticks))

    def read(self) -> Reading | None:
        if sys.platform != "linux":
            return None
        processes = self._count_ticks()
        since = self._samples[0]
        span = max(real_monotonic() - since.moment, _SHORTEST_SPAN)
        millicores = round((self._ticks - since.ticks) * 1000 / _TICKS_PER_SECOND / span)
        return Reading(
            cores=Fraction(millicores, 1000),
            cpu_seconds=Fraction(self._ticks, _TICKS_PER_SECOND),
            memory=sum(map(_memory_of, processes)),
            includes_start=self._ready_at is None or since.moment < self._ready_at,
        )

    def _count_ticks(self) -> list[int]:
        """Returns the processes that it has seen."""
        seen = []
        for root, before in self._roots.items():
            family = list(_with_descendants(root))
            # The sum dips if a child is reaped between two of these reads.
            self._roots[root] = max(before, sum(map(_ticks_of, family)))
            self._ticks += self._roots[root] - before
            seen += family
        return seen


def _with_descendants(root: int) -> Iterator[int]:
    waiting = [root]
    while waiting:
        pid = waiting.pop()
        yield pid
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                with suppress(OSError):
                    waiting += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_bytes().split())


def _ticks_of(pid: int) -> int:
    """Its own, and those of the children that it has waited for."""
    try:
        # The fields that follow its name, which may hold anything.
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return 0
    return sum(map(int, fields[11:15]))


def _memory_of(pid: int) -> int:
    """What is resident and belongs to no file. Mapped files are the machine's, and shared with everybody."""
    try:
        _, resident, of_files, *_ = map(int, Path(f"/proc/{pid}/statm").read_bytes().split())
    except OSError:
        return 0
    return (resident - of_files) * _PAGE
