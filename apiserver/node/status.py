"""A pod's status, made from its state machine."""

import hashlib
from functools import lru_cache

from apiserver.client.objects import is_deleting
from apiserver.meta import Object
from apiserver.meta.times import timestamp
from apiserver.meta.well_known import LARGEST_COUNT
from apiserver.node.machine import PodMachine, pod_reference
from apiserver.node.states import Container, Role, State, Termination

_SHOWN_RUNNING = (State.RUNNING, State.PRE_STOP, State.STOPPING, State.KILLED)
_RESIZE_PENDING = "PodResizePending"
_NEVER_RAN = {
    "exitCode": 137,
    "reason": "ContainerStatusUnknown",
    "message": "The container could not be located when the pod was terminated",
}


def pod_status(machine: PodMachine, changed_at: float) -> Object:
    """What others have written, such as their conditions and the addresses, is kept."""
    pod = machine.pod
    phase = phase_of(machine)
    status = {
        **pod["status"],
        "observedGeneration": pod["metadata"].get("generation", 0),
        "phase": phase,
        "reason": machine.reason,
        "message": machine.message,
        "startTime": timestamp(machine.started_at),
        "conditions": _conditions(machine, phase, changed_at),
        "initContainerStatuses": [_container_status(machine, each) for each in machine.init],
    }
    for field, group in (("containerStatuses", machine.regular), ("ephemeralContainerStatuses", machine.ephemeral)):
        status[field] = [_container_status(machine, each) for each in sorted(group, key=lambda each: each.name)]
    return status


def phase_of(machine: PodMachine) -> str:
    if machine.is_finished:
        has_succeeded = not machine.reason and all(container.has_succeeded for container in machine.regular)
        return "Succeeded" if has_succeeded else "Failed"
    has_started = all(container.last_end or container.state in _SHOWN_RUNNING for container in machine.regular)
    return "Running" if has_started else "Pending"


def waiting_state(machine: PodMachine, container: Container) -> Object:
    if container.state is State.HELD:
        return {"reason": container.reason, "message": container.message}
    if container.state is State.BACKOFF:
        minutes, seconds = divmod(int(container.backoff or 0), 60)
        wait = f"{minutes}m{seconds}s" if minutes else f"{seconds}s"
        message = f"back-off {wait} restarting failed container={container.name} pod={pod_reference(machine.pod)}"
        return {"reason": "CrashLoopBackOff", "message": message}
    return {"reason": "PodInitializing" if machine.init else "ContainerCreating"}


def shown_last_end(container: Container) -> Termination | None:
    """The run in its `lastState`."""
    return container.end_before_last if container.state is State.DONE else container.last_end


def _is_ready(container: Container) -> bool:
    if container.role is Role.INIT:
        return container.has_succeeded
    is_up = container.state in _SHOWN_RUNNING and container.has_passed_startup
    return is_up and container.is_ready and container.role is not Role.EPHEMERAL


def _container_status(machine: PodMachine, container: Container) -> Object:
    spec = container.spec
    status: Object = {
        "name": container.name,
        "image": container.image or spec["image"],
        "imageID": "",
        "state": _state(machine, container),
        "ready": _is_ready(container),
        "started": container.state in _SHOWN_RUNNING and container.has_passed_startup,
        "restartCount": min(max(container.runs - 1, 0), LARGEST_COUNT),
    }
    if last_end := shown_last_end(container):
        status["lastState"] = _terminated(machine, container, last_end)
    if container.runs:
        status["containerID"] = _container_id(machine, container, container.runs - 1)
        status["imageID"] = _image_id(status["image"])
        status["resources"] = spec.get("resources", {})
    if requests := spec.get("resources", {}).get("requests"):
        status["allocatedResources"] = requests
    if "volumeMounts" in spec:
        status["volumeMounts"] = [_mount_status(mount) for mount in spec["volumeMounts"]]
    return status


def _state(machine: PodMachine, container: Container) -> Object:
    if container.state in _SHOWN_RUNNING:
        return {"running": {"startedAt": timestamp(container.started_at)}}
    if container.state is State.DONE and container.last_end:
        return _terminated(machine, container, container.last_end)
    has_had_its_turn = container.role is Role.REGULAR and machine.initialized == len(machine.init)
    if machine.is_finished and has_had_its_turn:
        return {"terminated": _NEVER_RAN}
    return {"waiting": waiting_state(machine, container)}


