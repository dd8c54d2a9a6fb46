"""What all the processes of one server share: a folder, the launcher, and what they may see of this machine."""

import asyncio
import dataclasses
import glob
import os
import re
import resource
import shutil
import sys
import tempfile
from collections.abc import Coroutine, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from apiserver.client.kubelet import Stdio
from apiserver.config import Config
from apiserver.node.runtimes.process.filesystem import TEMPORARY, Filesystem
from apiserver.node.runtimes.process.launcher import Launcher
from apiserver.node.runtimes.process.pipes import Pipes

# The temporary folder of any server, which holds its keys.
_SERVER_FOLDER = re.compile(r"apiserver-[a-z0-9_]{8}")
# macOS allows no more.
_WANTED_DESCRIPTORS = 10240
# The settings that name a user's own files, and no secret of the server's.
_PUBLIC_SETTINGS = ("load", "script_files")
# The container's first process is its command, which so gets only the signals that it handles, as on a real node.
ISOLATION = ("--unshare-user", "--unshare-pid", "--as-pid-1", "--die-with-parent", "--cap-drop", "ALL")


class ProcessRuntime:
    """The machine stands in for every image: its programs, the server's PATH and the server's working directory."""

    def __init__(self, config: Config) -> None:
        self.path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        self.working_directory = Path.cwd()
        self.bubblewrap = shutil.which("bwrap") or ""
        kubeconfigs = [Path(each) for each in os.environ.get("KUBECONFIG", "").split(os.pathsep) if each]
        self._private = [*_paths_in(config), *kubeconfigs, Path.home() / ".kube", Path.home() / ".kube/config"]
        self._audit_log = config.audit_log_file
        self._tasks: set[asyncio.Task[Any]] = set()
        self._trial: asyncio.Task[str] | None = None

    @cached_property
    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="apiserver-")).resolve()

    @cached_property
    def launcher(self) -> Launcher:
        # A pod takes about ten descriptors, and the usual soft limit is 1,024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < _WANTED_DESCRIPTORS:
            limit = min(hard, _WANTED_DESCRIPTORS) if hard > 0 else _WANTED_DESCRIPTORS
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
        return Launcher(self.folder)

    def in_background(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """For cleaning up. It is never cancelled, and `close` waits for it."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
        if "folder" in vars(self):
            await self.launcher.close()
            # It may be used again, by a server that has become the leader once more.
            del self.folder, self.launcher

    async def lack_of_sandbox(self) -> str:
        """Why bubblewrap cannot be used here. Empty if it can."""
        if self._trial is None:
            self._trial = self.in_background(self._try_bubblewrap())
        return await asyncio.shield(self._trial)

    def private_paths(self) -> list[Path]:
        """What no container may see. An inner one comes before a folder that holds it."""
        servers = [
            each for each in Path(tempfile.gettempdir()).glob("apiserver-*") if _SERVER_FOLDER.fullmatch(each.name)
        ]
        servers = [each for each in servers if not self.working_directory.is_relative_to(each)]
        paths = {Path(os.path.realpath(path)) for path in (*self._private, *servers, *self._audit_files())}
        return sorted((path for path in paths if os.path.isdir(path) or os.path.isfile(path)), reverse=True)

    def filesystem(self, words: Iterable[str], private: Sequence[Path]) -> Filesystem:
        """A container has temporary folders of its own, since the machine's hold sockets and other servers' keys.

        Of the machine's entries there, it sees those that the server runs from and those that `words` name.
        """
        text = "\n".join([self.path, str(self.working_directory), sys.base_prefix, *sys.path, *words])
        filesystem = Filesystem()
        for folder in sorted({TEMPORARY, Path(tempfile.gettempdir()).resolve()} - {self.working_directory}):
            names = set(re.findall(rf"{re.escape(str(folder))}/([\w.+@-]+)", text)) - {".", ".."}
            named = {folder / name for name in names if os.path.lexists(folder / name)}
            filesystem.replace_folder(folder, named.difference(private))
        for path in private:
            filesystem.hide(path)
        return filesystem

    def _audit_files(self) -> list[Path]:
        """The log and its rotated files, whose events can hold Secrets."""
        log = self._audit_log
        if log is None:
            return []
        return [log, *log.parent.glob(f"{glob.escape(log.stem)}-????-??-??T*{glob.escape(log.suffix)}")]

    async def _try_bubblewrap(self) -> str:
        if not self.bubblewrap:
            return "bubblewrap (bwrap) is not installed"
        namespaces: list[int] = []
        pipes = Pipes(Stdio())
        try:
            namespaces = await self.launcher.ask({"type": "namespaces", "hostname": "a", "address": "", "listen": []})
            options = [self.bubblewrap, *ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
            request = {"type": "run", "bubblewrap": options, "argv": ["/bin/sh", "-c", ":"]}
            channel = await self.launcher.open(request, [*pipes.theirs, *namespaces])
            try:
                await channel.answer()
            finally:
                await channel.wait_and_close()
        except OSError as error:
            return f"bubblewrap or user namespaces do not work here ({str(error) or pipes.last_words()})"
        finally:
            pipes.close()
            for namespace in namespaces:
                os.close(namespace)
        return ""


def _paths_in(setting: object) -> Iterator[Path]:
    """Every file and folder that the server was given, so that a new kind of key is hidden without a word here."""
    if isinstance(setting, Path):
        yield setting
    elif isinstance(setting, tuple):
        for each in setting:
            yield from _paths_in(each)
    elif dataclasses.is_dataclass(setting):
        for field in dataclasses.fields(setting):
            if field.name not in _PUBLIC_SETTINGS:
                yield from _paths_in(getattr(setting, field.name))
