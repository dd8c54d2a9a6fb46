"""The life of one container, as a table. Nothing here does I/O or reads a clock.

The rules:

1. A container is in one State. An Event moves it as TRANSITIONS says. An Event that its row lacks changes nothing,
   so a late report from a runtime is harmless.
2. Entering a State asks for the Action in ON_ENTRY. Whoever carries it out answers with reports.
3. A container has at most one timer, which entering any State cancels.
4. Whose turn it is, and whether a container that has exited starts again, are the pod's decisions: see machine.py.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from apiserver.meta import Object
from apiserver.node.reports import Exited


class TableKey(Enum):
    """Each step of a pod looks several of these up, and Enum's own hash is a function in Python."""

    __hash__ = object.__hash__


class State(TableKey):
    QUEUED = auto()  # It is not its turn yet.
    PULLING = auto()
    PULL_FAILED = auto()
    PULL_BACKOFF = auto()
    CREATING = auto()
    HELD = auto()  # It cannot be created as its spec says, and waits, as with CreateContainerConfigError.
    POST_START = auto()
    RUNNING = auto()
    PRE_STOP = auto()
    AWAITING_TURN = auto()  # It is a sidecar, and gets SIGTERM when the containers after it have ended.
    STOPPING = auto()  # It has had SIGTERM.
    KILLED = auto()  # It has had SIGKILL.
    EXITED = auto()
    BACKOFF = auto()
    DONE = auto()  # It will not run again.


class Event(TableKey):
    START = auto()
    PULLED = auto()
    PULL_FAILED = auto()
    REFUSED = auto()
    STARTED = auto()
    HOOK_DONE = auto()
    STOP = auto()
    AWAIT_TURN = auto()
    TURN = auto()
    EXITED = auto()
    BACK_OFF = auto()
    TIMER = auto()
    # It is time to try again, or what kept it from running has changed.
    RETRY = auto()
    # A rule restarts all containers of its pod. That has no hook and no grace period.
    RESTART_ALL = auto()


class Action(TableKey):
    PULL = auto()
    CREATE = auto()
    RUN_POST_START = auto()
    PROBE = auto()
    RUN_PRE_STOP = auto()
    TERMINATE = auto()
    KILL = auto()
    RELEASE = auto()


# The states in which there is a process, or something that stands in for one.
ALIVE = (State.POST_START, State.RUNNING, State.PRE_STOP, State.AWAITING_TURN, State.STOPPING, State.KILLED)
# The states in which it has been asked to start, and is not running yet.
STARTING = (State.PULLING, State.CREATING, State.POST_START)

TRANSITIONS: dict[State, dict[Event, State]] = {
    State.QUEUED: {Event.START: State.PULLING, Event.STOP: State.DONE},
    State.PULLING: {
        Event.PULLED: State.CREATING,
        Event.PULL_FAILED: State.PULL_FAILED,
        Event.REFUSED: State.HELD,
        Event.STOP: State.DONE,
    },
    State.PULL_FAILED: {Event.BACK_OFF: State.PULL_BACKOFF, Event.STOP: State.DONE},
    State.PULL_BACKOFF: {Event.RETRY: State.QUEUED, Event.STOP: State.DONE},
    State.CREATING: {
        Event.STARTED: State.POST_START,
        Event.REFUSED: State.HELD,
        Event.EXITED: State.EXITED,
        Event.RETRY: State.PULLING,
        Event.STOP: State.DONE,
    },
    State.HELD: {Event.RETRY: State.QUEUED, Event.STOP: State.DONE},
    State.POST_START: {Event.HOOK_DONE: State.RUNNING, Event.STOP: State.PRE_STOP, Event.EXITED: State.EXITED},
    State.RUNNING: {Event.STOP: State.PRE_STOP, Event.EXITED: State.EXITED},
    State.PRE_STOP: {
        Event.HOOK_DONE: State.STOPPING,
        Event.AWAIT_TURN: State.AWAITING_TURN,
        Event.TIMER: State.STOPPING,
        Event.EXITED: State.EXITED,
    },
    State.AWAITING_TURN: {Event.TURN: State.STOPPING, Event.TIMER: State.STOPPING, Event.EXITED: State.EXITED},
    State.STOPPING: {Event.TIMER: State.KILLED, Event.EXITED: State.EXITED},
    State.KILLED: {Event.EXITED: State.EXITED},
    State.EXITED: {Event.BACK_OFF: State.BACKOFF, Event.STOP: State.DONE},
    State.BACKOFF: {Event.TIMER: State.QUEUED, Event.RETRY: State.QUEUED, Event.STOP: State.DONE},
    State.DONE: {},
}

