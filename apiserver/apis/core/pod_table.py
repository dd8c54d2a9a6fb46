"""A pod as `kubectl get` shows it."""

from dataclasses import dataclass, field

from apiserver.apis.shared.pod.spec import is_finished, is_sidecar
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.conditions import condition, is_true
from apiserver.meta.times import age
from apiserver.registry.tables import AGE, NAME, NONE, Column, value_at


@dataclass(slots=True)
class _Progress:
    """How far a pod's containers have come."""

    # Why the init containers are not through. Empty once they are.
    obstacle: str = ""
    # The states of the containers that count: all init containers so far while those run, then sidecars and the rest.
    states: list[Object] = field(default_factory=list)
    ready_sidecars: int = 0
    has_begun: bool = False


def _sidecars(pod: Object) -> set[str]:
    return {container["name"] for container in pod["spec"].get("initContainers", ()) if is_sidecar(container)}


def _ending(end: Object) -> str:
    return end.get("reason") or (f"Signal:{end['signal']}" if "signal" in end else f"ExitCode:{end['exitCode']}")


def _is_serving(state: Object) -> bool:
    now = state["state"]
    return state["ready"] and "running" in now and "terminated" not in now and not at(now, "waiting", "reason")


def _progress(pod: Object) -> _Progress:
    progress = _Progress()
    sidecars = _sidecars(pod)
    for index, state in enumerate(pod["status"].get("initContainerStatuses", ())):
        progress.states.append(state)
        end = state["state"].get("terminated")
        waiting = at(state, "state", "waiting", "reason")
        if end and not end["exitCode"]:
            continue
        if state["name"] in sidecars and state.get("started"):
            progress.ready_sidecars += state["ready"]
            continue
        count = f"{index}/{len(pod['spec'].get('initContainers', ()))}"
        if end:
            progress.obstacle = _ending(end)
        else:
            progress.obstacle = count if waiting in (None, "PodInitializing") else waiting
        break
    if not progress.obstacle or is_true(pod, "Initialized"):
        progress.has_begun = True
        progress.states = [state for state in progress.states if state["name"] in sidecars]
        progress.states += pod["status"].get("containerStatuses", ())
    return progress


def _ready(pod: Object, _: float) -> str:
    progress = _progress(pod)
    serving = sum(map(_is_serving, pod["status"].get("containerStatuses", ()))) if progress.has_begun else 0
    return f"{progress.ready_sidecars + serving}/{len(pod['spec']['containers'] or ()) + len(_sidecars(pod))}"


def _status(pod: Object, _: float) -> str:
    status = pod["status"]
    progress = _progress(pod)
    if "deletionTimestamp" in pod["metadata"]:
        if status.get("reason") == "NodeLost":
            return "Unknown"
        if not is_finished(pod):
            return "Terminating"
    summary: str = status.get("reason") or status.get("phase", "")
    if progress.obstacle:
        summary = f"Init:{progress.obstacle}"
    elif condition(pod, "PodScheduled").get("reason") == "SchedulingGated":
        summary = "SchedulingGated"
    return _first_trouble(pod, summary) if progress.has_begun else summary


def _first_trouble(pod: Object, summary: str) -> str:
    states = pod["status"].get("containerStatuses", ())
    failure = ""
    for state in reversed(states):
        if waiting := at(state, "state", "waiting", "reason"):
            summary = waiting
        elif end := state["state"].get("terminated"):
            summary = _ending(end)
            failure = summary if end["exitCode"] else failure
    if summary != "Completed":
        return summary
    # One container is done, but that does not speak for the others.
    if not any(map(_is_serving, states)):
        return failure or summary
    return "Running" if is_true(pod, "Ready") else failure or "NotReady"


def _restarts(pod: Object, now: float) -> str:
    states = _progress(pod).states
    count = sum(state["restartCount"] for state in states)
    last = count and max(at(state, "lastState", "terminated", "finishedAt") or "" for state in states)
    return f"{count} ({age(last, now)} ago)" if last else str(count)


def _readiness_gates(pod: Object, _: float) -> str:
    gates = pod["spec"].get("readinessGates")
    if not gates:
        return NONE
    # Of two conditions of one type, the first counts.
    statuses = {each["type"]: each["status"] for each in reversed(pod["status"].get("conditions", ()))}
    return f"{sum(statuses.get(gate['conditionType']) == 'True' for gate in gates)}/{len(gates)}"


COLUMNS = (
    NAME,
    Column("Ready", _ready),
    Column("Status", _status),
    Column("Restarts", _restarts),
    AGE,
    Column("IP", value_at("status.podIP", NONE), priority=1),
    Column("Node", value_at("spec.nodeName", NONE), priority=1),
    Column("Nominated Node", value_at("status.nominatedNodeName", NONE), priority=1),
    Column("Readiness Gates", _readiness_gates, priority=1),
)
_ENDINGS = {"Succeeded": "The pod has completed successfully.", "Failed": "The pod failed."}


def row_conditions(pod: Object) -> list[Object]:
    if (phase := pod["status"].get("phase")) not in _ENDINGS:
        return []
    return [{"type": "Completed", "status": "True", "reason": phase, "message": _ENDINGS[phase]}]
