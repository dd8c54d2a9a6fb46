"""A server on an event loop of its own, in a thread, so that sync and async tests can both use it."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from apiserver.meta.errors import ApiError
from apiserver.server import Server, loop_factory

Result = TypeVar("Result")


class ServerThread:
    def __init__(self, running: AbstractAsyncContextManager[Server]) -> None:
        """Returns once the server is ready, or raises what kept it from starting."""
        started: Future[Server] = Future()
        self._thread = threading.Thread(target=self._main, args=(running, started), name="apiserver", daemon=True)
        self._thread.start()
        self.server = started.result()

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Runs a coroutine on the server's loop, and waits for it."""
        __tracebackhide__ = True
        if not self._thread.is_alive():
            work.close()
            raise RuntimeError("the server has stopped")
        try:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except ApiError as error:
            # Where in the server it was refused is of no use to whoever reads the test's failure.
            raise error.with_traceback(None) from None

    def call(self, function: Callable[[], Result]) -> Result:
        async def work() -> Result:
            return function()

        return self.run(work())

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def _main(self, running: AbstractAsyncContextManager[Server], started: Future[Server]) -> None:
        async def serve() -> None:
            self._loop = asyncio.get_running_loop()
            self._stopping = asyncio.Event()
            async with running as server:
                server.supervisor.supervise_callbacks()
                started.set_result(server)
                await self._stopping.wait()

        try:
            with asyncio.Runner(loop_factory=loop_factory()) as runner:
                runner.run(serve())
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)
