"""What a test holds: a running server, and its cachers."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from apiserver.config import Config
from apiserver.server import running
from apiserver.testing.thread import ServerThread


class CacherHandle:
    """One resource's cacher."""

    def __init__(self, thread: ServerThread, resource: str) -> None:
        self._thread = thread
        self._cacher = thread.call(lambda: thread.server.registry.find_cacher(resource))

    @property
    def state(self) -> str:
        """initializing, ready, paused or stopped."""
        return self._cacher.state.value

    def pause(self) -> None:
        """Reads and watches go to storage from now on."""
        self._thread.call(self._cacher.pause)

    def resume(self) -> None:
        """Returns once the cacher is ready again."""
        self._thread.call(self._cacher.resume)
        self._thread.run(self._cacher.settled())


class ApiServer:
    """A server in memory that runs for as long as its `with` block lasts."""

    url: str
    kubeconfig: Path

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.kubeconfig = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="apiserver-")), "kubeconfig")
            self._thread = ServerThread(running(Config(kubeconfig=self.kubeconfig)))
            stack.callback(self._thread.stop)
            self.url = self._thread.server.url
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def cacher(self, resource: str) -> CacherHandle:
        return CacherHandle(self._thread, resource)
