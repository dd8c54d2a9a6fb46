"""Runs a test's functions in place of containers and commands, each call in a thread of its own."""

import asyncio
import concurrent.futures
import inspect
import io
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, Self, TypeVar, cast

from apiserver.client.kubelet import Write
from apiserver.clock import real_monotonic
from apiserver.machines.scripts import Invocation, Script, ScriptData
from apiserver.meta import Object
from apiserver.testing.thread import ServerStoppedError, ServerThread

Result = TypeVar("Result")
# How long the end of a test waits for functions that have been told to stop.
_LAST_WAIT_SECONDS = 1


@dataclass(frozen=True, kw_only=True)
class ContainerCall:
    """What a script's `on_exec` or `main` is called with."""

    argv: list[str]
    stdin: BinaryIO
    stdout: BinaryIO
    stderr: BinaryIO
    tty: bool
    env: dict[str, str]
    # The files of the container's ConfigMap, Secret, downward and projected volumes, by absolute path.
    files: dict[str, bytes]
    pod: Object
    container: str
    # Set when the function should return: the container is being stopped, or the client of an exec has left.
    stopping: threading.Event


# Returns the exit code. None is 0.
ScriptFunction = Callable[[ContainerCall], int | Awaitable[int | None] | None]


class ScriptHandle:
    """A script that is in force. It ends with its `with` block, on `clear()`, or with the server."""

    def __init__(self, clear: Callable[[], None]) -> None:
        self._clear = clear

    def clear(self) -> None:
        self._clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()


class Scripts:
    def __init__(self, thread: ServerThread) -> None:
        self._thread = thread
        self._failures: list[BaseException] = []
        self._running: set[threading.Thread] = set()

    def add(self, data: ScriptData, on_exec: ScriptFunction | None, main: ScriptFunction | None) -> ScriptHandle:
        machines = self._thread.server.machines
        if machines.kubelet is None:
            raise ValueError("a script needs nodes: use pytest.mark.apiserver(nodes=1)")
        for function in (on_exec, main):
            if function is not None and not callable(function):
                raise TypeError(f"on_exec and main must be functions, not {function!r}")
        script = Script(
            data,
            on_exec=partial(self._call, on_exec) if on_exec else None,
            main=partial(self._call, main) if main else None,
        )
        script_id = self._thread.call(partial(machines.add_script, script))
        return ScriptHandle(partial(self._thread.call, partial(machines.remove_script, script_id)))

    def raise_failure(self) -> None:
        """Raises the first thing that a function has raised since the last call. A crash loop would repeat it."""
        __tracebackhide__ = True
        if self._failures:
            first = self._failures[0]
            self._failures.clear()
            raise first

    def finish(self) -> None:
        """For when the server has stopped."""
        __tracebackhide__ = True
        deadline = real_monotonic() + _LAST_WAIT_SECONDS
        for thread in self._running.copy():
            thread.join(max(deadline - real_monotonic(), 0))
        self.raise_failure()

    async def _call(self, function: ScriptFunction, invocation: Invocation) -> int:
        link = _Link()
        call = _container_call(invocation, link)
        exit_code: concurrent.futures.Future[int] = concurrent.futures.Future()
        # From now on it cannot be cancelled, so the thread can always set it.
        exit_code.set_running_or_notify_cancel()
        thread = threading.Thread(target=self._run, args=(function, call, link, exit_code), daemon=True)
        self._running.add(thread)
        thread.start()
        relay = self._thread.server.supervisor.start_service(invocation.stopping.wait(), "a script's stop signal")
        relay.add_done_callback(lambda _: call.stopping.set())
        try:
            return await asyncio.wrap_future(exit_code)
        finally:
            relay.cancel()
            call.stopping.set()
            link.close()

    def _run(
        self, function: ScriptFunction, call: ContainerCall, link: "_Link", exit_code: concurrent.futures.Future[int]
    ) -> None:
        code = 1
        try:
            code = _exit_code(function, call, link)
        except BaseException as error:
            is_killed = link.is_closed and isinstance(error, (BrokenPipeError, asyncio.CancelledError))
            # The test has ended while the function was using its handle.
            is_cut_off = isinstance(error, ServerStoppedError)
            if not is_killed and not is_cut_off:
                pod = call.pod["metadata"]["name"]
                error.add_note(f"(raised by a script's function, for the container {call.container} of the pod {pod})")
                self._failures.append(error)
        finally:
            exit_code.set_result(code)
            self._running.discard(threading.current_thread())


