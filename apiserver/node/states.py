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


class State(Enum):
    QUEUED = auto()  # It is not its turn yet.
    CREATING = auto()
    HELD = auto()  # It lacks its image, or something that its spec names.
    POST_START = auto()
    RUNNING = auto()
    PRE_STOP = auto()
    STOPPING = auto()  # It has had SIGTERM.
    KILLED = auto()  # It has had SIGKILL.
    EXITED = auto()
    BACKOFF = auto()
    DONE = auto()  # It will not run again.


class Event(Enum):
    START = auto()
    REFUSED = auto()
    STARTED = auto()
    HOOK_DONE = auto()
    STOP = auto()
    EXITED = auto()
    RESTART = auto()
    TIMER = auto()
    # What kept it from starting, or made it crash, has changed.
    RETRY = auto()


class Action(Enum):
    CREATE = auto()
    RUN_POST_START = auto()
    PROBE = auto()
    RUN_PRE_STOP = auto()
    TERMINATE = auto()
    KILL = auto()
    RELEASE = auto()


TRANSITIONS: dict[State, dict[Event, State]] = {
    State.QUEUED: {Event.START: State.CREATING, Event.STOP: State.DONE},
    State.CREATING: {
        Event.STARTED: State.POST_START,
        Event.REFUSED: State.HELD,
        Event.EXITED: State.EXITED,
        Event.RETRY: State.CREATING,
        Event.STOP: State.DONE,
    },
    State.HELD: {Event.RETRY: State.CREATING, Event.STOP: State.DONE},
    State.POST_START: {Event.HOOK_DONE: State.RUNNING, Event.STOP: State.PRE_STOP, Event.EXITED: State.EXITED},
    State.RUNNING: {Event.STOP: State.PRE_STOP, Event.EXITED: State.EXITED},
    State.PRE_STOP: {Event.HOOK_DONE: State.STOPPING, Event.TIMER: State.STOPPING, Event.EXITED: State.EXITED},
    State.STOPPING: {Event.TIMER: State.KILLED, Event.EXITED: State.EXITED},
    State.KILLED: {Event.EXITED: State.EXITED},
    State.EXITED: {Event.RESTART: State.BACKOFF, Event.STOP: State.DONE},
    State.BACKOFF: {Event.TIMER: State.CREATING, Event.RETRY: State.CREATING, Event.STOP: State.DONE},
    State.DONE: {},
}

ON_ENTRY: dict[State, Action] = {
    State.CREATING: Action.CREATE,
    State.POST_START: Action.RUN_POST_START,
    State.RUNNING: Action.PROBE,
    State.PRE_STOP: Action.RUN_PRE_STOP,
    State.STOPPING: Action.TERMINATE,
    State.KILLED: Action.KILL,
    State.EXITED: Action.RELEASE,
    State.DONE: Action.RELEASE,
}

# The states in which there is a process, or something that stands in for one.
ALIVE = (State.POST_START, State.RUNNING, State.PRE_STOP, State.STOPPING, State.KILLED)


class Role(Enum):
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
    # The image of its latest run, which the spec may have left behind.
    image: str = ""
    created_at: float = 0
    started_at: float = 0
    first_started_at: float | None = None
    has_passed_startup: bool = False
    is_ready: bool = False

    last_end: Termination | None = None
    end_before_last: Termination | None = None
    # While HELD: why.
    reason: str = ""
    message: str = ""
    # How long it waits after its latest exit. None if its next exit is the first of a series.
    backoff: float | None = None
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
