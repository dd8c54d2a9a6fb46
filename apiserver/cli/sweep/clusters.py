"""The clusters of one run: starts the one in KUBECONFIG, and hears from each server that joins. See `cli.joining`."""

import asyncio
import os
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from apiserver.cli.envtest.assets import write_assets
from apiserver.cli.envtest.kube_apiserver import FLAGS_VARIABLE
from apiserver.cli.joining import SOCKET_VARIABLE, Hello, Plan
from apiserver.config import StartupError
from apiserver.meta.client_variables import IN_CLUSTER, OVERRIDES
from apiserver.sweep.outcomes import Observed
from apiserver.sweep.pairs import Pair, Scope

# The name of the cluster that the run itself starts. Any other is named by the folder in which it starts.
OWN = "KUBECONFIG"
_ENDING_SECONDS = 60
_LONGEST_MESSAGE = 1 << 30
# The longest path in which a run's folder is made. A socket's path may have about 100 bytes, less than Bazel's TMPDIR.
_LONGEST_PARENT = 75


@dataclass(frozen=True)
class Setup:
    """What is the same for each run."""

    command: list[str]
    # Flags of `apiserver serve`.
    flags: list[str]
    # Those of them that also hold for the servers of envtest.
    envtest_flags: list[str]
    kubeconfig: Path | None
    scope: Scope | None


class Clusters:
    def __init__(self, setup: Setup, pair: Pair | None, folder: Path) -> None:
        self.folder = folder
        self.observed: dict[str, Observed] = {}
        self._setup = setup
        self._pair = pair
        self._kubeconfig = setup.kubeconfig or folder / "kubeconfig"
        self._socket = folder / "socket"
        self._own: asyncio.subprocess.Process | None = None
        self._is_ready = asyncio.Event()
        self._started_in: Counter[str] = Counter()
        self._members: dict[asyncio.Task[None], asyncio.StreamWriter] = {}
        # The servers that have started, and have not yet reported what they observed.
        self._silent: set[str] = set()

    @property
    def environment(self) -> dict[str, str]:
        """For the command."""
        assets = self.folder / "envtest"
        inherited = {name: value for name, value in os.environ.items() if name not in (*IN_CLUSTER, *OVERRIDES)}
        return inherited | {
            "KUBECONFIG": str(self._kubeconfig),
            SOCKET_VARIABLE: str(self._socket),
            "KUBEBUILDER_ASSETS": str(assets),
            # These outrank KUBEBUILDER_ASSETS, which a kubebuilder Makefile sets by itself.
            "TEST_ASSET_KUBE_APISERVER": str(assets / "kube-apiserver"),
            "TEST_ASSET_ETCD": str(assets / "etcd"),
            FLAGS_VARIABLE: f"{inherited.get(FLAGS_VARIABLE, '')} {shlex.join(self._setup.envtest_flags)}".strip(),
            # GODEBUG is always in the key of Go's test cache, and Go ignores a setting that it does not know.
            # Unlike -count=1 in GOFLAGS, this also holds where a Makefile has GOFLAGS of its own.
            "GODEBUG": ",".join(filter(None, [inherited.get("GODEBUG"), f"apiserverrun={self.folder.name}"])),
        }

    @property
    def trouble(self) -> str:
        """What makes a run fail although its command passed. Ask after `end`."""
        for observed in self.observed.values():
            if observed.crash:
                lines = observed.crash.strip().splitlines()
                return f"a part of the cluster crashed: {lines[0]} {lines[-1]}"
        if self._silent:
            return f"the server of {min(self._silent)} was killed, so what it saw is unknown"
        return ""

    async def start(self, *, shows_log: bool) -> None:
        """Raises StartupError."""
        write_assets(self.folder / "envtest")
        self._listener = await asyncio.start_unix_server(self._admit, self._socket, limit=_LONGEST_MESSAGE)
        log = self.folder / "server.log"
        with log.open("wb") as file:
            self._own = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "apiserver", "serve", "--port=0", *self._setup.flags),
                f"--kubeconfig={self._kubeconfig}",
                env={**os.environ, SOCKET_VARIABLE: str(self._socket)},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=None if shows_log else file,
                # Ctrl+C is for the command. The server ends when the run does.
                start_new_session=True,
            )
        waits = [asyncio.ensure_future(each) for each in (self._is_ready.wait(), self._own.wait())]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        if not self._is_ready.is_set():
            why = log.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("apiserver: ")
            raise StartupError(why or "the cluster did not start")

    async def end(self) -> None:
        """Has each server say what it saw, and end."""
        if self._own is None:
            return
        self._listener.close()
        for writer in self._members.values():
            with suppress(OSError):
                writer.write_eof()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_ENDING_SECONDS):
                    await asyncio.gather(*self._members)
                    await self._own.wait()
        finally:
            if self._own.returncode is None:
                with suppress(ProcessLookupError):
                    self._own.kill()
                await self._own.wait()

    async def _admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        assert task
        self._members[task] = writer
        try:
            hello = msgspec.json.decode(await reader.readline(), type=Hello)
            name = self._name_for(hello)
            writer.write(msgspec.json.encode(self._plan_for(name)) + b"\n")
            if not await reader.readline():
                return  # It could not start, and has told whoever started it.
            self._silent.add(name)
            self._is_ready.set()
            self.observed[name] = msgspec.json.decode(await reader.readline(), type=Observed)
            self._silent.remove(name)
        except (OSError, RuntimeError, msgspec.DecodeError):
            pass  # The server has gone, or came as the run ended. `trouble` tells if that matters.
        finally:
            del self._members[task]
            writer.close()

    def _name_for(self, hello: Hello) -> str:
        """`go test` runs packages at once, each in its own folder. The servers of one package come in a fixed order."""
        if not self._is_ready.is_set():
            return OWN
        folder = os.path.join(os.curdir, os.path.relpath(hello.folder, ascii(os.getcwd())[1:-1])).removesuffix("/.")
        self._started_in[folder] += 1
        return folder if self._started_in[folder] == 1 else f"{folder}@{self._started_in[folder]}"

    def _plan_for(self, name: str) -> Plan:
        pair = self._pair
        is_elsewhere = pair and pair.write and pair.write.cluster not in ("", name)
        return Plan(self._setup.scope, None if is_elsewhere else pair, is_under_envtest=name != OWN)


@asynccontextmanager
async def running_clusters(setup: Setup, pair: Pair | None, *, shows_log: bool) -> AsyncIterator[Clusters]:
    parent = None if len(tempfile.gettempdirb()) <= _LONGEST_PARENT else "/tmp"
    with tempfile.TemporaryDirectory(prefix="apiserver-", dir=parent, ignore_cleanup_errors=True) as folder:
        clusters = Clusters(setup, pair, Path(folder))
        try:
            await clusters.start(shows_log=shows_log)
            yield clusters
        finally:
            await clusters.end()
