"""Runs one pod: feeds its state machine with time, changes and reports, and carries out what the machine asks for."""

import asyncio
import logging
from collections.abc import Callable, Collection, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

from apiserver.client.objects import is_deleting, key_of
from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.node import admission
from apiserver.node.environment import check_environment
from apiserver.node.machine import LONGEST_BACKOFF_SECONDS, PodMachine
from apiserver.node.plans import Plan, plan_for
from apiserver.node.reports import Exited, Notice, Refused, Report
from apiserver.node.resumption import resumed
from apiserver.node.runtimes.protocol import Run, Sandbox, SandboxFactory
from apiserver.node.runtimes.simulated import SimulatedRun
from apiserver.node.sources import ConfigError, Sources
from apiserver.node.states import ALIVE, ON_ENTRY, Action, Container, State

log = logging.getLogger(__name__)


class Owner(Protocol):
    """The kubelet. A restart of the API server gives the pod a new one."""

    context: Context
    sources: Sources

    def wake(self, key: Key) -> None: ...


class PodWorker:
    def __init__(self, pod: Object, owner: Owner, make_sandbox: SandboxFactory | None) -> None:
        self.owner = owner
        self._clock = owner.context.clock
        self._make_sandbox = make_sandbox
        self._sandbox: Sandbox | None = None
        now = self._clock.now()
        self.machine = resumed(pod, now) if "startTime" in pod["status"] else PodMachine(pod, now)
        # The fields of its status that the kubelet has chosen, and that may not be stored yet.
        self.addresses: Object = {}
        # What is wrong with its annotations. Until they are mended, nothing new starts.
        self.problem = ""
        # When its last timer fired, if that is not in its stored status yet.
        self.changed_at: float | None = None
        self._plans: dict[Container, Plan] = {}
        # The run whose reports count.
        self._runs: dict[Container, Run] = {}
        # By attempt, the last two runs that started, for their logs.
        self._history: dict[Container, dict[int, Run]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._warnings: set[str] = set()
        self._is_working = False
        with self._working():
            self._replan()
            self._adopt_containers()

    @property
    def pod(self) -> Object:
        pod = self.machine.pod
        return {**pod, "status": {**pod["status"], **self.addresses}}

    @property
    def sources(self) -> Sources:
        return self.owner.sources

    @property
    def due(self) -> float | None:
        return min(self._timers(), default=None)

    @property
    def follows_sources(self) -> bool:
        """Whether a change of a ConfigMap, a Secret or a claim can matter to it."""
        machine = self.machine
        is_held = not machine.has_sandbox or any(container.state is State.HELD for container in machine.containers)
        return not machine.is_finished and (is_held or self._sandbox is not None)

    def now(self) -> float:
        return self.machine.now if self._is_working else self._clock.now()

    def spawn(self, work: Coroutine[Any, Any, None]) -> Callable[[], object]:
        task = asyncio.create_task(work, name=f"pod {self.machine.pod['metadata']['name']}")
        self._tasks.add(task)
        task.add_done_callback(self._task_done)
        return task.cancel

    def running(self, container: Container) -> Run | None:
        return self._runs.get(container) if container.state in ALIVE else None

    def run_of(self, container: Container, attempt: int) -> Run | None:
        return self._history.get(container, {}).get(attempt)

    def warn_once(self, reason: str, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            self.machine.notices.append((Notice("Warning", reason, message), None))
            if not self._is_working:
                self.owner.wake(key_of(self.machine.pod))

    @contextmanager
    def changing(self) -> Iterator[PodMachine]:
        """For a change that happens now: what was due before it happens first, and what it causes right after."""
        if self._is_working:
            yield self.machine
            return
        with self._working():
            self._catch_up(self._clock.now())
            yield self.machine

    def update(self, pod: Object, pending_resize: Refused | None) -> None:
        with self.changing() as machine:
            machine.update(pod, pending_resize)
            self._replan()
            if self._sandbox:
                self._sandbox.refresh()

    def scripts_changed(self) -> bool:
        """Returns whether that has changed what a container is to do."""
        before = dict(self._plans)
        with self.changing():
            self._replan()
        return self._plans != before or bool(self.machine.notices)

    def sources_changed(self) -> None:
        with self.changing() as machine:
            for container in machine.containers:
                if container.state is State.HELD and not self._plans[container].fails_to_pull:
                    machine.retry(container)

    def close(self) -> None:
        """Ends whatever still runs, without grace. The logs stay."""
        runs = list(self._runs.values())
        self._runs.clear()
        for run in runs:
            run.release()
        for task in self._tasks:
            task.cancel()
        if self._sandbox:
            self._sandbox.close()
            self._sandbox = None

    async def wait_closed(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    @property
    def is_closed(self) -> bool:
        return not self._tasks

    @contextmanager
    def _working(self) -> Iterator[None]:
        self._is_working = True
        try:
            yield
            self._carry_out()
        finally:
            self._is_working = False

    def _timers(self, but_for: Collection[Container] = ()) -> list[float]:
        if self.machine.is_finished:
            return []
        timers = [self.machine.due]
        timers += [container.due for container in self.machine.containers if container not in but_for]
        timers += [run.due for run in self._runs.values() if isinstance(run, SimulatedRun)]
        return [due for due in timers if due is not None]

    def _catch_up(self, now: float) -> None:
        """Goes through the timers one by one, so that a jump of the clock ends as the same time passing would."""
        machine = self.machine
        while (due := self.due) is not None and due <= now:
            machine.now = max(due, machine.now)
            self.changed_at = machine.now
            for run in list(self._runs.values()):
                if isinstance(run, SimulatedRun) and run.due is not None and run.due <= machine.now:
                    run.tick()
            machine.tick()
            self._carry_out()
            looping = {container for container in machine.containers if self._is_in_steady_loop(container)}
            # One that is not looping may end the pod, and the loops with it.
            until = min([now, *self._timers(but_for=looping)])
            for container in looping:
                machine.skip_restarts(container, until)
        machine.now = max(now, machine.now)

    def _is_in_steady_loop(self, container: Container) -> bool:
        if container.state is not State.BACKOFF or container.backoff != LONGEST_BACKOFF_SECONDS:
            return False
        return self._is_simulated(container) and not self._plans[container].main

    def _is_simulated(self, container: Container) -> bool:
        return not self._make_sandbox or "command" not in container.spec or self._plans[container].is_scripted

    def _replan(self) -> None:
        machine = self.machine
        scripts = self.owner.context.machines.scripts.values()
        self.problem = ""
        for container in machine.containers:
            old = self._plans.get(container)
            try:
                plan = plan_for(machine.pod, container, scripts)
            except ValueError as error:
                self.problem = "" if is_deleting(machine.pod) else str(error)
                plan = old or Plan("run")
            was_simulated = old is not None and self._is_simulated(container)
            self._plans[container] = plan
            if old is not None and plan != old:
                self._follow(container, old, was_simulated)

    def _follow(self, container: Container, old: Plan, was_simulated: bool) -> None:
        plan = self._plans[container]
        is_other_program = plan.main is not old.main or was_simulated != self._is_simulated(container)
        if is_other_program or (plan.fails_to_pull and not old.fails_to_pull):
            self.machine.replace(container)
            return
        for run in {*self._history.get(container, {}).values(), self._runs.get(container)}:
            if isinstance(run, SimulatedRun):
                run.replan(plan)
        if container.state in (State.HELD, State.BACKOFF) and plan.fate != old.fate:
            self.machine.retry(container)

    def _adopt_containers(self) -> None:
        """Gives a run to each container that the stored status shows as started."""
        for container in self.machine.containers:
            if not container.runs:
                continue
            if self._is_simulated(container) and not self._plans[container].main:
                run = self._new_run(container)
                assert isinstance(run, SimulatedRun)
                run.adopt()
                self._history[container] = {container.runs - 2: run, container.runs - 1: run}
                if container.state is State.RUNNING and not self.machine.is_finished:
                    run.tick()
                else:
                    self._release(container)
            elif container.state is State.RUNNING:
                self.machine.handle(container, Exited(255, "Unknown", "the server that ran it has stopped"))

    def _carry_out(self) -> None:
        machine = self.machine
        machine.decide()
        while machine.actions:
            while machine.actions:
                action, container = machine.actions.popleft()
                if action is Action.RELEASE:
                    self._release(container)
                elif action is ON_ENTRY.get(container.state):
                    self._perform(action, container)
            machine.decide()
        if machine.is_finished and self._sandbox:
            self.close()

    def _perform(self, action: Action, container: Container) -> None:
        if action is Action.CREATE:
            self._create(container)
            return
        run = self._runs[container]
        match action:
            case Action.RUN_POST_START:
                run.run_hook("postStart")
            case Action.PROBE:
                run.probe()
            case Action.RUN_PRE_STOP:
                run.run_hook("preStop")
            case Action.TERMINATE:
                run.terminate()
            case Action.KILL:
                run.kill()

    def _create(self, container: Container) -> None:
        self._release(container)
        spec = container.spec
        if not admission.is_image_name(spec["image"]):
            message = f'couldn\'t parse image name "{spec["image"]}": invalid reference format'
            self.machine.handle(container, Notice("Warning", "InspectFailed", message))
            self.machine.handle(container, Refused("InvalidImageName", message))
            return
        if not self._plans[container].fails_to_pull:
            for notice in _pull_notices(spec):
                self.machine.handle(container, notice)
            try:
                admission.check_user(self.machine.pod, spec)
                check_environment(self.machine.pod, spec, self.sources)
            except ConfigError as error:
                self.machine.handle(container, Refused("CreateContainerConfigError", str(error)))
                return
        self._new_run(container).start()

    def _new_run(self, container: Container) -> Run:
        sender: list[Run] = []
        report = partial(self._report, container, sender)
        run: Run
        if self._is_simulated(container):
            run = SimulatedRun(self, container, self._plans[container], report)
        else:
            assert self._make_sandbox
            self._sandbox = self._sandbox or self._make_sandbox(self)
            run = self._sandbox.create(container.spec, report)
        sender.append(run)
        self._runs[container] = run
        return run

    def _release(self, container: Container) -> None:
        if run := self._runs.pop(container, None):
            run.release()

    def _report(self, container: Container, sender: list[Run], report: Report) -> None:
        is_news = not self._is_working
        with self.changing() as machine:
            if self._runs.get(container) is not sender[0]:
                return
            attempt = container.runs
            machine.handle(container, report)
            if container.runs > attempt:
                previous = self.run_of(container, attempt - 1)
                self._history[container] = {attempt - 1: previous} if previous else {}
                self._history[container][attempt] = sender[0]
        if is_news:
            self.owner.wake(key_of(machine.pod))

    def _task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("%s failed", task.get_name(), exc_info=task.exception())


def _pull_notices(container: Object) -> list[Notice]:
    """Every node has every image already, so only the policy Always asks for one."""
    image = f'image "{container["image"]}"'
    if container.get("imagePullPolicy") == "Always":
        return [
            Notice("Normal", "Pulling", f"Pulling {image}"),
            Notice("Normal", "Pulled", f"Successfully pulled {image}"),
        ]
    return [Notice("Normal", "Pulled", f"Container {image} already present on machine")]
