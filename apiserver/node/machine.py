"""The decisions in one pod's life: whose turn it is, what restarts, and in which order containers stop.

They follow upstream's pkg/kubelet/kuberuntime/kuberuntime_manager.go. The tables are in pod_states.py and states.py.
What a runtime reports of a container comes in through outcomes.py.
Nothing here does I/O or reads a clock. The caller sets `now`, tells the machine what has happened, calls `decide`,
and then takes what it finds in `pod_actions`, `actions` and `notices`.

1. No container starts before the pod is admitted, its volumes are mounted and it has a sandbox.
2. Init containers run one by one. A sidecar lets the next one start once it has passed its startup probe.
3. Containers start one after another, each when the postStart hook of the one before has returned. Meanwhile the pod
   `is_starting`: nothing is reported, and nothing restarts.
4. A container that exits starts again if the restart policy says so: at once the first time, then after 10 s,
   20 s and so on, up to 5 minutes. A run of 10 minutes starts the series anew. A rule may restart all containers:
   the others are then killed, and the pod begins again with its first init container.
5. A step that has failed is tried again and again, and warns each time.
6. A pod stops when it is deleted, evicted or past its deadline, or when its work is done. Each container gets its
   preStop hook, SIGTERM, and SIGKILL when the grace period ends. Sidecars get their SIGTERM last, in reverse order.
7. A kubelet reports a pod's status before it acts on it, so a watcher always sees some states, however brief.
   In such a state `must_be_shown` is set. The caller then keeps the status before it calls `decide`.
"""

from collections import deque
from collections.abc import Sequence

from apiserver.apis.shared.pod.spec import is_sidecar
from apiserver.meta import Object
from apiserver.node.notices import Notices, Rhythm, failed_pull
from apiserver.node.pod_states import POD_ON_ENTRY, POD_TRANSITIONS, PodAction, PodEvent, PodState
from apiserver.node.reports import (
    Notice,
    Refused,
)
from apiserver.node.restart_rules import (
    REMOVED_MESSAGE,
    RESTARTING_ALL,
    needs_restart,
    restarts_after,
)
from apiserver.node.states import (
    ALIVE,
    ON_ENTRY,
    STARTING,
    TRANSITIONS,
    Action,
    Container,
    Event,
    Role,
    State,
)

FIRST_BACKOFF_SECONDS = 10
LONGEST_BACKOFF_SECONDS = 300
_BACKOFF_RESET_SECONDS = 600
# All of a pod's containers are handled without yielding to the event loop, so their number is limited.
MOST_CONTAINERS = 250
TOO_MANY_CONTAINERS = Refused("TooManyContainers", f"a node runs at most {MOST_CONTAINERS} containers of one pod")
# What a container has between SIGTERM and SIGKILL, however little of its grace period is left.
_LEAST_GRACE_SECONDS = 2
_DEADLINE_MESSAGE = "Pod was active on the node longer than the specified deadline"

# How often a kubelet tries a failed step again. It syncs a pod that had an error every ten seconds.
_EACH_SYNC = Rhythm(10, 10)
_PULLS = Rhythm(FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS)
_MOUNTS = Rhythm(0.5, 122)
_SANDBOXES = Rhythm(2, 10)
# A container goes through these again with each retry. Any other state ends its repeated warning.
_RETRYING = (State.QUEUED, State.PULLING, State.PULL_FAILED, State.PULL_BACKOFF, State.CREATING, State.HELD)