def _terminated(machine: PodMachine, container: Container, end: Termination) -> Object:
    terminated = {
        "exitCode": end.exit_code,
        "reason": end.reason,
        "message": end.message,
        "startedAt": timestamp(end.started_at),
        "finishedAt": timestamp(end.finished_at),
        "containerID": _container_id(machine, container, end.attempt),
    }
    return {"terminated": terminated}


def _mount_status(mount: Object) -> Object:
    status = {"name": mount["name"], "mountPath": mount["mountPath"]}
    if mount.get("readOnly"):
        status["readOnly"] = True
        status["recursiveReadOnly"] = "Disabled" if mount.get("recursiveReadOnly") in (None, "Disabled") else "Enabled"
    return status


def _container_id(machine: PodMachine, container: Container, attempt: int) -> str:
    identity = f"{machine.pod['metadata']['uid']}/{container.name}/{attempt}"
    return f"simulated://{hashlib.sha256(identity.encode()).hexdigest()}"


@lru_cache(maxsize=256)
def _image_id(image: str) -> str:
    name, _, digest = image.partition("@")
    registry, slash, last = name.rpartition("/")
    digest = digest or f"sha256:{hashlib.sha256(image.encode()).hexdigest()}"
    return f"{registry}{slash}{last.partition(':')[0]}@{digest}"


def _conditions(machine: PodMachine, phase: str, changed_at: float) -> list[Object]:
    """Those of others come first, as a kubelet has it."""
    pod = machine.pod
    containers_ready = _containers_ready(machine, phase)
    own = {
        "PodReadyToStartContainers": {"status": str(machine.has_sandbox and not machine.is_finished)},
        "Initialized": _initialized(machine, phase),
        "Ready": _gates_open(pod) if containers_ready["status"] == "True" else containers_ready,
        "ContainersReady": containers_ready,
        "PodScheduled": {"status": "True"},
    }
    if machine.reason == "Evicted":
        own["DisruptionTarget"] = {"status": "True", "reason": "TerminationByKubelet", "message": machine.message}
    if pending := machine.pending_resize:
        own[_RESIZE_PENDING] = {"status": "True", "reason": pending.reason, "message": pending.message}
    known = {each["type"]: each for each in pod["status"].get("conditions", ())}
    conditions = [each for type_, each in known.items() if type_ not in own and type_ != _RESIZE_PENDING]
    for type_, wanted in own.items():
        before = known.get(type_, {})
        since = before.get("lastTransitionTime") if before.get("status") == wanted["status"] else None
        stamps = {
            "observedGeneration": pod["metadata"].get("generation", 0),
            "lastTransitionTime": since or timestamp(changed_at),
        }
        conditions.append({"type": type_, **wanted, **stamps})
    return conditions


def _initialized(machine: PodMachine, phase: str) -> Object:
    if phase == "Succeeded":
        return {"status": "True", "reason": "PodCompleted"}
    if incomplete := [each.name for each in machine.init[machine.initialized :] if not each.has_succeeded]:
        message = f"containers with incomplete status: [{' '.join(incomplete)}]"
        return {"status": "False", "reason": "ContainersNotInitialized", "message": message}
    return {"status": "True"}


def _containers_ready(machine: PodMachine, phase: str) -> Object:
    if phase == "Succeeded":
        return {"status": "False", "reason": "PodCompleted"}
    was_deleted_unstarted = is_deleting(machine.pod) and not any(container.runs for container in machine.regular)
    if phase == "Failed" and not was_deleted_unstarted:
        return {"status": "False", "reason": "PodFailed"}
    lasting = [container for container in (*machine.init, *machine.regular) if container.role is not Role.INIT]
    if unready := [container.name for container in lasting if not _is_ready(container)]:
        message = f"containers with unready status: [{' '.join(unready)}]"
        return {"status": "False", "reason": "ContainersNotReady", "message": message}
    return {"status": "True"}


def _gates_open(pod: Object) -> Object:
    statuses = {each["type"]: each["status"] for each in reversed(pod["status"].get("conditions", ()))}
    closed = []
    for gate in pod["spec"].get("readinessGates", ()):
        type_ = gate["conditionType"]
        status = statuses.get(type_)
        if status is None:
            closed.append(f'the readiness gate "{type_}" has no condition')
        elif status != "True":
            closed.append(f'the readiness gate "{type_}" is {status}')
    if closed:
        return {"status": "False", "reason": "ReadinessGatesNotReady", "message": ", ".join(closed)}
    return {"status": "True"}
