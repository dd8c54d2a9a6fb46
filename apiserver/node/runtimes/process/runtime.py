"""What all the processes of one server share: a folder, the launcher, and what they may see of this machine."""

import asyncio
import logging
import os
import resource
import shutil
import sys
import tempfile
from collections.abc import Coroutine, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from apiserver.client.kubelet import Stdio
from apiserver.config import Config
from apiserver.node.runtimes.process import obstacles
from apiserver.node.runtimes.process.filesystem import Filesystem, Layer
from apiserver.node.runtimes.process.launcher import Launcher
from apiserver.node.runtimes.process.network.cluster import ClusterNetwork
from apiserver.node.runtimes.process.network.namespaces import close_all, make_namespaces
from apiserver.node.runtimes.process.pipes import Pipes
from apiserver.node.runtimes.process.private import Hidden, PrivateFiles
from apiserver.node.runtimes.process.volume_files import VolumeFiles
from apiserver.supervisor import Supervisor

log = logging.getLogger(__name__)

# macOS allows no more.
_WANTED_DESCRIPTORS = 10240
CONFINEMENT = ("--die-with-parent", "--cap-drop", "ALL")
# The container's first process is its command, which so gets only the signals that it handles, as on a real node.
ISOLATION = ("--unshare-user", "--unshare-pid", "--as-pid-1", *CONFINEMENT)


class ProcessRuntime:
    """The machine's programs and the server's PATH stand in for each image that has no root of its own."""

    def __init__(self, config: Config, supervisor: Supervisor) -> None:
        self.supervisor = supervisor
        self.images = config.images or ()
        self.network = ClusterNetwork(config, supervisor, lambda: self.launcher)
        self.path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        self.working_directory = Path.cwd()
        self.bubblewrap = shutil.which("bwrap") or ""
        self.private_files = PrivateFiles(config)
        self._data_dir = config.data_dir and config.data_dir.resolve()
        self._has_etcd = bool(config.etcd)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._trial: asyncio.Task[str] | None = None

    @cached_property
    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="apiserver-")).resolve()

    @property
    def volumes(self) -> VolumeFiles:
        return VolumeFiles((self._data_dir or self.folder) / "volumes", are_outlived=self._has_etcd)

    @cached_property
    def launcher(self) -> Launcher:
        # A pod takes about ten descriptors and a connection through a Service two. The usual soft limit is 1,024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < _WANTED_DESCRIPTORS:
            limit = min(hard, _WANTED_DESCRIPTORS) if hard > 0 else _WANTED_DESCRIPTORS
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
        return Launcher(self.folder)

    def in_background(self, work: Coroutine[Any, Any, Any], name: str, *, ends_soon: bool) -> asyncio.Task[Any]:
        """`close` waits for it. If it ends soon, the cluster is not at rest until then."""
        task = (self.supervisor.start if ends_soon else self.supervisor.start_service)(work, name)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        self.network.is_closing = True
        while self._tasks:
            await asyncio.wait(self._tasks)
        await self.network.close()
        if "folder" in vars(self):
            await self.launcher.close()
            # It may be used again, by a server that has become the leader once more.
            del self.folder, self.launcher

    async def why_no_sandbox(self) -> str:
        """Why bubblewrap cannot be used here. Empty if it can."""
        if self._trial is None:
            self._trial = self.in_background(self._find_obstacle(), "trying bubblewrap", ends_soon=True)
        return await asyncio.shield(self._trial)

    def filesystem(self, words: Iterable[str], hidden: Hidden, layers: Sequence[Layer]) -> Filesystem:
        """Beside what `words` name, a container always sees the folders that the server runs from."""
        text = "\n".join([self.path, str(self.working_directory), sys.base_prefix, *sys.path, *words])
        return Filesystem(hidden, text, self.working_directory, layers)

    async def _find_obstacle(self) -> str:
        obstacle = await self._try_bubblewrap() if self.bubblewrap else obstacles.NOT_INSTALLED
        if obstacle:
            log.warning("pods run without a sandbox, as plain processes of this machine: %s", obstacle)
        return obstacle

    async def _try_bubblewrap(self) -> str:
        namespaces: list[int] = []
        pipes = Pipes(Stdio())
        try:
            namespaces = await make_namespaces(self.launcher)
            options = [self.bubblewrap, *ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
            request = {"type": "run", "bubblewrap": options, "argv": ["/bin/sh", "-c", ":"]}
            channel = await self.launcher.open(request, [*pipes.theirs, *namespaces])
            try:
                await channel.answer()
            finally:
                await channel.wait_and_close()
        except OSError as error:
            return obstacles.explain(str(error) or pipes.last_words())
        finally:
            pipes.close()
            close_all(namespaces)
        return ""
