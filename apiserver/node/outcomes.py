"""What each report of a runtime means for a container and its pod. The rules are those of machine.py."""

from apiserver.apis.shared.pod.spec import (
    RESTART_ALL,
    rule_action,
)
from apiserver.node.machine import PodMachine
from apiserver.node.notices import Rhythm
from apiserver.node.pod_states import PodEvent, PodState
from apiserver.node.reports import (
    START_ERROR,
    Evicted,
    Exited,
    HookDone,
    Notice,
    Probed,
    PullFailed,
    Refused,
    Report,
    Resting,
    Started,
    Unready,
)
from apiserver.node.states import (
    ALIVE,
    Container,
    Event,
    Role,
    State,
)


def take_report(machine: PodMachine, container: Container, report: Report) -> None:
    match report:
        case Started():
            _started(machine, container)
        case Probed():
            _probed(machine, container, report)
        case Exited():
            _exited(machine, container, report)
        case HookDone():
            _hook_done(machine, container, report)
        case Refused():
            machine.hold(container, report, [Notice("Warning", "Failed", f"Error: {report.message}")])
        case PullFailed():
            _pull_failed(machine, container, report)
        case Resting():
            container.is_resting = True
        case Unready():
            period = container.spec.get("readinessProbe", {}).get("periodSeconds", 10)
            warning = Notice("Warning", "Unhealthy", f"Readiness probe failed: {report.message}")
            machine.notices.add_lasting([warning], container, Rhythm(period, period), machine.now)
        case Evicted():
            machine.fail("Evicted", report.message, grace_seconds=0)
        case Notice():
            machine.notices.add(report, container)


def _pull_failed(machine: PodMachine, container: Container, report: PullFailed) -> None:
    if machine.fire(container, Event.PULL_FAILED):
        container.reason = "ErrImagePull"
        container.missing_image = report.image
        container.message = report.message
        machine.must_be_shown = True


def _started(machine: PodMachine, container: Container) -> None:
    if machine.fire(container, Event.STARTED):
        _count_run(machine, container)
        machine.notices.add(Notice("Normal", "Started", f"Started container {container.name}"), container)
        if not container.hook("postStart"):
            _passed_hook(machine, container)


def _count_run(machine: PodMachine, container: Container) -> None:
    container.begin_run(machine.now)
    machine.notices.add(Notice("Normal", "Created", f"Created container: {container.name}"), container)


def _passed_hook(machine: PodMachine, container: Container) -> None:
    machine.fire(container, Event.HOOK_DONE)
    container.reason = ""
    container.has_passed_hook = True
    container.has_passed_startup = "startupProbe" not in container.spec
    container.is_ready = "readinessProbe" not in container.spec
    machine.must_be_shown |= not (container.has_passed_startup and container.is_ready) or _is_awaited(
        machine, container
    )


def _is_awaited(machine: PodMachine, container: Container) -> bool:
    """Whether it is a sidecar that the next container waits for."""
    return container.role is Role.SIDECAR and container in machine.init[machine.initialized :]


def _exited(machine: PodMachine, container: Container, report: Exited) -> None:
    if container.state is State.CREATING and report.reason == START_ERROR:
        _count_run(machine, container)
        machine.notices.add(Notice("Warning", "Failed", f"Error: {report.message}"), container)
        container.reason = "RunContainerError"
        container.message = report.message
    elif container.state is State.CREATING:
        _started(machine, container)
    if container.state in ALIVE:
        container.reason = "PostStartHookError" if container.hook_failure else ""
        container.message = container.hook_failure
    if not machine.fire(container, Event.EXITED):
        return
    container.is_exit_hidden = machine.state is PodState.STOPPING and container.has_passed_hook
    container.end_run(report, machine.now)
    if rule_action(container.spec, report.exit_code) == RESTART_ALL and machine.fire_pod(PodEvent.RESTART_ALL):
        machine.restarter = container
    elif container is machine.restarter:
        machine.restarter = None
    restarts = machine.restarts(container, report.exit_code)
    # A kubelet that stops a container to start it anew does both before it reports again.
    is_replaced = restarts and (container.is_outdated or container.is_unhealthy)
    machine.must_be_shown |= machine.stop_by is None and not is_replaced
    if not restarts:
        machine.fire(container, Event.STOP)


def _hook_done(machine: PodMachine, container: Container, report: HookDone) -> None:
    if container.state is not (State.POST_START if report.hook == "postStart" else State.PRE_STOP):
        return
    if report.failure:
        name = "PostStartHook" if report.hook == "postStart" else "PreStopHook"
        machine.notices.add(Notice("Warning", f"Failed{name}", f"{name} failed: {report.failure}"), container)
    if report.hook == "preStop":
        stops_last = container.role is Role.SIDECAR and machine.state is PodState.STOPPING
        machine.fire(container, Event.AWAIT_TURN if stops_last else Event.HOOK_DONE)
    elif report.failure:
        container.hook_failure = report.failure
        machine.stop_container(container, "FailedPostStartHook")
    else:
        _passed_hook(machine, container)


def _probed(machine: PodMachine, container: Container, report: Probed) -> None:
    if container.state not in ALIVE:
        return
    if report.probe == "readinessProbe":
        container.is_ready = report.has_passed
        machine.notices.end(container)
    elif report.has_passed:
        if not container.has_passed_startup:
            machine.must_be_shown |= not container.is_ready or _is_awaited(machine, container)
        container.has_passed_startup = True
    elif machine.stop_by is None:
        why = f"Container {container.name} failed {report.probe.removesuffix('Probe')} probe"
        container.is_unhealthy = True
        if machine.restarts(container, exit_code=0):
            why += ", will be restarted"
        machine.stop_container(container, why, container.spec[report.probe].get("terminationGracePeriodSeconds"))
