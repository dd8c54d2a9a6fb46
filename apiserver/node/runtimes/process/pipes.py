"""The pipes or the terminal between a process and its client."""

import asyncio
import fcntl
import os
import struct
import termios
from collections.abc import Awaitable
from contextlib import suppress

from apiserver.client.kubelet import Stdio, Write
from apiserver.node.runtimes.process.descriptors import chunks, write_all

_LONGEST_LAST_WORDS = 16 << 10


class Pipes:
    """Whoever makes one closes it."""

    def __init__(self, stdio: Stdio) -> None:
        self._stdio = stdio
        self._open: set[int] = set()
        if stdio.tty:
            self._input, terminal = self._own(*os.openpty())
            self.theirs = [terminal, terminal, terminal]
            # The loop watches a descriptor for one task only.
            self._outputs = [(self._own(os.dup(self._input))[0], stdio.stdout)]
        else:
            stdin, self._input = self._own(*os.pipe())
            stdout_reader, stdout = self._own(*os.pipe())
            stderr_reader, stderr = self._own(*os.pipe())
            self.theirs = [stdin, stdout, stderr]
            self._outputs = [(stdout_reader, stdio.stdout), (stderr_reader, stdio.stderr)]
        for descriptor in self._open.difference(self.theirs):
            os.set_blocking(descriptor, False)

    def close_theirs(self) -> None:
        """Once the process has them."""
        for descriptor in self.theirs:
            self._close(descriptor)

    def close(self) -> None:
        for descriptor in list(self._open):
            self._close(descriptor)

    def last_words(self) -> str:
        """The error output of a process that could not start."""
        try:
            return os.read(self._outputs[-1][0], _LONGEST_LAST_WORDS).decode(errors="replace").strip()
        except OSError:
            return ""

    async def relay(self, exit_code: Awaitable[int]) -> int:
        """Returns when the process has exited, and all that share its output have closed that."""
        async with asyncio.TaskGroup() as tasks:
            inputs = [tasks.create_task(self._relay_input()), tasks.create_task(self._relay_sizes())]
            outputs = [tasks.create_task(_relay_output(*output)) for output in self._outputs]
            code = await exit_code
            if self._stdio.on_exit:
                self._stdio.on_exit()
            await asyncio.wait(outputs)
            for task in inputs:
                task.cancel()
        return code

    async def _relay_input(self) -> None:
        if self._stdio.stdin is not None:
            with suppress(OSError):
                async for chunk in self._stdio.stdin:
                    await write_all(self._input, chunk)
        # A terminal has no end of input, but for the Ctrl+D that a user types.
        if not self._stdio.tty:
            self._close(self._input)

    async def _relay_sizes(self) -> None:
        if self._stdio.tty and self._stdio.resizes is not None:
            async for width, height in self._stdio.resizes:
                fcntl.ioctl(self._input, termios.TIOCSWINSZ, struct.pack("4H", height & 0xFFFF, width & 0xFFFF, 0, 0))

    def _own(self, *descriptors: int) -> tuple[int, ...]:
        self._open.update(descriptors)
        return descriptors

    def _close(self, descriptor: int) -> None:
        if descriptor in self._open:
            self._open.remove(descriptor)
            os.close(descriptor)


async def _relay_output(descriptor: int, write: Write | None) -> None:
    async for chunk in chunks(descriptor):
        if write:
            await write(chunk)
