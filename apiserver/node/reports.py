"""What runtimes, probes and hooks tell the state machine about a container."""

from typing import Literal, NamedTuple

Probe = Literal["startupProbe", "readinessProbe", "livenessProbe"]


class Refused(NamedTuple):
    """It cannot be created, and waits with this reason."""

    reason: str
    message: str


class Started(NamedTuple):
    pass


class Exited(NamedTuple):
    exit_code: int
    # By default Completed or Error.
    reason: str = ""
    message: str = ""


class HookDone(NamedTuple):
    hook: Literal["postStart", "preStop"]
    # Empty if it went well.
    failure: str = ""


class Probed(NamedTuple):
    """A probe has passed, or failed, as often in a row as its threshold asks."""

    probe: Probe
    has_passed: bool


class Evicted(NamedTuple):
    """The node gives up the container's whole pod."""

    message: str


class Notice(NamedTuple):
    """It changes no state, and becomes an Event of the pod."""

    type: Literal["Normal", "Warning"]
    reason: str
    message: str


Report = Refused | Started | Exited | HookDone | Probed | Evicted | Notice
