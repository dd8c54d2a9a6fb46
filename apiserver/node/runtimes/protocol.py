"""What the kubelet asks of a runtime, in the order of a pod's life: volumes, a sandbox, images, and containers.

The kubelet does not know which runtime it has. No call waits: what takes time is answered with a report.
"""

import asyncio
import socket
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Literal, Protocol

from apiserver.client.kubelet import Stdio
from apiserver.config import ImageConfig
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.node.console import Console
from apiserver.node.reports import Report
from apiserver.node.sources import Sources
from apiserver.node.states import Container


class Host(Protocol):
    """What the kubelet offers to the runtime for one pod."""

    @property
    def pod(self) -> Object:
        """As it is now. From the start of its sandbox on, it has its addresses."""

    @property
    def containers(self) -> Sequence[Container]: ...

    @property
    def sources(self) -> Sources: ...

    def now(self) -> float:
        """The pod's time. After a jump of the clock it lags behind, while the kubelet fires the timers in order."""

    def certificate_files(self, volume: Object) -> dict[str, bytes]:
        """What the volume's podCertificate projections hold now, by relative path."""

    def set_timer(self, container: Container, moment: float | None, callback: Callable[[], None]) -> None:
        """Replaces the one timer of the container's present run, or with None cancels it. It is in the pod's time."""

    def warn_once(self, reason: str, message: str) -> None:
        """Records a Warning Event of the pod."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> Callable[[], object]:
        """Runs work in the background, for no longer than the pod lasts. Returns what cancels it."""

    def restart(self, container: Container) -> None:
        """Replaces the running container, since its script or its runtime has changed."""

    def retry(self, container: Container) -> None:
        """What has kept the container from running may have changed."""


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
        """Frees everything except the log, whether the run has ended or not. Its further reports are ignored."""

    async def exec(self, command: Sequence[str], stdio: Stdio) -> int:
        """Raises ApiError if the command cannot start."""

    async def open_port(self, port: int) -> socket.socket:
        """On the pod's localhost, as port-forward does. Raises OSError if nothing listens there."""

    async def dial(self, port: int) -> socket.socket:
        """At the pod's address, as a webhook's caller or a proxy does. Raises OSError if nothing listens there."""


class PullError(Exception):
    def __init__(self, message: str, reason: str = "") -> None:
        """With a `reason`, the container waits with that one, and not in ImagePullBackOff."""
        super().__init__(message)
        self.reason = reason


class Sandbox(Protocol):
    """One pod in a runtime: what its containers share."""

    def mount(self, volume: Object) -> None:
        """Raises ConfigError if the node lacks what the volume names. The kubelet has checked the API's objects."""

    def start(self, report: Callable[[str], None]) -> None:
        """Makes the pod's network, and reports what went wrong, or "". After a failure it is called again."""

    def pull(self, container: Container, name: str) -> ImageConfig:
        """The container's own image, or that of a volume which it mounts. Raises PullError."""

    def create(self, container: Container, image: ImageConfig, report: Reporter) -> Run: ...

    def adopt(self, container: Container, report: Reporter) -> Run | None:
        """Takes over a container that an earlier server started. Returns None if it ended with that server."""

    def refresh(self) -> None:
        """The pod, an object that it names, or the test's scripts have changed. It is also called after `close`."""

    def close(self) -> None:
        """The pod has finished or gone, and every run is released."""


class Runtime(Protocol):
    def controllers(self, context: Context) -> Sequence[Controller]:
        """What runs beside each kubelet, as kube-proxy does. They start and stop with it."""

    def make_sandbox(self, host: Host) -> Sandbox:
        """It costs little until it is started."""

    async def close(self) -> None:
        """Every sandbox is closed by then."""


async def connect(connection: socket.socket, address: tuple[str, int]) -> socket.socket:
    """Takes over the socket, and closes it if it raises OSError."""
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, address)
    except BaseException:
        connection.close()
        raise
    return connection