def _exit_code(function: ScriptFunction, call: ContainerCall, link: "_Link") -> int:
    result: object
    try:
        result = function(call)
        if inspect.isawaitable(result):
            result = asyncio.run(link.until_closed(result))
    except SystemExit as exit_:
        result = exit_.code
    if result is None:
        return 0
    if not isinstance(result, int) or not 0 <= result <= 255:
        raise TypeError(f"a script's function must return an exit code from 0 to 255, or None, not {result!r}")
    return int(result)


def _container_call(invocation: Invocation, link: "_Link") -> ContainerCall:
    stdio = invocation.stdio
    return ContainerCall(
        argv=list(invocation.argv),
        stdin=cast(BinaryIO, io.BufferedReader(_Input(stdio.stdin, link))),
        stdout=cast(BinaryIO, _Output(stdio.stdout, link)),
        stderr=cast(BinaryIO, _Output(stdio.stdout if stdio.tty else stdio.stderr, link)),
        tty=stdio.tty,
        env=invocation.env,
        files=invocation.files,
        pod=deepcopy(invocation.pod),
        container=invocation.container,
        stopping=threading.Event(),
    )


class _Link:
    """A function's way from its thread to the server's loop. Closing it ends whatever the function waits for."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._cancellers: set[Callable[[], object]] = set()
        self.is_closed = False

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Raises BrokenPipeError once it is closed."""
        with self._lock:
            if self.is_closed:
                work.close()
                raise BrokenPipeError
            future = asyncio.run_coroutine_threadsafe(work, self._loop)
            self._cancellers.add(future.cancel)
        try:
            return future.result()
        except concurrent.futures.CancelledError:
            raise BrokenPipeError from None
        finally:
            with self._lock:
                self._cancellers.discard(future.cancel)

    async def until_closed(self, work: Awaitable[Result]) -> Result:
        """Runs on the function's own loop."""
        task = asyncio.ensure_future(work)
        cancel = partial(asyncio.get_running_loop().call_soon_threadsafe, task.cancel)
        with self._lock:
            self._cancellers.add(cancel)
            if self.is_closed:
                cancel()
        try:
            return await task
        finally:
            with self._lock:
                self._cancellers.discard(cancel)

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            for cancel in self._cancellers:
                cancel()


class _Input(io.RawIOBase):
    def __init__(self, chunks: AsyncIterator[bytes] | None, link: _Link) -> None:
        self._chunks = chunks
        self._link = link
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            with suppress(BrokenPipeError):
                self._unread = memoryview(self._link.run(self._next_chunk()))
        size = min(len(buffer), len(self._unread))
        buffer[:size] = self._unread[:size]
        self._unread = self._unread[size:]
        return size

    async def _next_chunk(self) -> bytes:
        if self._chunks is not None:
            async for chunk in self._chunks:
                if chunk:
                    return chunk
        return b""


class _Output(io.RawIOBase):
    """It is not buffered, so that what a function writes shows at once."""

    _LARGEST_CHUNK = 64 << 10

    def __init__(self, write: Write | None, link: _Link) -> None:
        self._write = write
        self._link = link

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        for start in range(0, len(view), self._LARGEST_CHUNK):
            self._link.run(self._send(bytes(view[start : start + self._LARGEST_CHUNK])))
        return len(view)

    async def _send(self, chunk: bytes) -> None:
        if self._write:
            await self._write(chunk)
