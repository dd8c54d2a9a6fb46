"""A container that does what its plan says, on the server's clock. No program runs but a test's own functions."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from typing import Literal

from apiserver.client.kubelet import Stdio
from apiserver.client.scripts import Function, Invocation
from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.node.console import Console
from apiserver.node.environment import command_line, whole_environment
from apiserver.node.plans import Plan
from apiserver.node.reports import Evicted, Exited, HookDone, Notice, Probed, Refused, Started
from apiserver.node.runtimes.protocol import Host, Reporter, connect
from apiserver.node.sources import ConfigError
from apiserver.node.states import Container, Role
from apiserver.node.volumes import mounted_files

_KILLED = 137
_TERMINATED = 143
# How long a test's function has to return by itself after SIGTERM, unless its script says.
_MAIN_STOP_SECONDS = 1


class SimulatedRun:
    """Beside being a Run, it has a timer: whoever holds it calls `tick` when `due` has come."""

    def __init__(self, host: Host, container: Container, plan: Plan, report: Reporter) -> None:
        self._host = host
        self._container = container
        self._plan = plan
        self._report = report
        self.due: float | None = None
        self._created_at = host.now()
        self._started_at: float | None = None
        self._terminated_at: float | None = None
        self._is_ready: bool | None = None
        self._is_over = False
        self._console: Console | None = None
        # Only while a test's function stands in for the container.
        self._cancel_main: Callable[[], object] | None = None
        self._stopping: asyncio.Event | None = None

    @property
    def console(self) -> Console:
        """Made when it is first needed, since nobody ever reads the log of most simulated containers."""
        if self._console is None:
            self._console = Console(self._container.spec, self._host.now)
            self._write_logs(self._plan.logs, self._started_at or self._created_at)
            if self._is_over:
                self._console.close()
        return self._console

    def start(self) -> None:
        if self._plan.fails_to_pull:
            self._fail_to_pull()
        else:
            self.tick()

    def adopt(self) -> None:
        """Takes the place of a run that an earlier server started."""
        self._created_at = self._container.started_at
        self._started_at = self._created_at

    def replan(self, plan: Plan) -> None:
        """Follows a new plan from now on. A change of `main` needs a new run."""
        old_logs = self._plan.logs
        self._plan = plan
        if self._console and plan.logs != old_logs:
            if plan.main or plan.logs.startswith(old_logs):
                self._write_logs(plan.logs.removeprefix(old_logs), self._host.now())
            else:
                self._console.close()
                self._console = None
        self.tick()

    def tick(self) -> None:
        self.due = None
        if self._is_over:
            return
        if self._started_at is None:
            if not self._has_come(self._created_at + self._plan.start_seconds):
                return
            self._begin()
        self._end_if_due()
        if not self._is_over:
            self._report_readiness()

    def run_hook(self, hook: Literal["postStart", "preStop"]) -> None:
        """It takes no time."""
        self._report(HookDone(hook))

    def probe(self) -> None:
        """None is tried: `tick` reports what the plan says they would find."""

    def terminate(self) -> None:
        self._terminated_at = self._host.now()
        if self._stopping:
            self._stopping.set()
        self.tick()

    def kill(self) -> None:
        self._exit(Exited(_KILLED))

    def release(self) -> None:
        self._is_over = True
        self.due = None
        if self._cancel_main:
            self._cancel_main()
        if self._console:
            self._console.close()

    async def exec(self, command: Sequence[str], stdio: Stdio) -> int:
        if not self._plan.on_exec:
            raise errors.bad_request(
                f'the container "{self._container.name}" is simulated, so no command runs in it: '
                "give it a script with on_exec, or use --runtime process"
            )
        try:
            return await self._call(self._plan.on_exec, command, stdio, asyncio.Event())
        except ConfigError as error:
            raise errors.internal(str(error)) from None

    async def open_port(self, port: int) -> socket.socket:
        if port not in self._plan.ports:
            raise ConnectionRefusedError("connection refused: the container is simulated, and no script maps this port")
        return await connect(socket.socket(), ("127.0.0.1", self._plan.ports[port]))

    def _has_come(self, moment: float) -> bool:
        """Sets the timer for a moment that has not."""
        if moment <= self._host.now():
            return True
        self.due = moment if self.due is None else min(self.due, moment)
        return False

    def _fail_to_pull(self) -> None:
        image = self._container.spec["image"]
        self._is_over = True
        why = self._plan.message or "not found"
        self._report(Notice("Normal", "Pulling", f'Pulling image "{image}"'))
        self._report(Notice("Warning", "Failed", f'Failed to pull image "{image}": {why}'))
        self._report(Notice("Warning", "Failed", "Error: ErrImagePull"))
        self._report(Notice("Normal", "BackOff", f'Back-off pulling image "{image}"'))
        self._report(Refused(self._plan.reason or "ImagePullBackOff", f'Back-off pulling image "{image}"'))

    def _begin(self) -> None:
        self._started_at = self._host.now()
        self._report(Started())
        if self._plan.main:
            self._stopping = asyncio.Event()
            self._cancel_main = self._host.spawn(self._run_main(self._plan.main, self._stopping))

    def _end_if_due(self) -> None:
        plan = self._plan
        first_start = self._container.first_started_at or self._created_at
        stop_seconds = plan.stop_seconds or (_MAIN_STOP_SECONDS if plan.main else 0)
        if self._terminated_at is not None and self._has_come(self._terminated_at + stop_seconds):
            # A server shuts down in good order. Any other container was stopped with its work undone.
            is_server = self._container.role is Role.SIDECAR or self._host.pod["spec"]["restartPolicy"] == "Always"
            self._exit(Exited(0 if is_server else _TERMINATED))
        elif plan.main:
            return
        elif plan.behavior in ("succeed", "crash", "evict") and self._has_come(first_start + plan.run_seconds):
            if plan.behavior == "evict":
                self._report(Evicted(plan.message or "The node was low on resource: memory."))
                self._exit(Exited(_KILLED))
            else:
                self._exit(Exited(plan.exit_code if plan.behavior == "crash" else 0, plan.reason, plan.message))

    def _report_readiness(self) -> None:
        assert self._started_at is not None
        is_up = self._has_come(self._started_at + self._plan.ready_seconds)
        if is_up or "startupProbe" not in self._container.spec:
            self._report(Probed("startupProbe", has_passed=True))
        is_ready = is_up and self._plan.behavior != "unready"
        if is_ready != self._is_ready:
            self._is_ready = is_ready
            self._report(Probed("readinessProbe", is_ready))
            if self._plan.behavior == "unready":
                self._report(Notice("Warning", "Unhealthy", f"Readiness probe failed: {self._plan.message}"))

    def _exit(self, report: Exited) -> None:
        self._is_over = True
        self.due = None
        self._report(report)

    def _write_logs(self, text: str, moment: float) -> None:
        assert self._console
        self._console.log.write(text.encode(), moment)
        self._console.log.flush()

    async def _run_main(self, main: Function, stopping: asyncio.Event) -> None:
        try:
            exit_code = await self._call(main, None, self.console.stdio(), stopping)
        except (ConfigError, ApiError) as error:
            self._exit(Exited(128, "StartError", str(error)))
        else:
            self._exit(Exited(exit_code, self._plan.reason if exit_code else "", self._plan.message))

    async def _call(self, function: Function, argv: Sequence[str] | None, stdio: Stdio, stopping: asyncio.Event) -> int:
        pod = self._host.pod
        spec = self._container.spec
        env = await whole_environment(pod, spec, self._host.sources)
        invocation = Invocation(
            pod=pod,
            container=self._container.name,
            argv=command_line(spec, env) if argv is None else argv,
            env=env,
            files=await mounted_files(pod, spec, env, self._host.sources),
            stdio=stdio,
            stopping=stopping,
        )
        return await function(invocation)
