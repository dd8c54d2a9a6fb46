"""One run of a container as a process: its start, its exit, its hooks and probes, and the commands run in it."""

import asyncio
import os
import re
import signal
import socket
from collections.abc import Callable, Coroutine, Sequence
from contextlib import aclosing, closing, suppress
from pathlib import Path
from typing import Any, Literal

from apiserver.client.kubelet import LogOptions, Stdio
from apiserver.config import ImageConfig
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.node.console import Console
from apiserver.node.reports import START_ERROR, Exited, HookDone, Probed, Refused, Report, Resting, Started
from apiserver.node.runtimes.process.launcher import Channel, LaunchError
from apiserver.node.runtimes.process.meter import ProcessMeter
from apiserver.node.runtimes.process.pipes import Pipes
from apiserver.node.runtimes.process.probes import Prober
from apiserver.node.runtimes.process.sandbox import PodSandbox
from apiserver.node.runtimes.protocol import Reporter
from apiserver.node.sources import ConfigError, EnvironmentFileError

_START_ERROR = 128
_KILLED = 137
# A real kubelet takes longer than this to report a start. By then a shell has set its traps and printed its first line.
_SETTLE_SECONDS = 0.1
_RETRY_SECONDS = 1
# The kubelet's limits on a termination message, and on one that is taken from the log.
_LONGEST_MESSAGE = 4096
_MESSAGE_LOG_LINES = 80
_MESSAGE_LOG_BYTES = 2048


