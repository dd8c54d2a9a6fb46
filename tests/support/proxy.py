"""A TCP link between two loopback ports that a test can cut, stall or slow down."""

import asyncio
from contextlib import asynccontextmanager, suppress


class Link:
    def __init__(self, target_port):
        self._target_port = target_port
        self._writers, self._tasks = set(), set()
        self._forward, self._back = asyncio.Event(), asyncio.Event()
        self.mend()

    def mend(self):
        self._is_cut, self._delay = False, 0
        self._forward.set()
        self._back.set()

    def cut(self):
        """Breaks the open connections, and each new one."""
        self._is_cut = True
        for writer in self._writers:
            writer.transport.abort()

    def stall(self):
        """Holds all bytes back, and tells neither side."""
        self._forward.clear()
        self._back.clear()

    def stall_answers(self):
        self._back.clear()

    def delay(self, seconds):
        self._delay = seconds

    def accept(self, reader, writer):
        task = asyncio.create_task(self._connect(reader, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self):
        self.mend()
        self.cut()
        await asyncio.gather(*self._tasks)

    async def _connect(self, reader, writer):
        writers = [writer]
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target_port)
            writers.append(far_writer)
            if not self._is_cut:
                self._writers.update(writers)
                await asyncio.gather(
                    self._pass(reader, far_writer, self._forward), self._pass(far_reader, writer, self._back)
                )
        self._writers.difference_update(writers)
        for each in writers:
            each.transport.abort()

    async def _pass(self, reader, writer, flowing):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                if self._delay:
                    await asyncio.sleep(self._delay)
                await flowing.wait()
                if writer.is_closing():
                    break
                writer.write(data)
                await writer.drain()
        writer.close()


@asynccontextmanager
async def linked(target_port):
    """A Link, with the `url` at which it listens."""
    link = Link(target_port)
    async with await asyncio.start_server(link.accept, "127.0.0.1", 0) as listener:
        link.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        try:
            yield link
        finally:
            listener.close()
            await link.close()
