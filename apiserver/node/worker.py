"""Runs one pod: feeds its state machine with time, changes and reports, and has the runtime do what it asks for."""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

from apiserver.client.objects import is_deleting, key_of
from apiserver.client.protocols import Key
from apiserver.config import ImageConfig
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.node import admission
from apiserver.node.environment import check_environment
from apiserver.node.machine import LONGEST_BACKOFF_SECONDS, PodMachine
from apiserver.node.outcomes import take_report
from apiserver.node.plans import annotation_problem
from apiserver.node.pod_certificates import PodCertificates
from apiserver.node.pod_states import POD_ON_ENTRY, PodAction, PodState
from apiserver.node.pulls import pull
from apiserver.node.reports import Exited, Notice, Refused, Report
from apiserver.node.resumption import resumed
from apiserver.node.runtimes.protocol import Run, Runtime
from apiserver.node.sources import ConfigError, Sources
from apiserver.node.states import ALIVE, ON_ENTRY, Action, Container, State
from apiserver.node.status import Snapshot, take_snapshot
from apiserver.node.volumes import check_volume, used_volumes

# A jump of the clock, or many init containers, can pass through many states at once. Only so many are written.
_MOST_SNAPSHOTS = 16
# The steps that a runtime takes time over, as `settle` names them.
_UNDER_WAY = {
    State.CREATING: "being created",
    State.POST_START: "in its postStart hook",
    State.PRE_STOP: "in its preStop hook",
    State.STOPPING: "being stopped",
    State.KILLED: "being killed",
}


class Owner(Protocol):
    """The kubelet. A restart of the API server gives the pod a new one."""

    context: Context
    sources: Sources

    def wake(self, key: Key) -> None: ...

    def rejection(self, pod: Object) -> Refused | None:
        """Why the pod's node cannot run it."""

    def allocate_addresses(self, pod: Object) -> Object | None:
        """Returns `podIP` and `podIPs` for the pod's status, or None if its node has no IP left."""