class ProcessRun:
    def __init__(self, sandbox: PodSandbox, container: Object, image: ImageConfig, report: Reporter) -> None:
        self._sandbox = sandbox
        self._container = container
        self._image = image
        self._report = report
        self.console = Console(container, sandbox.clock.now)
        self._prober = Prober(container, self, self._report_probe, sandbox.clock, sandbox.version)
        self._meter = ProcessMeter()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._request: Object = {}
        self._main: Channel | None = None
        self._pid = 0
        # The channels of the main process, and of each exec'd command, which may have left processes behind.
        self._channels: set[Channel] = set()
        self._is_released = False

    @property
    def address(self) -> str:
        return str(self._sandbox.host.pod["status"]["podIP"])

    def start(self) -> None:
        self._spawn(self._run())

    def run_hook(self, hook: Literal["postStart", "preStop"]) -> None:
        if hook in self._container.get("lifecycle", {}):
            self._spawn(self._prober.run_hook(hook))
            if "sleep" in self._container["lifecycle"][hook]:
                self._report(Resting())
        else:
            self._report(HookDone(hook))

    def probe(self) -> None:
        self._spawn(self._prober.probe())

    def terminate(self) -> None:
        if self._main:
            if self._sandbox.is_isolated and "target" not in self._request and _ignores_sigterm(self._pid):
                self._report(Resting())
            self._main.signal(signal.SIGTERM)

    def kill(self) -> None:
        if self._main:
            self._main.signal(signal.SIGKILL)

    def release(self) -> None:
        self._is_released = True
        self._sandbox.note_end(self._container, self._meter)
        for channel in self._channels:
            channel.kill_all()
        for task in self._tasks:
            task.cancel()
        self.console.close()

    async def exec(self, command: Sequence[str], stdio: Stdio) -> int:
        if self._is_released:
            raise errors.internal(f'container not found ("{self._container["name"]}")')
        env = {"TERM": "xterm", **self._request["env"]} if stdio.tty else self._request["env"]
        request = {"type": "run", "argv": list(command), "env": env, "cwd": self._request["cwd"], "tty": stdio.tty}
        request.update({key: self._request[key] for key in ("user", "group") if key in self._request})
        if self._sandbox.is_isolated:
            request["inside"] = self._pid
        try:
            with self._sandbox.in_use():
                return await self._execute(request, stdio, _ignore)
        except OSError as error:
            raise errors.internal(f"error executing command in container: {_start_failure(command, error)}") from None

    async def open_port(self, port: int) -> socket.socket:
        return await self._sandbox.dial_localhost(port)

    async def dial(self, port: int, host: str = "") -> socket.socket:
        return await self._sandbox.dial(port, host)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._sandbox.use(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run(self) -> None:
        try:
            self._request = await self._prepare()
        except (ConfigError, OSError, ValueError) as error:
            is_config = isinstance(error, EnvironmentFileError)
            self._report(Refused("CreateContainerConfigError" if is_config else "CreateContainerError", str(error)))
            return
        try:
            exit_code = await self._execute(self._request, self.console.stdio(), self._launched)
        except OSError as error:
            self._report(Exited(_START_ERROR, START_ERROR, _start_failure(self._request["argv"], error)))
            return
        self.console.close()
        message = await self._termination_message(exit_code)
        self._report(Exited(exit_code, message=message))

    async def _prepare(self) -> Object:
        while True:
            try:
                return await self._sandbox.request_for(self._container, self._image)
            except ApiError as error:
                # The service account may be about to come, or the API server to come back.
                self._sandbox.host.warn_once("FailedMount", f"cannot prepare the container: {error.message}")
                await self._sandbox.clock.sleep(_RETRY_SECONDS)

    def _launched(self, channel: Channel, pid: int) -> None:
        self._main = channel
        self._pid = pid
        if not self._is_released:
            self._sandbox.note_start(self._container, pid, self._meter)
            self._spawn(self._meter.keep_sampling())
        self._spawn(self._report_start())

    def _report_probe(self, report: Report) -> None:
        if report == Probed("readinessProbe", has_passed=True):
            self._meter.note_ready()
        self._report(report)

    async def _report_start(self) -> None:
        await asyncio.sleep(_SETTLE_SECONDS)
        self._report(Started())

    async def _execute(self, request: Object, stdio: Stdio, on_start: Callable[[Channel, int], None]) -> int:
        """Raises OSError if the process does not start. If it is cancelled, the process is killed."""
        with closing(Pipes(stdio)) as pipes:
            channel = await self._sandbox.launch(request, pipes.theirs)
            self._channels.add(channel)
            try:
                pipes.close_theirs()
                if self._is_released:
                    channel.kill_all()
                try:
                    pid = (await channel.answer())["pid"]
                except LaunchError as error:
                    raise LaunchError(str(error) or pipes.last_words()) from None
                on_start(channel, pid)
                with self._meter.counting(pid):
                    return await pipes.relay(self._exit_code(channel))
            except BaseException:
                channel.kill_all()
                raise
            finally:
                self._sandbox.dismiss(channel).add_done_callback(lambda _: self._channels.discard(channel))

    async def _exit_code(self, channel: Channel) -> int:
        exit_code = _KILLED
        with suppress(LaunchError):
            exit_code = (await channel.answer())["exit_code"]
        if channel is self._main:
            # Nothing in a container outlives its first process.
            for each in self._channels:
                each.kill_all()
        return exit_code

    async def _termination_message(self, exit_code: int) -> str:
        message = b""
        with suppress(OSError), self._sandbox.termination_log(self._container).open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _LONGEST_MESSAGE, 0))
            message = file.read(_LONGEST_MESSAGE)
        if exit_code and not message and self._container["terminationMessagePolicy"] == "FallbackToLogsOnError":
            async with aclosing(self.console.log.read(LogOptions(tail_lines=_MESSAGE_LOG_LINES))) as log:
                message = b"".join([chunk async for chunk in log])[-_MESSAGE_LOG_BYTES:]
        return message.decode(errors="replace")


def _ignores_sigterm(pid: int) -> bool:
    """A container's first process is PID 1, which gets a signal only if it catches or blocks that signal."""
    try:
        masks = re.findall(rb"^Sig(?:Cgt|Blk):\s*(\w+)", Path(f"/proc/{pid}/status").read_bytes(), re.MULTILINE)
    except OSError:
        return False
    return not any(int(mask, 16) >> (signal.SIGTERM - 1) & 1 for mask in masks)


def _ignore(channel: Channel, pid: int) -> None:
    pass


def _start_failure(command: Sequence[str], error: OSError) -> str:
    text = str(error).removeprefix("bwrap: ")
    if "No such file or directory" in text and (f"execvp {command[0]}" in text or repr(command[0]) in text):
        return f'exec: "{command[0]}": executable file not found in $PATH'
    return text
