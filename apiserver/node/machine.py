"""The life of one pod: whose turn it is, what restarts, and in which order containers stop.

Nothing here does I/O or reads a clock. The caller sets `now`, tells the machine what has happened, calls `decide`,
and then takes what it finds in `actions` and `notices`.

1. No container starts before the pod's volumes are there.
2. Init containers run one by one. A sidecar lets the next one start once it has passed its startup probe.
3. A container that exits starts again if the restart policy says so: at once the first time, then after 10 s,
   20 s and so on, up to 5 minutes. A run of 10 minutes starts the series anew.
4. A pod stops when it is deleted, evicted or past its deadline, or when its work is done. Its sidecars stop last,
   in reverse order. Each container gets its preStop hook, SIGTERM, and SIGKILL when the grace period ends.
"""

from collections import deque

from apiserver.apis.shared.pod.spec import is_sidecar
from apiserver.meta import Object
from apiserver.node.reports import Evicted, Exited, HookDone, Notice, Probed, Refused, Report, Started
from apiserver.node.states import ALIVE, ON_ENTRY, TRANSITIONS, Action, Container, Event, Role, State, Termination

FIRST_BACKOFF_SECONDS = 10
LONGEST_BACKOFF_SECONDS = 300
_BACKOFF_RESET_SECONDS = 600
# All of a pod's containers take their turn in one turn of the event loop.
MOST_CONTAINERS = 250
TOO_MANY_CONTAINERS = Refused("TooManyContainers", f"a node runs at most {MOST_CONTAINERS} containers of one pod")
# What a container has between SIGTERM and SIGKILL, however little of its grace period is left.
_LEAST_GRACE_SECONDS = 2
_DEADLINE_MESSAGE = "Pod was active on the node longer than the specified deadline"


