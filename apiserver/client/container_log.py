"""What one run of a container has written, kept within a bound and read with the options of `kubectl logs`."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from apiserver.client.kubelet import LogOptions
from apiserver.turns import give_way

# A kubelet rotates a log at this size, and serves only the newest file.
LARGEST_LOG = 10 << 20
# Counted for each line beside its text, so that a flood of empty lines is bounded too.
_LINE_OVERHEAD = 64
# Output without a line break is cut into entries of this size, as containerd does.
_LONGEST_ENTRY = 16 << 10
_ENTRIES_IN_A_CHUNK = 256


class _Entry(NamedTuple):
    time: float
    text: bytes


class ContainerLog:
    """Use it on the server's event loop only."""

    def __init__(self) -> None:
        self._entries: deque[_Entry] = deque()
        self._dropped = 0
        self._size = 0
        self._unfinished: dict[str, _Entry] = {}
        self._is_closed = False
        self._changed = asyncio.Event()

    def write(self, data: bytes, now: float, stream: str = "stdout") -> None:
        """Adds output. A line shows once it is whole, so that stdout and stderr do not mix within one."""
        if stream in self._unfinished:
            data = self._unfinished.pop(stream).text + data
        start = _first_kept(data)
        while start < len(data):
            line_break = data.find(b"\n", start, start + _LONGEST_ENTRY)
            end = line_break + 1 if line_break >= 0 else start + _LONGEST_ENTRY
            if end > len(data):
                self._unfinished[stream] = _Entry(now, data[start:])
                break
            self._append(_Entry(now, data[start:end]))
            start = end
        self._wake_followers()

    def flush(self) -> None:
        """Shows the lines that are not whole yet."""
        for entry in self._unfinished.values():
            self._append(entry)
        self._unfinished.clear()
        self._wake_followers()

    def close(self) -> None:
        """The container has ended: its last, unfinished line shows, and followers finish."""
        self._is_closed = True
        self.flush()

    async def read(self, options: LogOptions) -> AsyncGenerator[bytes, None]:
        room = options.limit_bytes
        starts_line = True
        async with aclosing(self._batches(options)) as batches:
            async for entries in batches:
                chunk = bytearray()
                for entry in entries:
                    if options.since is not None and entry.time < options.since:
                        continue
                    if options.timestamps and starts_line:
                        chunk += _timestamp(entry.time)
                    chunk += entry.text
                    starts_line = entry.text.endswith(b"\n")
                if chunk:
                    yield bytes(chunk[:room])
                if room is not None:
                    room -= len(chunk)
                    if room <= 0:
                        return

    async def _batches(self, options: LogOptions) -> AsyncGenerator[list[_Entry], None]:
        # Positions count from the first entry ever written, so they stay valid when old entries are dropped.
        position = 0
        if options.tail_lines is not None:
            position = self._end - options.tail_lines
        while True:
            changed = self._changed
            was_closed = self._is_closed
            unread = self._end - max(position, self._dropped)
            entries = list(islice(reversed(self._entries), unread))[::-1]
            position = self._end
            for start in range(0, len(entries), _ENTRIES_IN_A_CHUNK):
                yield entries[start : start + _ENTRIES_IN_A_CHUNK]
                await give_way()
            if was_closed or not options.follow:
                return
            await changed.wait()

    @property
    def _end(self) -> int:
        return self._dropped + len(self._entries)

    def _append(self, entry: _Entry) -> None:
        self._entries.append(entry)
        self._size += len(entry.text) + _LINE_OVERHEAD
        while self._size > LARGEST_LOG:
            self._size -= len(self._entries.popleft().text) + _LINE_OVERHEAD
            self._dropped += 1

    def _wake_followers(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


def _first_kept(data: bytes) -> int:
    """Where the lines begin that can fit in a log. Those before them would only be added to be dropped."""
    most_lines = LARGEST_LOG // _LINE_OVERHEAD + 1
    if data.count(b"\n") <= most_lines:
        return 0
    return len(data.rsplit(b"\n", most_lines)[0]) + 1


def _timestamp(seconds: float) -> bytes:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z ").encode()
