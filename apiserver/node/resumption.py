"""Rebuilds a pod's state machine from its status, for a server that has started on stored data."""

from apiserver.apis.shared.pod.spec import STATUS_LISTS, containers, is_finished
from apiserver.meta import Object
from apiserver.meta.conditions import is_true
from apiserver.meta.times import epoch_seconds
from apiserver.node.machine import FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS, PodMachine
from apiserver.node.pod_states import PodState
from apiserver.node.states import Container, Role, State, Termination


def resumed(pod: Object, now: float) -> PodMachine:
    """The machine's time is set to the status' last change, so that the timers due since then fire in order."""
    status = pod["status"]
    machine = PodMachine(pod, min(_time(status, "startTime", now), now), _first_state(pod))
    if machine.is_finished:
        machine.stop_by = machine.now
    statuses = {each["name"]: each for each in containers(status, STATUS_LISTS)}
    for container in machine.containers:
        if container.name in statuses:
            _resume(machine, container, statuses[container.name])
        latest = container.last_end.finished_at if container.last_end else 0
        machine.now = min(max(machine.now, container.started_at, latest), now)
    # If a container has run, all before it have had their turn, even a sidecar that has crashed since.
    for position, container in enumerate([*machine.init, *machine.regular]):
        if container.runs:
            machine.initialized = min(position, len(machine.init))
    if not any(container.runs for container in machine.containers):
        # Nothing was under way, so nothing has come due meanwhile.
        machine.now = now
    return machine


def _first_state(pod: Object) -> PodState:
    if is_finished(pod):
        return PodState.FINISHED
    # Its sandbox has gone with the earlier server.
    return PodState.CREATING_SANDBOX if is_true(pod, "PodReadyToStartContainers") else PodState.MOUNTING


def _resume(machine: PodMachine, container: Container, status: Object) -> None:
    state = status.get("state", {})
    restarts = status["restartCount"]
    last = status.get("lastState", {}).get("terminated")
    if "running" in state:
        container.state = State.RUNNING
        container.started_at = _time(state["running"], "startedAt", machine.started_at)
        container.has_passed_hook = True
        container.has_passed_startup = status.get("started", True)
        container.is_ready = status["ready"]
        container.last_end = _termination(last, restarts - 1, machine) if last else None
        container.backoff = _backoff(restarts - 1) if restarts else None
    elif "terminated" in state:
        container.last_end = _termination(state["terminated"], restarts, machine)
        container.end_before_last = _termination(last, restarts - 1, machine) if last else None
        container.started_at = container.last_end.started_at
        container.state = State.DONE
        if machine.restarts(container, container.last_end.exit_code):
            _back_off(machine, container, restarts)
    elif last:
        container.last_end = _termination(last, restarts, machine)
        container.started_at = container.last_end.started_at
        _back_off(machine, container, restarts)
    else:
        return
    container.runs = restarts + 1
    container.image = status["image"]
    container.created_at = container.started_at
    is_first_run = not restarts or container.role is Role.EPHEMERAL
    container.first_started_at = container.started_at if is_first_run else machine.started_at


def _back_off(machine: PodMachine, container: Container, restarts: int) -> None:
    container.state = State.BACKOFF
    machine.wait_to_restart(container, _backoff(restarts))


def _backoff(restarts: int) -> float:
    """The back-off after the exit of a container that has this restart count."""
    if restarts <= 0:
        return 0
    return min(FIRST_BACKOFF_SECONDS << min(restarts - 1, 10), LONGEST_BACKOFF_SECONDS)


def _termination(terminated: Object, attempt: int, machine: PodMachine) -> Termination:
    started_at = _time(terminated, "startedAt", machine.started_at)
    finished_at = _time(terminated, "finishedAt", started_at)
    reason = terminated.get("reason", "")
    return Termination(terminated["exitCode"], reason, terminated.get("message", ""), started_at, finished_at, attempt)


def _time(holder: Object, field: str, absent: float) -> float:
    return epoch_seconds(holder[field]) if holder.get(field) else absent
