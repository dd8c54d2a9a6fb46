"""A server on an event loop of its own, in a thread, so that sync and async tests can both use it."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any, TypeVar

from apiserver.meta.errors import ApiError
from apiserver.server import Server, loop_factory

Result = TypeVar("Result")


class ServerStoppedError(RuntimeError):
    def __init__(self) -> None:
        super().__init__("the server has stopped")


class ServerThread:
    def __init__(self, running: AbstractAsyncContextManager[Server]) -> None:
        """Returns once the server is ready, or raises what kept it from starting."""
        self._lock = threading.Lock()
        self._is_stopped = False
        self._calls: set[Future[Any]] = set()
        started: Future[Server] = Future()
        self._thread = threading.Thread(target=self._main, args=(running, started), name="apiserver", daemon=True)
        self._thread.start()
        self.server = started.result()
        assert self.server.journal
        self.journal = self.server.journal

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Runs a coroutine on the server's loop, and waits for it. Raises ServerStoppedError."""
        __tracebackhide__ = True
        with self._submitted(work) as call:
            return call.result()

    async def run_async(self, work: Coroutine[Any, Any, Result]) -> Result:
        """As `run`, for a caller on another event loop."""
        __tracebackhide__ = True
        with self._submitted(work) as call:
            return await asyncio.wrap_future(call)

    def call(self, function: Callable[[], Result]) -> Result:
        async def work() -> Result:
            return function()

        return self.run(work())

    def stop(self) -> None:
        """Also ends the calls that other threads are waiting for."""
        with self._lock:
            self._is_stopped = True
            for call in self._calls:
                call.cancel()
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    @contextmanager
    def _submitted(self, work: Coroutine[Any, Any, Result]) -> Iterator[Future[Result]]:
        __tracebackhide__ = True
        with self._lock:
            if self._is_stopped:
                work.close()
                raise ServerStoppedError
            call = asyncio.run_coroutine_threadsafe(work, self._loop)
            self._calls.add(call)
        try:
            yield call
        except ApiError as error:
            # Where in the server it was refused is of no use to whoever reads the test's failure.
            raise error.with_traceback(None) from None
        except (CancelledError, asyncio.CancelledError):
            if self._is_stopped:
                raise ServerStoppedError from None
            raise
        finally:
            with self._lock:
                self._calls.discard(call)
                # The caller may have been interrupted, as by Ctrl-C or pytest-timeout.
                call.cancel()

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