class PodWorker:
    def __init__(self, pod: Object, owner: Owner, runtime: Runtime, host_addresses: Object) -> None:
        self.owner = owner
        self.key = key_of(pod)
        self._clock = owner.context.clock
        self._supervisor = owner.context.supervisor
        now = self._clock.now()
        self.machine = resumed(pod, now) if "startTime" in pod["status"] else PodMachine(pod, now)
        # The fields of its status that the kubelet has chosen, and that may not be stored yet.
        self.host_addresses = host_addresses
        self.pod_addresses: Object = {}
        # What is wrong with its apiserver.test/ annotations. The pod is not admitted until they are corrected.
        self.problem = ""
        # The states that it has been through and that a watcher must see, oldest first. The kubelet takes them.
        self.snapshots: deque[Snapshot] = deque()
        # When its last timer fired, if that is not in its stored status yet.
        self.changed_at: float | None = None
        self._images: dict[Container, ImageConfig] = {}
        # The run whose reports count, and that run's timer.
        self._runs: dict[Container, Run] = {}
        self._run_timers: dict[Container, tuple[float, Callable[[], None]]] = {}
        # The runs whose logs are kept, by attempt: the last two that the status shows, and one that is starting.
        self._history: dict[Container, dict[int, Run]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._warnings: set[str] = set()
        # What the supervisor has been told is outstanding, and what ends that.
        self._outstanding: tuple[str, Callable[[], None]] | None = None
        self._is_working = False
        self._needs_sync = False
        self._is_closed = False
        self._certificates = PodCertificates(self, self._supervisor, self.certificates_changed)
        self._sandbox = runtime.make_sandbox(self)

    def start(self) -> None:
        with self._working():
            pod = self.machine.pod
            self.problem = _problem_of(pod)
            self._adopt_containers()
            if self.machine.state is PodState.ADMITTING and is_deleting(pod):
                self._admit()
                self.machine.must_be_shown = False
                self.machine.update(pod)

    @property
    def pod(self) -> Object:
        pod = self.machine.pod
        if not self.host_addresses and not self.pod_addresses:
            return pod
        return {**pod, "status": {**pod["status"], **self.host_addresses, **self.pod_addresses}}

    @property
    def containers(self) -> Sequence[Container]:
        return self.machine.containers

    @property
    def sources(self) -> Sources:
        return self.owner.sources

    @property
    def due(self) -> float | None:
        timers = self._timers()
        if (repeat := self.machine.notices.due) is not None:
            timers.append(repeat)
        if self._is_using_volumes:
            timers += self._certificates.timers
        return min(timers, default=None)

    def snapshot(self) -> Snapshot:
        return take_snapshot(self.machine, self.changed_at or self.machine.now, self.owner.context.release)

    def running(self, container: Container) -> Run | None:
        return self._runs.get(container) if container.state in ALIVE else None

    def run_of(self, container: Container, attempt: int) -> Run | None:
        return self._history.get(container, {}).get(attempt)

    # What a runtime may ask. See `runtimes.protocol.Host`.

    def now(self) -> float:
        return self.machine.now if self._is_working else self._clock.now()

    def certificate_files(self, volume: Object) -> dict[str, bytes]:
        return self._certificates.files_of(volume)

    def set_timer(self, container: Container, moment: float | None, callback: Callable[[], None]) -> None:
        self._needs_sync = True
        if moment is None:
            self._run_timers.pop(container, None)
        else:
            self._run_timers[container] = (moment, callback)

    def warn_once(self, reason: str, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            self.machine.notices.add(Notice("Warning", reason, message))
            if not self._is_working:
                self.owner.wake(self.key)

    def spawn(self, work: Coroutine[Any, Any, None]) -> Callable[[], object]:
        task = self._supervisor.start_service(work, self._name)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task.cancel

    def restart(self, container: Container) -> None:
        self._needs_sync = True
        self.machine.replace(container)

    def retry(self, container: Container) -> None:
        self._needs_sync = True
        self.machine.retry_step()
        self.machine.retry(container)

    # What the kubelet tells it.

    @contextmanager
    def changing(self) -> Iterator[PodMachine]:
        """Wraps a change of the machine. Timers that are due fire first, and the resulting actions run after it."""
        if self._is_working:
            yield self.machine
            return
        with self._working():
            self._catch_up(self._clock.now())
            yield self.machine

    def update(self, pod: Object, pending_resize: Refused | None) -> None:
        with self.changing() as machine:
            machine.update(pod, pending_resize)
            self.problem = _problem_of(pod)
            self._refresh()
            if machine.state is PodState.ADMITTING:
                machine.retry_step()

    def scripts_changed(self) -> bool:
        """Returns whether anything has come of that."""
        self._needs_sync = False
        with self.changing():
            self._sandbox.refresh()
        return self._needs_sync or bool(self.machine.notices.unrecorded)

    def sources_changed(self) -> bool:
        """Returns whether anything has come of that."""
        if self.machine.is_finished:
            return False
        with self.changing() as machine:
            self._refresh()
            held = [container for container in machine.containers if container.state is State.HELD]
            for container in held:
                machine.retry(container)
            lacks_volume = machine.state is PodState.MOUNT_FAILED
            if lacks_volume:
                machine.retry_step()
        return bool(held or lacks_volume or machine.notices.unrecorded)

    def certificates_changed(self) -> None:
        if not self._is_closed:
            self.sources_changed()
            self.owner.wake(self.key)

    def count_as_outstanding(self) -> None:
        """Tells the supervisor whether the pod has a step in progress. Waiting for a timer or an object is none."""
        step = self._step_under_way()
        if self._outstanding and self._outstanding[0] != step:
            self._outstanding[1]()
            self._outstanding = None
        if step and not self._outstanding:
            self._outstanding = (step, self._supervisor.begin(f"{self._name} ({step})"))

    def close(self) -> None:
        """Ends whatever still runs, without grace. The logs stay."""
        if self._is_closed:
            return
        self._is_closed = True
        for container in list(self._runs):
            self._release(container)
        for task in self._tasks:
            task.cancel()
        self._sandbox.close()
        self.count_as_outstanding()

    async def wait_closed(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    @property
    def has_tasks(self) -> bool:
        return bool(self._tasks)

    @property
    def _name(self) -> str:
        metadata = self.machine.pod["metadata"]
        return f"the pod {metadata['namespace']}/{metadata['name']}"

    @property
    def _is_using_volumes(self) -> bool:
        return not self._is_closed and self.machine.state is not PodState.ADMITTING

    def _refresh(self) -> None:
        if self._is_using_volumes:
            self._certificates.follow()
        self._sandbox.refresh()

    def _step_under_way(self) -> str:
        if self._is_closed or self.owner.context.machines.is_down(self.machine.pod["spec"]["nodeName"]):
            return ""
        if self.machine.state is PodState.CREATING_SANDBOX:
            return "its sandbox is being created"
        for container in self.machine.containers:
            if container.state in _UNDER_WAY and not container.is_resting and container not in self._run_timers:
                return f"{container.name} is {_UNDER_WAY[container.state]}"
        return ""

    @contextmanager
    def _working(self) -> Iterator[None]:
        self._is_working = True
        try:
            yield
            self._carry_out()
        finally:
            self._is_working = False
        self.count_as_outstanding()

    @contextmanager
    def _reporting(self) -> Iterator[PodMachine]:
        """For what a runtime reports, which may be its answer to a call or may come later."""
        is_late = not self._is_working
        self._needs_sync = True
        with self.changing() as machine:
            yield machine
        if is_late:
            self.owner.wake(self.key)

    def _timers(self, excluding: Collection[Container] = ()) -> list[float]:
        if self.machine.is_finished:
            return []
        timers = [self.machine.due]
        timers += [container.due for container in self.machine.containers if container not in excluding]
        timers += [moment for moment, _ in self._run_timers.values()]
        return [due for due in timers if due is not None]

    def _catch_up(self, now: float) -> None:
        """Fires the timers in order, so that a jump of the clock has the same result as that much time passing."""
        machine = self.machine
        while (due := min(self._timers(), default=None)) is not None and due <= now:
            machine.now = max(due, machine.now)
            self.changed_at = machine.now
            self._fire_run_timers()
            machine.tick()
            self._carry_out()
            looping = {container for container in machine.containers if _is_in_steady_loop(container)}
            # Another container's timer may end the pod, so restarts are skipped only up to the next such timer.
            until = min([now, *self._timers(excluding=looping)])
            for container in looping:
                machine.skip_restarts(container, until)
        machine.now = max(now, machine.now)
        machine.repeat_warnings()

    def _fire_run_timers(self) -> bool:
        """Returns whether any was due."""
        due = [container for container, (moment, _) in self._run_timers.items() if moment <= self.machine.now]
        for container in due:
            _, callback = self._run_timers.pop(container)
            callback()
        return bool(due)

    def _carry_out(self) -> None:
        machine = self.machine
        while True:
            self._perform_actions()
            if machine.must_be_shown and not machine.is_starting:
                self._keep_snapshot()
            machine.decide()
            has_more = machine.actions or machine.pod_actions or (machine.must_be_shown and not machine.is_starting)
            if not (has_more or (self._run_timers and self._fire_run_timers())):
                return

    def _keep_snapshot(self) -> None:
        self.machine.must_be_shown = False
        if len(self.snapshots) < _MOST_SNAPSHOTS:
            self.snapshots.append(take_snapshot(self.machine, self.machine.now, self.owner.context.release))

    def _perform_actions(self) -> None:
        """An action is skipped if the state that asked for it has been left since."""
        machine = self.machine
        while machine.actions or machine.pod_actions:
            if machine.actions:
                action, container = machine.actions.popleft()
                if action is Action.RELEASE or action is ON_ENTRY.get(container.state):
                    self._perform(action, container)
            elif (pod_action := machine.pod_actions.popleft()) is POD_ON_ENTRY.get(machine.state):
                self._perform_for_pod(pod_action)

    def _perform_for_pod(self, action: PodAction) -> None:
        match action:
            case PodAction.ADMIT:
                self._admit()
            case PodAction.MOUNT:
                self._mount()
            case PodAction.CREATE_SANDBOX:
                self._create_sandbox()
            case PodAction.REMOVE_SANDBOX:
                self.close()

    def _perform(self, action: Action, container: Container) -> None:
        match action:
            case Action.PULL:
                self._release(container)
                if (image := pull(self.machine, container, self._sandbox)) is not None:
                    self._images[container] = image
            case Action.CREATE:
                self._create(container, self._images.pop(container))
            case Action.PROBE:
                self._runs[container].probe()
            case Action.RUN_POST_START:
                self._runs[container].run_hook("postStart")
            case Action.RUN_PRE_STOP:
                self._runs[container].run_hook("preStop")
            case Action.TERMINATE:
                self._runs[container].terminate()
            case Action.KILL:
                self._runs[container].kill()
            case Action.RELEASE:
                self._release(container)

    def _admit(self) -> None:
        if refused := self.owner.rejection(self.machine.pod):
            self.host_addresses = {}
            self.machine.reject(refused)
        elif not self.problem:
            if self.machine.pod["spec"].get("hostNetwork"):
                self._allocate_addresses()
            self.machine.step_done(PodAction.ADMIT)

    def _mount(self) -> None:
        pod = self.machine.pod
        failures = []
        for volume in used_volumes(pod):
            try:
                check_volume(pod, volume, self.sources)
                self._certificates.check(volume)
                self._sandbox.mount(volume)
            except ConfigError as error:
                failures.append(f'MountVolume.SetUp failed for volume "{volume["name"]}" : {error}')
        if failures:
            self.machine.step_failed(PodAction.MOUNT, failures)
        else:
            self.machine.step_done(PodAction.MOUNT)

    def _create_sandbox(self) -> None:
        pod = self.machine.pod
        for name in self.sources.missing_pull_secrets(pod):
            message = f"Unable to retrieve some image pull secrets ({name}): pulling the image may not succeed"
            self.warn_once("FailedToRetrieveImagePullSecret", message)
        if failure := admission.sandbox_failure(pod):
            self._sandbox_reported(failure)
        elif not self._allocate_addresses():
            self._sandbox_reported("no IP addresses available in the node's range")
        else:
            self._sandbox.start(self._sandbox_reported)

    def _allocate_addresses(self) -> bool:
        """Returns whether the pod has them now."""
        if self.pod_addresses or "podIP" in self.machine.pod["status"]:
            return True
        self.pod_addresses = self.owner.allocate_addresses(self.machine.pod) or {}
        return bool(self.pod_addresses)

    def _sandbox_reported(self, failure: str) -> None:
        with self._reporting() as machine:
            if failure:
                machine.step_failed(PodAction.CREATE_SANDBOX, [f"Failed to create pod sandbox: {failure}"])
            else:
                machine.step_done(PodAction.CREATE_SANDBOX)

    def _create(self, container: Container, image: ImageConfig) -> None:
        try:
            admission.check_user(self.machine.pod, container.spec, image)
            check_environment(self.machine.pod, container.spec, self.sources)
            # A pod that an earlier server started has lost its keys.
            self._certificates.check()
        except ConfigError as error:
            take_report(self.machine, container, Refused("CreateContainerConfigError", str(error)))
            return
        sender: list[Run] = []
        run = self._sandbox.create(container, image, partial(self._report, container, sender))
        sender.append(run)
        self._runs[container] = run
        run.start()

    def _adopt_containers(self) -> None:
        """Gives a run to each container that the stored status shows as started."""
        for container in self.machine.containers:
            if not container.runs:
                continue
            is_running = container.state is State.RUNNING and not self.machine.is_finished
            sender: list[Run] = []
            if run := self._sandbox.adopt(container, partial(self._report, container, sender)):
                sender.append(run)
                self._history[container] = {container.runs - 2: run, container.runs - 1: run}
                if is_running:
                    self._runs[container] = run
                    run.probe()
                else:
                    run.release()
            elif is_running:
                take_report(self.machine, container, Exited(255, "Unknown", "the server that ran it has stopped"))

    def _release(self, container: Container) -> None:
        self._run_timers.pop(container, None)
        if run := self._runs.pop(container, None):
            run.release()

    def _report(self, container: Container, sender: list[Run], report: Report) -> None:
        if self._is_working:
            self._needs_sync = True
            self._handle(container, sender[0], report)
        elif not self._is_closed:
            with self._reporting():
                self._handle(container, sender[0], report)

    def _handle(self, container: Container, run: Run, report: Report) -> None:
        if self._runs.get(container) is not run:
            return
        attempt = container.runs
        take_report(self.machine, container, report)
        if container.runs > attempt:
            self._history.setdefault(container, {})[attempt] = run
        history = self._history.get(container, {})
        while len(history) > 2 and min(history) < container.shown_runs - 2:
            del history[min(history)]


def _problem_of(pod: Object) -> str:
    return "" if is_deleting(pod) else annotation_problem(pod)


def _is_in_steady_loop(container: Container) -> bool:
    is_waiting_longest = container.state is State.BACKOFF and container.backoff == LONGEST_BACKOFF_SECONDS
    return is_waiting_longest and container.is_predictable
