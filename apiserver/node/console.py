"""The standard streams of one run of a container: its log, and whoever is attached to it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial

from apiserver.client.container_log import ContainerLog
from apiserver.client.kubelet import Stdio, TerminalSize
from apiserver.meta import Object

# How many chunks wait for a slow reader before the writer is held back.
_QUEUED_CHUNKS = 8
# The name of a stream and what was written to it, or None when the container has ended.
_Output = tuple[str, bytes] | None


class Console:
    def __init__(self, container: Object, now: Callable[[], float]) -> None:
        self.log = ContainerLog()
        self._container = container
        self._now = now
        self._viewers: list[asyncio.Queue[_Output]] = []
        # An empty chunk ends the input.
        self._input: asyncio.Queue[bytes] = asyncio.Queue(_QUEUED_CHUNKS)
        self._sizes: asyncio.Queue[TerminalSize] = asyncio.Queue(1)
        self._input_has_ended = False
        self._is_closed = False

    def stdio(self) -> Stdio:
        """The container's own end."""
        tty = self._container.get("tty", False)
        return Stdio(
            stdin=self._read_input() if self._container.get("stdin") else None,
            stdout=partial(self._write, "stdout"),
            stderr=None if tty else partial(self._write, "stderr"),
            tty=tty,
            resizes=self._read_sizes() if tty else None,
        )

    def close(self) -> None:
        self._is_closed = True
        self.log.close()
        for viewer in self._viewers:
            if viewer.empty():
                viewer.put_nowait(None)

    async def attach(self, stdio: Stdio) -> int:
        """Lasts until the container ends."""
        viewer: asyncio.Queue[_Output] = asyncio.Queue(_QUEUED_CHUNKS)
        self._viewers.append(viewer)
        helpers = [asyncio.create_task(self._take_input(stdio)), asyncio.create_task(self._take_sizes(stdio))]
        try:
            while not (self._is_closed and viewer.empty()) and (output := await viewer.get()):
                stream, data = output
                write = stdio.stdout if stream == "stdout" else stdio.stderr
                if write:
                    await write(data)
        finally:
            self._viewers.remove(viewer)
            # The container may be waiting for room in the queue.
            while not viewer.empty():
                viewer.get_nowait()
            for helper in helpers:
                helper.cancel()
        return 0

    async def _write(self, stream: str, data: bytes) -> None:
        # containerd logs the line break of a terminal as any other.
        self.log.write(data.replace(b"\r\n", b"\n"), self._now(), stream)
        for viewer in list(self._viewers):
            if viewer in self._viewers:
                await viewer.put((stream, data))

    async def _take_input(self, stdio: Stdio) -> None:
        if stdio.stdin is None or not self._container.get("stdin"):
            return
        try:
            async for chunk in stdio.stdin:
                if chunk:
                    await self._input.put(chunk)
        finally:
            if self._container.get("stdinOnce"):
                self._input_has_ended = True
                if self._input.empty():
                    self._input.put_nowait(b"")

    async def _read_input(self) -> AsyncIterator[bytes]:
        while not (self._input_has_ended and self._input.empty()) and (chunk := await self._input.get()):
            yield chunk

    async def _take_sizes(self, stdio: Stdio) -> None:
        if stdio.resizes is not None:
            async for size in stdio.resizes:
                if self._sizes.full():
                    self._sizes.get_nowait()
                self._sizes.put_nowait(size)

    async def _read_sizes(self) -> AsyncIterator[TerminalSize]:
        while True:
            yield await self._sizes.get()