class PodMachine:
    def __init__(self, pod: Object, now: float) -> None:
        self.pod = pod
        self.now = now
        self.started_at = now
        spec = pod["spec"]
        self.init = [_init_container(each) for each in spec.get("initContainers", ())]
        self.regular = [Container(each, Role.REGULAR) for each in spec["containers"]]
        self.ephemeral = [Container(each, Role.EPHEMERAL) for each in spec.get("ephemeralContainers", ())]
        self.has_sandbox = False
        # How many init containers have had their turn and let the next one start.
        self.initialized = 0
        # Once the pod is stopping: when its grace period ends.
        self.stop_by: float | None = None
        # Why the node has failed the pod, if it has.
        self.reason = ""
        self.message = ""
        self.pending_resize: Refused | None = None
        self.is_finished = False
        self.actions: deque[tuple[Action, Container]] = deque()
        self.notices: list[tuple[Notice, Container | None]] = []

    @property
    def containers(self) -> list[Container]:
        return [*self.init, *self.regular, *self.ephemeral]

    def update(self, pod: Object, pending_resize: Refused | None = None) -> None:
        """Takes in a new state of the pod's object. While a resize is pending, containers keep their resources."""
        has_changed = pod["spec"] != self.pod["spec"] or pending_resize != self.pending_resize
        self.pod = pod
        self.pending_resize = pending_resize
        if has_changed:
            self._update_containers()
        if "deletionTimestamp" in pod["metadata"]:
            self.stop(pod["metadata"].get("deletionGracePeriodSeconds", 0))

    def handle(self, container: Container, report: Report) -> None:
        match report:
            case Started():
                self._started(container)
            case Refused():
                container.reason = report.reason
                container.message = report.message
                self._fire(container, Event.REFUSED)
                is_about_image = "Image" in report.reason
                error = f"Error: {report.reason if is_about_image else report.message}"
                self.notices.append((Notice("Warning", "Failed", error), container))
            case Exited():
                self._exited(container, report)
            case HookDone():
                self._hook_done(container, report)
            case Probed():
                self._probed(container, report)
            case Evicted():
                self.fail("Evicted", report.message, grace_seconds=0)
            case Notice():
                self.notices.append((report, container))

    def retry(self, container: Container) -> None:
        """Ends a container's wait, since what it waits for has changed."""
        container.backoff = None
        self._fire(container, Event.RETRY)

    def replace(self, container: Container) -> None:
        """Starts a container anew, since what it should be has changed."""
        if container.state in (State.POST_START, State.RUNNING):
            container.is_outdated = True
            self._stop_container(container, f"Container {container.name} definition changed, will be restarted")
        else:
            self.retry(container)

    def fail(self, reason: str, message: str, *, grace_seconds: float) -> None:
        if self.stop_by is None:
            self.reason = reason
            self.message = message
            self.notices.append(
                (Notice("Normal" if reason == "DeadlineExceeded" else "Warning", reason, message), None)
            )
            self.stop(grace_seconds)

    def stop(self, grace_seconds: float) -> None:
        """A second call can shorten the grace period, but not lengthen it."""
        stop_by = self.now + grace_seconds
        if self.stop_by is not None and self.stop_by <= stop_by:
            return
        self.stop_by = stop_by
        for container in self.containers:
            container.stop_by = min(container.stop_by, stop_by)
            if container.state in (State.PRE_STOP, State.STOPPING) and container.due is not None:
                container.due = min(container.due, max(stop_by, self.now + _LEAST_GRACE_SECONDS))

    @property
    def due(self) -> float | None:
        """When the pod's own timer fires. Each container has one more."""
        if self.stop_by is not None:
            # Sidecars that still wait for their turn to stop wait no longer than this.
            return self.stop_by if self.stop_by > self.now and not self.is_finished else None
        seconds: int | None = self.pod["spec"].get("activeDeadlineSeconds")
        return None if seconds is None else self.started_at + seconds

    def tick(self) -> None:
        """Fires the timers that are due."""
        if self.due is not None and self.due <= self.now:
            self.fail("DeadlineExceeded", _DEADLINE_MESSAGE, grace_seconds=self._grace_seconds)
        for container in self.containers:
            if container.due is not None and container.due <= self.now:
                self._fire(container, Event.TIMER)

    def decide(self) -> None:
        """Starts and stops the containers whose turn has come."""
        if self.is_finished:
            return
        if self.stop_by is None and self.has_sandbox:
            self._start_containers()
        if self.stop_by is not None:
            self._stop_containers(self.stop_by)

    def skip_restarts(self, container: Container, until: float) -> None:
        """Counts the restarts of a steady crash loop without going through them, but for the last two."""
        assert container.due is not None
        period = container.due - container.created_at
        skipped = int((until - container.due) // period) - 2
        if skipped > 0:
            container.runs += skipped
            container.created_at += skipped * period
            container.due += skipped * period

    @property
    def _grace_seconds(self) -> int:
        seconds: int = self.pod["spec"].get("terminationGracePeriodSeconds", 30)
        return seconds

    def _fire(self, container: Container, event: Event) -> bool:
        state = TRANSITIONS[container.state].get(event)
        if state is None:
            return False
        container.state = state
        container.due = None
        if state is State.CREATING:
            container.created_at = self.now
        elif state is State.PRE_STOP:
            container.due = container.stop_by
        elif state is State.STOPPING:
            container.due = max(container.stop_by, self.now + _LEAST_GRACE_SECONDS)
        if state in ON_ENTRY:
            self.actions.append((ON_ENTRY[state], container))
        return True

    def _update_containers(self) -> None:
        spec = self.pod["spec"]
        known = {container.name: container for container in self.containers}
        for wanted in (*spec.get("initContainers", ()), *spec["containers"], *spec.get("ephemeralContainers", ())):
            container = known.get(wanted["name"])
            if container is None:
                self._add_ephemeral(wanted)
                continue
            if self.pending_resize:
                wanted = {**wanted, "resources": container.spec.get("resources", {})}
            needs_restart = _needs_restart(container.spec, wanted)
            container.spec = wanted
            if needs_restart:
                self.replace(container)

    def _add_ephemeral(self, spec: Object) -> None:
        if len(self.init) + len(self.regular) + len(self.ephemeral) < MOST_CONTAINERS:
            self.ephemeral.append(Container(spec, Role.EPHEMERAL))
        elif not self.notices:
            self.notices.append((Notice("Warning", *TOO_MANY_CONTAINERS), None))

    def _start_containers(self) -> None:
        while self.initialized < len(self.init):
            container = self.init[self.initialized]
            self._fire(container, Event.START)
            if container.has_succeeded or (container.role is Role.SIDECAR and container.has_passed_startup):
                self.initialized += 1
                continue
            if container.state is State.DONE:
                self.stop(self._grace_seconds)
            break
        else:
            for container in self.regular:
                self._fire(container, Event.START)
        for container in self.ephemeral:
            self._fire(container, Event.START)
        if all(container.state is State.DONE for container in self.regular):
            self.stop(self._grace_seconds)

    def _stop_containers(self, stop_by: float) -> None:
        others = [container for container in self.containers if container.role is not Role.SIDECAR]
        for container in others:
            self._stop_container(container, f"Stopping container {container.name}")
        is_next = all(container.state is State.DONE for container in others)
        for container in reversed(self.init):
            if container.role is Role.SIDECAR:
                if is_next or container.state not in ALIVE or stop_by <= self.now:
                    self._stop_container(container, f"Stopping container {container.name}")
                is_next = is_next and container.state is State.DONE
        self.is_finished = is_next

    def _stop_container(self, container: Container, why: str, grace_seconds: float | None = None) -> None:
        if container.state in (State.POST_START, State.RUNNING):
            self.notices.append((Notice("Normal", "Killing", why), container))
            if self.stop_by is not None:
                container.stop_by = self.stop_by
            else:
                container.stop_by = self.now + (grace_seconds or self._grace_seconds)
        self._fire(container, Event.STOP)

    def _started(self, container: Container) -> None:
        if self._fire(container, Event.STARTED):
            self._count_run(container)
            self.notices.append((Notice("Normal", "Started", f"Started container {container.name}"), container))

    def _count_run(self, container: Container) -> None:
        container.runs += 1
        container.image = container.spec["image"]
        container.started_at = self.now
        if container.first_started_at is None:
            container.first_started_at = self.now
        self.notices.append((Notice("Normal", "Created", f"Created container: {container.name}"), container))

    def _exited(self, container: Container, report: Exited) -> None:
        has_failed_to_start = container.state is State.CREATING
        if not self._fire(container, Event.EXITED):
            return
        if has_failed_to_start:
            self._count_run(container)
            self.notices.append((Notice("Warning", "Failed", f"Error: {report.message}"), container))
        reason = report.reason or ("Error" if report.exit_code else "Completed")
        container.end_before_last = container.last_end
        container.last_end = Termination(
            report.exit_code, reason, report.message, container.started_at, self.now, container.runs - 1
        )
        container.has_passed_startup = False
        container.is_ready = False
        if self.restarts(container, report.exit_code):
            self._back_off(container)
        else:
            self._fire(container, Event.STOP)

    def restarts(self, container: Container, exit_code: int) -> bool:
        policy = self.pod["spec"]["restartPolicy"]
        if self.stop_by is not None:
            return False
        if container.is_outdated or container.role is Role.SIDECAR:
            return True
        if container.role is Role.EPHEMERAL or policy == "Never":
            return False
        return exit_code != 0 or container.is_unhealthy or (policy == "Always" and container.role is Role.REGULAR)

    def _back_off(self, container: Container) -> None:
        if container.is_outdated or self.now - container.started_at > _BACKOFF_RESET_SECONDS:
            container.backoff = None
        container.is_outdated = False
        container.is_unhealthy = False
        self._fire(container, Event.RESTART)
        if container.backoff is None:
            container.backoff = 0
            self._fire(container, Event.TIMER)
            return
        container.backoff = min(max(2 * container.backoff, FIRST_BACKOFF_SECONDS), LONGEST_BACKOFF_SECONDS)
        container.due = self.now + container.backoff
        message = f"Back-off restarting failed container {container.name} in pod {pod_reference(self.pod)}"
        self.notices.append((Notice("Warning", "BackOff", message), container))

    def _hook_done(self, container: Container, report: HookDone) -> None:
        if container.state is not (State.POST_START if report.hook == "postStart" else State.PRE_STOP):
            return
        if report.failure:
            name = "PostStartHook" if report.hook == "postStart" else "PreStopHook"
            self.notices.append((Notice("Warning", f"Failed{name}", f"{name} failed: {report.failure}"), container))
        if report.failure and report.hook == "postStart":
            self._stop_container(container, "FailedPostStartHook")
        else:
            self._fire(container, Event.HOOK_DONE)

    def _probed(self, container: Container, report: Probed) -> None:
        if container.state not in ALIVE:
            return
        if report.probe == "readinessProbe":
            container.is_ready = report.has_passed
        elif report.has_passed:
            container.has_passed_startup = True
        elif self.stop_by is None:
            why = f"Container {container.name} failed {report.probe.removesuffix('Probe')} probe"
            container.is_unhealthy = True
            if self.restarts(container, exit_code=0):
                why += ", will be restarted"
            self._stop_container(container, why, container.spec[report.probe].get("terminationGracePeriodSeconds"))


def pod_reference(pod: Object) -> str:
    """A pod as the kubelet's messages name it."""
    metadata = pod["metadata"]
    return f"{metadata['name']}_{metadata['namespace']}({metadata['uid']})"


def _init_container(spec: Object) -> Container:
    return Container(spec, Role.SIDECAR if is_sidecar(spec) else Role.INIT)


def _needs_restart(old: Object, new: Object) -> bool:
    if old["image"] != new["image"]:
        return True
    for policy in new.get("resizePolicy", ()):
        resource = policy["resourceName"]
        if policy["restartPolicy"] == "RestartContainer" and _amounts(old, resource) != _amounts(new, resource):
            return True
    return False


def _amounts(container: Object, resource: str) -> list[str | None]:
    resources = container.get("resources", {})
    return [resources.get(side, {}).get(resource) for side in ("requests", "limits")]
