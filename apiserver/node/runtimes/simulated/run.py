"""A container that does what its plan says, on the server's clock. No program runs but a test's own functions."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from apiserver.client.kubelet import Stdio
from apiserver.machines.scripts import Function, Invocation
from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.node.console import Console
from apiserver.node.downward import hostname
from apiserver.node.environment import command_line, whole_environment
from apiserver.node.plans import Plan
from apiserver.node.reports import START_ERROR, Evicted, Exited, HookDone, Probed, Resting, Started, Unready
from apiserver.node.runtimes.protocol import Host, Reporter, connect
from apiserver.node.sources import ConfigError
from apiserver.node.states import Container, Role
from apiserver.node.volumes import mounted_files

_KILLED = 137
_TERMINATED = 143
# How long a test's function has to return by itself after SIGTERM, unless its script says.
_MAIN_STOP_SECONDS = 1


class _Pod(Protocol):
    host: Host
    exec_advice: str

    def ports_changed(self) -> None: ...


class SimulatedRun:
    def __init__(self, pod: _Pod, container: Container, plan: Plan, report: Reporter) -> None:
        self._pod = pod
        self._host = pod.host
        self._container = container
        self._plan = plan
        self._report = report
        self._due: float | None = None
        self._created_at = pod.host.now()
        self._started_at: float | None = None
        self._terminated_at: float | None = None
        self._is_probed = False
        self._unpassed_probes: list[str] = []
        # What it last reported: whether it is ready, and whether its readiness probe fails.
        self._readiness: tuple[bool, bool] | None = None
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

    @property
    def mapped_ports(self) -> dict[int, int]:
        return {} if self._started_at is None or self._is_over else self._plan.ports

    def start(self) -> None:
        self._tick()
        if self._started_at is None:
            self._report(Resting())

    def adopt(self) -> None:
        """Takes the place of a run that an earlier server started."""
        self._created_at = self._container.started_at
        self._started_at = self._created_at
        self._pod.ports_changed()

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
        self._pod.ports_changed()
        self._tick()

    def run_hook(self, hook: Literal["postStart", "preStop"]) -> None:
        """It takes no time."""
        self._report(HookDone(hook))

    def probe(self) -> None:
        """No probe is run. The results that are reported come from the plan."""
        container = self._container
        self._is_probed = True
        passed = {"startupProbe": container.has_passed_startup, "readinessProbe": container.is_ready}
        self._unpassed_probes = [probe for probe, has_passed in passed.items() if not has_passed]
        if not self._unpassed_probes:
            self._tick()
        elif not self._is_over:
            self._report_readiness(is_up=False)
            self._host.set_timer(container, self._host.now(), self._tick)

    def terminate(self) -> None:
        self._terminated_at = self._host.now()
        if self._stopping:
            self._stopping.set()
        self._tick()

    def kill(self) -> None:
        self._exit(Exited(_KILLED))

    def release(self) -> None:
        self._is_over = True
        self._pod.ports_changed()
        if self._cancel_main:
            self._cancel_main()
        if self._console:
            self._console.close()

    async def exec(self, command: Sequence[str], stdio: Stdio) -> int:
        if not self._plan.on_exec:
            advice = "give it a script with on_exec" if self._plan.is_scripted else self._pod.exec_advice
            raise errors.bad_request(
                f'the container "{self._container.name}" is simulated, so no command runs in it: {advice}'
            )
        try:
            return await self._call(self._plan.on_exec, command, stdio, asyncio.Event())
        except ConfigError as error:
            raise errors.internal(str(error)) from None

    async def open_port(self, port: int) -> socket.socket:
        if port not in self._plan.ports:
            raise ConnectionRefusedError("connection refused: the container is simulated, and no script maps this port")
        return await connect(socket.socket(), ("127.0.0.1", self._plan.ports[port]))

    async def dial(self, port: int) -> socket.socket:
        return await self.open_port(port)

    def _tick(self) -> None:
        """Does what the plan says is due, and sets the timer for what is due next."""
        if self._is_over:
            return
        self._due = None
        if self._started_at is None and self._is_due_or_schedule(self._created_at + self._plan.start_seconds):
            self._begin()
        if self._started_at is not None:
            self._end_if_due()
        if self._is_probed and not self._is_over:
            self._report_probes()
        self._host.set_timer(self._container, None if self._is_over else self._due, self._tick)

    def _is_due_or_schedule(self, moment: float) -> bool:
        """Returns whether the moment has come. If it has not, schedules the next tick for no later than that."""
        if moment <= self._host.now():
            return True
        self._due = moment if self._due is None else min(self._due, moment)
        return False

    def _begin(self) -> None:
        self._started_at = self._host.now()
        self._pod.ports_changed()
        self._report(Started())
        if self._plan.main:
            self._stopping = asyncio.Event()
            self._cancel_main = self._host.spawn(self._run_main(self._plan.main, self._stopping))

    def _end_if_due(self) -> None:
        plan = self._plan
        first_start = self._container.first_started_at or self._created_at
        stop_seconds = plan.stop_seconds or (_MAIN_STOP_SECONDS if plan.main else 0)
        if self._terminated_at is not None and self._is_due_or_schedule(self._terminated_at + stop_seconds):
            # A long-running container exits with 0 on SIGTERM. Any other is stopped with its work undone,
            # and so is a script's `main` that has not returned.
            is_server = self._container.role is Role.SIDECAR or self._host.pod["spec"]["restartPolicy"] == "Always"
            self._exit(Exited(0 if is_server and not plan.main else _TERMINATED))
        elif plan.main:
            return
        elif plan.behavior in ("succeed", "crash", "evict") and self._is_due_or_schedule(
            first_start + plan.run_seconds
        ):
            if plan.behavior == "evict":
                self._report(Evicted(plan.message or "The node was low on resource: memory."))
                self._exit(Exited(_KILLED))
            else:
                exit_code = plan.exit_code if plan.behavior == "crash" else 0
                self._exit(Exited(exit_code, plan.reason, plan.message, is_predictable=True))

    def _report_probes(self) -> None:
        """Probes pass once the container is up, each in its own tick, so that a watcher sees the state before it."""
        assert self._started_at is not None
        is_up = self._is_due_or_schedule(self._started_at + self._plan.ready_seconds)
        if is_up and self._unpassed_probes:
            if self._unpassed_probes.pop(0) == "startupProbe":
                self._report(Probed("startupProbe", has_passed=True))
            if self._unpassed_probes:
                self._due = self._host.now()
                return
        self._report_readiness(is_up and not self._unpassed_probes)

    def _report_readiness(self, is_up: bool) -> None:
        is_failing = self._plan.behavior == "unready"
        readiness = (is_up and not is_failing, is_failing)
        if readiness != self._readiness:
            self._readiness = readiness
            self._report(Probed("readinessProbe", has_passed=readiness[0]))
            if is_failing:
                self._report(Unready(self._plan.message))

    def _exit(self, report: Exited) -> None:
        self._is_over = True
        self._report(report)

    def _write_logs(self, text: str, moment: float) -> None:
        assert self._console
        self._console.log.write(text.encode(), moment)
        self._console.log.flush()

    async def _run_main(self, main: Function, stopping: asyncio.Event) -> None:
        try:
            exit_code = await self._call(main, None, self.console.stdio(), stopping)
        except (ConfigError, ApiError) as error:
            self._exit(Exited(128, START_ERROR, str(error)))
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
            env={"HOSTNAME": hostname(pod), **env},
            files=await mounted_files(pod, spec, env, self._host.sources, self._host.certificate_files),
            stdio=stdio,
            stopping=stopping,
        )
        return await function(invocation)
