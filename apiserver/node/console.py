"""The standard streams of one run of a container: its log, whoever is attached to it, and the commands run in it.

A client that does not read holds back the process that writes to it, as on a real node. It does so only while the
container runs. After that the last output is kept for the client, and the pod does not wait for it.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from msgspec.structs import replace

from apiserver.client.kubelet import Session, Stdio, TerminalSize
from apiserver.clock import real_monotonic
from apiserver.machines.container_log import ContainerLog, logged_size
from apiserver.meta import Object
from apiserver.streams.outbox import Outbox
from apiserver.streams.pipes import running

# How many chunks of input wait for the container before the client is held back.
_QUEUED_CHUNKS = 8
# A container that logs faster is held back, so that a few which run `yes` do not take all of the server's time.
_LOGGED_BYTES_A_SECOND = 64 << 20
_BURST_SECONDS = 0.1
# A process is killed with its container, and is reported well within this time. A test's function may go on for ever.
_COMMAND_END_SECONDS = 5
_KILLED = 137


class Console:
    def __init__(self, container: Object, now: Callable[[], float]) -> None:
        self.log = ContainerLog()
        self._container = container
        self._now = now
        # `_viewers` has the outboxes of attached clients. `_outboxes` has those of exec'd commands as well.
        self._viewers: list[Outbox] = []
        self._outboxes: set[Outbox] = set()
        # An empty chunk ends the input.
        self._input: asyncio.Queue[bytes] = asyncio.Queue(_QUEUED_CHUNKS)
        self._sizes: asyncio.Queue[TerminalSize] = asyncio.Queue(1)
        self._input_has_ended = False
        self._has_exited = False
        self._closed = asyncio.Event()
        # For the rate limit: the real time at which all output so far would be logged, at the highest allowed rate.
        self._logged_by = 0.0

    def stdio(self) -> Stdio:
        """The streams as the container's program sees them."""
        tty = self._container.get("tty", False)
        return Stdio(
            stdin=self._read_input() if self._container.get("stdin") else None,
            stdout=partial(self._write, "stdout"),
            stderr=None if tty else partial(self._write, "stderr"),
            tty=tty,
            resizes=self._read_sizes() if tty else None,
            on_exit=self._stop_waiting_for_clients,
        )

    def close(self) -> None:
        self._stop_waiting_for_clients()
        self._closed.set()
        self.log.close()
        for viewer in self._viewers:
            viewer.finish()

    async def attach(self, stdio: Stdio) -> int:
        """Lasts until the container has ended, and the client has taken its output."""
        with self._outbox(stdio) as viewer:
            self._viewers.append(viewer)
            if self._closed.is_set():
                viewer.finish()
            try:
                async with running(self._take_input(stdio)), running(self._take_sizes(stdio)):
                    await viewer.deliver()
            finally:
                self._viewers.remove(viewer)
        return 0

    async def run_command(self, command: Session, stdio: Stdio) -> int:
        """An exec. The command ends with the container, even if its client has stopped reading."""
        with self._outbox(stdio) as outbox:
            buffered = replace(
                stdio,
                stdout=partial(outbox.put, "stdout") if stdio.stdout else None,
                stderr=partial(outbox.put, "stderr") if stdio.stderr else None,
            )
            async with running(outbox.deliver()) as delivering:
                exit_code = await self._while_container_runs(command, buffered)
                outbox.finish()
                await delivering
        return exit_code

    async def _while_container_runs(self, command: Session, stdio: Stdio) -> int:
        async def expire(deadline: asyncio.Timeout) -> None:
            await self._closed.wait()
            deadline.reschedule(asyncio.get_running_loop().time() + _COMMAND_END_SECONDS)

        with suppress(TimeoutError):
            async with asyncio.timeout(None) as deadline, running(expire(deadline)):
                return await command(stdio)
        return _KILLED

    @contextmanager
    def _outbox(self, stdio: Stdio) -> Iterator[Outbox]:
        outbox = Outbox(stdio)
        if self._has_exited:
            outbox.make_room_for_the_rest()
        self._outboxes.add(outbox)
        try:
            yield outbox
        finally:
            self._outboxes.remove(outbox)
            outbox.finish()

    def _stop_waiting_for_clients(self) -> None:
        self._has_exited = True
        for outbox in self._outboxes:
            outbox.make_room_for_the_rest()

    async def _write(self, stream: str, data: bytes) -> None:
        # containerd logs the line break of a terminal as any other.
        self.log.write(data.replace(b"\r\n", b"\n"), self._now(), stream)
        for viewer in list(self._viewers):
            await viewer.put(stream, data)
        now = real_monotonic()
        self._logged_by = max(self._logged_by, now) + logged_size(data) / _LOGGED_BYTES_A_SECOND
        if self._logged_by > now + _BURST_SECONDS:
            await asyncio.sleep(_BURST_SECONDS)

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
