"""What the kubelet asks of a runtime: to start, signal and wait for a container, and to open its streams and ports."""

import socket
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Protocol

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

    def spawn(self, work: Coroutine[Any, Any, None]) -> Callable[[], object]:
        """Runs work in the background, for no longer than the pod lasts. Returns what cancels it."""


Reporter = Callable[[Report], None]


class Run(Protocol):
    """One run of one container. It reports Started, Refused or Exited, and after Started, Exited."""

    @property
    def console(self) -> Console: ...

    def start(self) -> None: ...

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