for _state, _row in TRANSITIONS.items():
    _row[Event.RESTART_ALL] = State.KILLED if _state in ALIVE else State.QUEUED

ON_ENTRY: dict[State, Action] = {
    State.PULLING: Action.PULL,
    State.CREATING: Action.CREATE,
    State.POST_START: Action.RUN_POST_START,
    State.RUNNING: Action.PROBE,
    State.PRE_STOP: Action.RUN_PRE_STOP,
    State.STOPPING: Action.TERMINATE,
    State.KILLED: Action.KILL,
    State.EXITED: Action.RELEASE,
    State.DONE: Action.RELEASE,
}


class Role(TableKey):
    INIT = auto()
    SIDECAR = auto()
    REGULAR = auto()
    EPHEMERAL = auto()


class Termination(NamedTuple):
    """How one run of a container ended."""

    exit_code: int
    reason: str
    message: str
    started_at: float
    finished_at: float
    # How many runs came before it.
    attempt: int


@dataclass(eq=False, slots=True)
class Container:
    spec: Object
    role: Role
    state: State = State.QUEUED
    # When its timer fires. Like every time here, in seconds since the epoch on the server's clock.
    due: float | None = None

    # How often it has started, or failed to.
    runs: int = 0
    # The image of its latest run. The spec may name a newer one by now.
    image: str = ""
    created_at: float = 0
    started_at: float = 0
    first_started_at: float | None = None
    # Its latest run has got past the postStart hook. Until then, the status does not show that run.
    has_passed_hook: bool = False
    hook_failure: str = ""
    has_passed_startup: bool = False
    is_ready: bool = False
    # It has exited while its pod is stopping. A kubelet reports that only once all containers have exited.
    is_exit_hidden: bool = False

    last_end: Termination | None = None
    end_before_last: Termination | None = None
    # Why it does not run, as its `waiting` state says. It stays until the next attempt has an outcome.
    reason: str = ""
    message: str = ""
    # The image that it could not pull, which may be that of a volume.
    missing_image: str = ""
    # How long it waits after its latest exit. None if its next exit is the first of a series.
    backoff: float | None = None
    # Every later run would end as its last one did, and after as long a time.
    is_predictable: bool = False
    # Its runtime has said that only a timer will take it out of its present state.
    is_resting: bool = False
    # While it is being stopped: when its grace period ends.
    stop_by: float = 0
    # It is being stopped to make way for a changed one, which starts whatever the restart policy says.
    is_outdated: bool = False
    # It is being stopped for a failed probe, which counts as a failure whatever its exit code.
    is_unhealthy: bool = False

    @property
    def name(self) -> str:
        name: str = self.spec["name"]
        return name

    @property
    def has_succeeded(self) -> bool:
        return self.state is State.DONE and self.last_end is not None and self.last_end.exit_code == 0

    @property
    def is_shown_running(self) -> bool:
        return self.is_exit_hidden or (self.has_passed_hook and self.state in ALIVE)

    @property
    def shown_runs(self) -> int:
        """How many runs its status shows. Only those have a log."""
        is_hidden = self.state in ALIVE and not self.has_passed_hook
        return self.runs - is_hidden

    @property
    def has_initialized(self) -> bool:
        """Of an init container: whether the next container may start."""
        return self.has_succeeded or (self.role is Role.SIDECAR and self.has_passed_startup)

    @property
    def holds_back_the_next(self) -> bool:
        """Whether the next container must wait for it. A script's `start_seconds` delay only this container."""
        return self.state in STARTING and (not self.is_resting or self.hook("postStart") is not None)

    def begin_run(self, now: float) -> None:
        self.runs += 1
        self.image = self.spec["image"]
        self.started_at = now
        self.has_passed_hook = False
        self.hook_failure = ""
        if self.first_started_at is None:
            self.first_started_at = now

    def end_run(self, report: Exited, now: float) -> None:
        reason = report.reason or ("Error" if report.exit_code else "Completed")
        self.end_before_last = self.last_end
        self.last_end = Termination(report.exit_code, reason, report.message, self.started_at, now, self.runs - 1)
        self.is_predictable = report.is_predictable
        if not self.is_exit_hidden:
            self.has_passed_startup = False
            self.is_ready = False

    def hook(self, name: str) -> Object | None:
        hook: Object | None = self.spec.get("lifecycle", {}).get(name)
        return hook
