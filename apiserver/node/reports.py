"""What runtimes, probes and hooks tell the state machine about a container."""

from typing import Literal, NamedTuple

Probe = Literal["startupProbe", "readinessProbe", "livenessProbe"]
START_ERROR = "StartError"


class Refused(NamedTuple):
    """The container cannot be created, and waits with this reason. The kubelet also uses it to reject a pod."""

    reason: str
    message: str


class PullFailed(NamedTuple):
    """Its image could not be had. The pull is tried again after a back-off."""

    image: str
    message: str


class Started(NamedTuple):
    pass


class Exited(NamedTuple):
    """If no Started came first, the container started and exited at once. With START_ERROR, it never started."""

    exit_code: int
    # By default Completed or Error.
    reason: str = ""
    message: str = ""
    # Every later run will end as this one has. A jump of the clock then counts the restarts without running them.
    is_predictable: bool = False


class Resting(NamedTuple):
    """The container's current step ends only by a timer on the server's clock. So `settle` need not wait for it."""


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


class Unready(NamedTuple):
    """Its readiness probe fails with this message in every period, until a Probed says otherwise."""

    message: str


Report = Refused | PullFailed | Started | Exited | Resting | HookDone | Probed | Unready | Evicted | Notice
