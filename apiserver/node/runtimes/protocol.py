"""What the kubelet asks of a runtime: to start, signal and wait for a container, and to open its streams and ports."""

import asyncio
import socket
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Literal, Protocol

from apiserver.client.kubelet import Stdio
from apiserver.meta import Object
from apiserver.node.console import Console
from apiserver.node.reports import Report
from apiserver.node.sources import Sources


class Host(Protocol):
    """What the kubelet offers to the containers of one pod."""

    @property
    def pod(self) -> Object:
        """As it is now, with its addresses."""

    @property
    def sources(self) -> Sources: ...

    def now(self) -> float:
        """The pod's time. While the kubelet works through what a jump of the clock made due, it lags behind."""

    def warn_once(self, reason: str, message: str) -> None:
        """Records a Warning Event of the pod."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> Callable[[], object]:
        """Runs work in the background, for no longer than the pod lasts. Returns what cancels it."""


Reporter = Callable[[Report], None]


class Run(Protocol):
    """One run of one container. It reports Started, Refused or Exited, and after Started, Exited."""

    @property
    def console(self) -> Console: ...

    def start(self) -> None: ...

    def run_hook(self, hook: Literal["postStart", "preStop"]) -> None:
        """Reports HookDone, also if the container has no such hook."""

    def probe(self) -> None:
        """From now on it reports Probed. A probe that the container lacks passes."""

    def terminate(self) -> None:
        """SIGTERM."""

    def kill(self) -> None:
        """SIGKILL."""

    def release(self) -> None:
        """Gives up all but the log, whether it has ended or not. Its reports no longer count."""

    async def exec(self, command: Sequence[str], stdio: Stdio) -> int:
        """Raises ApiError if the command cannot start."""

    async def open_port(self, port: int) -> socket.socket:
        """Raises OSError if nothing listens there."""


class Sandbox(Protocol):
    """What those containers of one pod share that really run."""

    def create(self, container: Object, report: Reporter) -> Run: ...

    def refresh(self) -> None:
        """The pod, or an object that it names, has changed."""

    def close(self) -> None: ...


SandboxFactory = Callable[[Host], Sandbox]


async def connect(connection: socket.socket, address: tuple[str, int]) -> socket.socket:
    """Takes over the socket, and closes it if it raises OSError."""
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, address)
    except BaseException:
        connection.close()
        raise
    return connection