class PodMachine:
    def __init__(self, pod: Object, now: float, state: PodState = PodState.ADMITTING) -> None:
        self.pod = pod
        self.now = now
        self.started_at = now
        self.state = state
        spec = pod["spec"]
        self.init = [_init_container(each) for each in spec.get("initContainers", ())]
        self.regular = [Container(each, Role.REGULAR) for each in spec["containers"]]
        self.ephemeral = [Container(each, Role.EPHEMERAL) for each in spec.get("ephemeralContainers", ())]
        self._lasting = [*self.init, *self.regular]
        self.containers = [*self.init, *self.regular, *self.ephemeral]
        # How many init containers have succeeded, or as sidecars have passed their startup probe.
        self.initialized = 0
        # Whether all init containers have done so. It stays true when a rule restarts all containers.
        self.was_initialized = False
        # The container whose exit last triggered RestartAllContainers.
        self.restarter: Container | None = None
        self._has_blocked_container = False
        # The resources that the node has granted to the pod as a whole.
        self.resources: Object = spec.get("resources", {})
        # Once the pod is stopping: when its grace period ends.
        self.stop_by: float | None = None
        # Why the node has rejected or failed the pod, if it has.
        self.reason = ""
        self.message = ""
        self.pending_resize: Refused | None = None
        self.must_be_shown = False
        self.pod_actions: deque[PodAction] = deque([POD_ON_ENTRY[state]])
        self.actions: deque[tuple[Action, Container]] = deque()
        self.notices = Notices()

    @property
    def is_finished(self) -> bool:
        return self.state is PodState.FINISHED or self.state is PodState.REJECTED

    @property
    def is_starting(self) -> bool:
        if self.state is not PodState.RUNNING:
            return False
        return self._has_blocked_container or any(
            container.state is State.POST_START or (container.state in STARTING and not container.is_resting)
            for container in self._lasting
        )

    def update(self, pod: Object, pending_resize: Refused | None = None) -> None:
        """Takes in a new state of the pod's object. While a resize is pending, containers keep their resources."""
        has_changed = pod["spec"] != self.pod["spec"] or pending_resize != self.pending_resize
        self.pod = pod
        self.pending_resize = pending_resize
        if has_changed:
            self._update_containers()
        if "deletionTimestamp" in pod["metadata"]:
            self.stop(pod["metadata"].get("deletionGracePeriodSeconds", 0))

    def step_done(self, action: PodAction) -> None:
        if action is POD_ON_ENTRY.get(self.state):
            self.notices.end(None)
            self.fire_pod(PodEvent.DONE)
            self.must_be_shown |= action is PodAction.ADMIT

    def step_failed(self, action: PodAction, messages: Sequence[str]) -> None:
        """Mounting the volumes or creating the sandbox has failed. It is retried, with a Warning Event each time."""
        if action is POD_ON_ENTRY.get(self.state):
            is_mount = action is PodAction.MOUNT
            reason = "FailedMount" if is_mount else "FailedCreatePodSandBox"
            warnings = [Notice("Warning", reason, message) for message in messages]
            self.notices.add_lasting(warnings, None, _MOUNTS if is_mount else _SANDBOXES, self.now)
            self.fire_pod(PodEvent.FAILED)

    def reject(self, why: Refused) -> None:
        self.reason = why.reason
        self.message = f"Pod was rejected: {why.message}"
        self.notices.add(Notice("Warning", *why))
        self.fire_pod(PodEvent.FAILED)

    def retry_step(self) -> None:
        self.fire_pod(PodEvent.RETRY)

    def pulled(self, container: Container) -> None:
        self.fire(container, Event.PULLED)

    def hold(self, container: Container, why: Refused, warnings: Sequence[Notice]) -> None:
        if self.fire(container, Event.REFUSED):
            container.reason, container.message = why
            self.notices.add_lasting(warnings, container, _EACH_SYNC, self.now)

    def retry(self, container: Container) -> None:
        """Ends a container's wait, since what it waits for has changed."""
        container.backoff = None
        if self.fire(container, Event.RETRY):
            self.notices.end(container)

    def replace(self, container: Container) -> None:
        """Starts a container anew, since what it should be has changed."""
        if container.state in (State.POST_START, State.RUNNING):
            container.is_outdated = True
            self.stop_container(container, f"Container {container.name} definition changed, will be restarted")
        else:
            self.retry(container)

    def fail(self, reason: str, message: str, *, grace_seconds: float) -> None:
        if self.stop_by is None:
            self.reason = reason
            self.message = message
            self.notices.add(Notice("Normal" if reason == "DeadlineExceeded" else "Warning", reason, message))
            self.must_be_shown = True
            self.stop(grace_seconds)

    def stop(self, grace_seconds: float) -> None:
        """A second call can shorten the grace period, but not lengthen it."""
        stop_by = self.now + grace_seconds
        if self.stop_by is not None and self.stop_by <= stop_by:
            return
        self.stop_by = stop_by
        self.notices.end(None)
        self.fire_pod(PodEvent.STOP)
        for container in self.containers:
            container.stop_by = min(container.stop_by, stop_by)
            if container.state is State.AWAITING_TURN:
                container.due = container.stop_by
            elif container.state in (State.PRE_STOP, State.STOPPING) and container.due is not None:
                container.due = min(container.due, max(stop_by, self.now + _LEAST_GRACE_SECONDS))

    @property
    def due(self) -> float | None:
        """When the pod's own timer fires. Each container has one more."""
        seconds: int | None = self.pod["spec"].get("activeDeadlineSeconds")
        return None if seconds is None or self.stop_by is not None else self.started_at + seconds

    def tick(self) -> None:
        """Fires the timers that are due."""
        if self.due is not None and self.due <= self.now:
            self.fail("DeadlineExceeded", _DEADLINE_MESSAGE, grace_seconds=self._grace_seconds)
        for container in self.containers:
            if container.due is not None and container.due <= self.now:
                self.fire(container, Event.TIMER)

    def repeat_warnings(self) -> None:
        """A failed step is tried again only once, however many retries a jump of the clock has made due."""
        for container, notices, times in self.notices.take_due(self.now):
            if container is None:
                is_retried = self.fire_pod(PodEvent.RETRY)
            else:
                is_retried = container.state in (State.HELD, State.PULL_BACKOFF) and self.fire(container, Event.RETRY)
            if not is_retried and (container is None or container.state in _RETRYING):
                # An earlier retry is still under way, and may well succeed.
                self.notices.end(container)
                continue
            for notice in notices:
                self.notices.add(notice, container, times - is_retried)

    def decide(self) -> None:
        """Starts and stops the containers whose turn has come."""
        if self.state is PodState.RESTARTING:
            # The containers start with the next call, so that they are seen waiting.
            self._restart_all()
            return
        if self.stop_by is None and not self.is_starting:
            for container in self.containers:
                if container.state is State.EXITED:
                    self._back_off(container)
                elif container.state is State.PULL_FAILED:
                    self._back_off_pull(container)
        if self.state is PodState.RUNNING:
            self._start_containers()
        if self.state is PodState.STOPPING:
            self._stop_containers()

    def skip_restarts(self, container: Container, until: float) -> None:
        """After a jump of the clock: adds a crash loop's restarts to its count, and leaves the last two to run."""
        assert container.due is not None
        period = container.due - container.created_at
        skipped = int((until - container.due) // period) - 2
        if skipped > 0:
            for each in self._lasting if container is self.restarter else [container]:
                each.runs += skipped if each.runs else 0
            container.created_at += skipped * period
            container.due += skipped * period

    def restarts(self, container: Container, exit_code: int) -> bool:
        if self.stop_by is not None:
            return False
        if self.state is PodState.RESTARTING and container.role is not Role.EPHEMERAL:
            return True
        return restarts_after(container, exit_code, self.pod["spec"]["restartPolicy"])

    def wait_to_restart(self, container: Container, seconds: float) -> None:
        """Sets the restart timer of a container that is in BACKOFF. The wait is counted from its exit."""
        assert container.last_end
        container.backoff = seconds
        container.due = container.last_end.finished_at + seconds
        if not seconds:
            self.fire(container, Event.TIMER)
            return
        minutes, rest = divmod(int(seconds), 60)
        wait = f"{minutes}m{rest}s" if minutes else f"{rest}s"
        pod = pod_reference(self.pod)
        container.reason = "CrashLoopBackOff"
        container.message = f"back-off {wait} restarting failed container={container.name} pod={pod}"
        warning = Notice("Warning", "BackOff", f"Back-off restarting failed container {container.name} in pod {pod}")
        self.notices.add_lasting([warning], container, _EACH_SYNC, self.now)

    @property
    def granted_spec(self) -> Object:
        """The pod's spec, without the resize that is pending."""
        init, regular = ([container.spec for container in group] for group in (self.init, self.regular))
        return {**self.pod["spec"], "resources": self.resources, "initContainers": init, "containers": regular}

    @property
    def _grace_seconds(self) -> int:
        seconds: int = self.pod["spec"].get("terminationGracePeriodSeconds", 30)
        return seconds

    def fire_pod(self, event: PodEvent) -> bool:
        state = POD_TRANSITIONS[self.state].get(event)
        if state is None:
            return False
        self.state = state
        if action := POD_ON_ENTRY.get(state):
            self.pod_actions.append(action)
        return True

    def fire(self, container: Container, event: Event) -> bool:
        state = TRANSITIONS[container.state].get(event)
        if state is None:
            return False
        if state not in _RETRYING or container.state not in _RETRYING:
            self.notices.end(container)
        container.state = state
        container.due = None
        container.is_resting = False
        if state is State.CREATING:
            container.created_at = self.now
        elif state is State.PRE_STOP or state is State.AWAITING_TURN:
            container.due = container.stop_by
        elif state is State.STOPPING:
            container.due = max(container.stop_by, self.now + _LEAST_GRACE_SECONDS)
        if action := ON_ENTRY.get(state):
            self.actions.append((action, container))
        return True

    def _update_containers(self) -> None:
        spec = self.pod["spec"]
        old_resources = self.resources
        if not self.pending_resize:
            self.resources = spec.get("resources", {})
        known = {container.name: container for container in self.containers}
        for wanted in (*spec.get("initContainers", ()), *spec["containers"], *spec.get("ephemeralContainers", ())):
            container = known.get(wanted["name"])
            if container is None:
                self._add_ephemeral(wanted)
                continue
            if self.pending_resize:
                wanted = {**wanted, "resources": container.spec.get("resources", {})}
            is_outdated = needs_restart(container.spec, wanted, old_resources, self.resources)
            container.spec = wanted
            if is_outdated:
                self.replace(container)

    def _add_ephemeral(self, spec: Object) -> None:
        if len(self.containers) >= MOST_CONTAINERS:
            self.notices.add(Notice("Warning", *TOO_MANY_CONTAINERS))
            return
        container = Container(spec, Role.EPHEMERAL)
        self.ephemeral.append(container)
        self.containers.append(container)

    def _start_containers(self) -> None:
        while self.initialized < len(self.init) and self.init[self.initialized].has_initialized:
            self.initialized += 1
        if self.initialized < len(self.init):
            due = self.init[: self.initialized + 1]
            is_over = due[-1].state is State.DONE
        else:
            self.was_initialized = True
            due = self._lasting
            is_over = all(container.state is State.DONE for container in self.regular)
        if is_over:
            self.stop(self._grace_seconds)
            return
        self._has_blocked_container = self._start_in_order(due)
        # A hook that hangs is a reason to add a debugging container, so it does not hold one back.
        self._start_in_order(self.ephemeral)

    def _start_in_order(self, containers: Sequence[Container]) -> bool:
        """Returns whether a container has to wait for the one before it."""
        is_blocked = False
        for container in containers:
            if container.state is State.QUEUED:
                if is_blocked:
                    return True
                self.fire(container, Event.START)
            is_blocked = is_blocked or container.holds_back_the_next
        return False

    def _restart_all(self) -> None:
        assert self.restarter
        if alive := [container for container in self._lasting if container.state in ALIVE]:
            for container in alive:
                if container.state is not State.KILLED:
                    self.notices.add(Notice("Normal", "Killing", f"Stopping container {container.name}"), container)
                    self.fire(container, Event.RESTART_ALL)
            return
        self.initialized = 0
        self.fire_pod(PodEvent.DONE)
        for container in self._lasting:
            if container.last_end:
                container.reason, container.message = RESTARTING_ALL, REMOVED_MESSAGE
                container.last_end = container.last_end._replace(
                    exit_code=137, reason=RESTARTING_ALL, message=REMOVED_MESSAGE
                )
            if container is self.restarter:
                self._back_off(container)
            else:
                container.is_outdated = container.is_unhealthy = False
                self.fire(container, Event.RESTART_ALL)
                # It may have been starting, and then its run must be released.
                self.actions.append((Action.RELEASE, container))
        self.must_be_shown = True

    def _stop_containers(self) -> None:
        for container in self.containers:
            self.stop_container(container, f"Stopping container {container.name}")
        is_next = all(each.state is State.DONE for each in self.containers if each.role is not Role.SIDECAR)
        for container in reversed(self.init):
            if is_next:
                self.fire(container, Event.TURN)
            is_next = is_next and container.state is State.DONE
        if is_next:
            for container in self.containers:
                container.is_exit_hidden = container.has_passed_startup = container.is_ready = False
            self.fire_pod(PodEvent.DONE)

    def stop_container(self, container: Container, why: str, grace_seconds: float | None = None) -> None:
        if container.state in (State.POST_START, State.RUNNING):
            self.notices.add(Notice("Normal", "Killing", why), container)
            if self.stop_by is not None:
                container.stop_by = self.stop_by
            else:
                container.stop_by = self.now + (grace_seconds or self._grace_seconds)
        self.fire(container, Event.STOP)

    def _back_off_pull(self, container: Container) -> None:
        notices = failed_pull(container.missing_image, container.message)
        self.fire(container, Event.BACK_OFF)
        container.reason = "ImagePullBackOff"
        container.message = f'Back-off pulling image "{container.missing_image}": ErrImagePull: {container.message}'
        self.notices.add_lasting(notices, container, _PULLS, self.now)

    def _back_off(self, container: Container) -> None:
        if container.is_outdated or self.now - container.started_at > _BACKOFF_RESET_SECONDS:
            container.backoff = None
        container.is_outdated = False
        container.is_unhealthy = False
        self.fire(container, Event.BACK_OFF)
        if container.backoff is None:
            self.wait_to_restart(container, 0)
        else:
            doubled = max(2 * container.backoff, FIRST_BACKOFF_SECONDS)
            self.wait_to_restart(container, min(doubled, LONGEST_BACKOFF_SECONDS))


def pod_reference(pod: Object) -> str:
    """A pod as the kubelet's messages name it."""
    metadata = pod["metadata"]
    return f"{metadata['name']}_{metadata['namespace']}({metadata['uid']})"


def _init_container(spec: Object) -> Container:
    return Container(spec, Role.SIDECAR if is_sidecar(spec) else Role.INIT)
