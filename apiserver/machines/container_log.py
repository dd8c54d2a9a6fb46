"""What one run of a container has written, kept within a bound and read with the options of `kubectl logs`.

Lines that were written together are kept together, so the cost in Python is for each write and not for each line.
A reader holds only its position. One that has stopped reading therefore keeps no output alive.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC, datetime
from typing import NamedTuple

from apiserver.client.kubelet import LogOptions
from apiserver.turns import give_way

# A kubelet rotates a log at this size, and serves only the newest file.
LARGEST_LOG = 10 << 20
# Counted for each line beside its text, as a kubelet's file has a timestamp and tags on each.
_LINE_OVERHEAD = 64
# Output without a line break is cut into pieces of this size, as containerd does.
_LONGEST_BLOCK = 16 << 10
# A reader is given this much at a time, and the rest of the block that reaches it.
_CHUNK = 32 << 10


class _Block(NamedTuple):
    """Whole lines, or one piece of a line."""

    time: float
    text: bytes

    @property
    def lines(self) -> int:
        return self.text.count(b"\n") or 1

    def last_lines(self, count: int) -> "_Block":
        if count >= self.lines:
            return self
        skipped = self.text.rsplit(b"\n", count + 1)[0]
        return _Block(self.time, self.text[len(skipped) + 1 :])


def logged_size(text: bytes) -> int:
    """What the text counts toward the log's bound."""
    return len(text) + _LINE_OVERHEAD * (text.count(b"\n") or 1)


class ContainerLog:
    """Use it on the server's event loop only."""

    def __init__(self) -> None:
        self._blocks: deque[_Block] = deque()
        # Positions count from the first block ever written, so they stay valid when old blocks are dropped.
        self._dropped = 0
        self._size = 0
        self._unfinished: dict[str, _Block] = {}
        self._is_closed = False
        self._changed = asyncio.Event()

    def write(self, data: bytes, now: float, stream: str = "stdout") -> None:
        """Adds output. A line shows once it is whole, so that stdout and stderr do not mix within one."""
        if stream in self._unfinished:
            data = self._unfinished.pop(stream).text + data
        start = 0
        while start < len(data):
            line_break = data.rfind(b"\n", start, start + _LONGEST_BLOCK)
            end = line_break + 1 if line_break >= 0 else start + _LONGEST_BLOCK
            if end > len(data):
                self._unfinished[stream] = _Block(now, data[start:])
                break
            self._append(_Block(now, data[start:end]))
            start = end
        self._wake_followers()

    def flush(self) -> None:
        """Shows the lines that are not whole yet."""
        for block in self._unfinished.values():
            self._append(block)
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
            async for blocks in batches:
                texts = []
                for block in blocks:
                    if options.since is None or block.time >= options.since:
                        texts.append(_with_timestamps(block, starts_line) if options.timestamps else block.text)
                        starts_line = block.text.endswith(b"\n")
                if chunk := b"".join(texts)[:room]:
                    yield chunk
                if room is not None:
                    room -= len(chunk)
                    if room == 0:
                        return

    async def _batches(self, options: LogOptions) -> AsyncGenerator[list[_Block], None]:
        # Without `follow`, what is written from now on is left out.
        last = None if options.follow else self._end
        position, batch = (0, []) if options.tail_lines is None else self._tail(options.tail_lines)
        while True:
            position = max(position, self._dropped)
            end = self._end if last is None else last
            size = 0
            while position < end and size < _CHUNK:
                batch.append(self._blocks[position - self._dropped])
                size += logged_size(batch[-1].text)
                position += 1
            if batch:
                yield batch
                batch = []
                await give_way()
            elif self._is_closed or not options.follow:
                return
            else:
                await self._changed.wait()

    def _tail(self, lines: int) -> tuple[int, list[_Block]]:
        """For `tailLines`: the position of the first block that is wanted whole, and the end of the block before it."""
        position = self._end
        for block in reversed(self._blocks):
            if lines < block.lines:
                return position, [block.last_lines(lines)] if lines else []
            lines -= block.lines
            position -= 1
        return position, []

    @property
    def _end(self) -> int:
        return self._dropped + len(self._blocks)

    def _append(self, block: _Block) -> None:
        self._blocks.append(block)
        self._size += logged_size(block.text)
        while self._size > LARGEST_LOG:
            self._size -= logged_size(self._blocks.popleft().text)
            self._dropped += 1

    def _wake_followers(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


def _with_timestamps(block: _Block, starts_line: bool) -> bytes:
    timestamp = datetime.fromtimestamp(block.time, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z ").encode()
    stamped = block.text[:-1].replace(b"\n", b"\n" + timestamp) + block.text[-1:]
    return timestamp + stamped if starts_line else stamped
