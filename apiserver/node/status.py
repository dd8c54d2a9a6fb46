"""A pod's status, made from its state machine. It follows `generateAPIPodStatus` in pkg/kubelet/kubelet_pods.go."""

import hashlib
from dataclasses import dataclass, field
from functools import lru_cache

from apiserver.apis.shared.pod import usage
from apiserver.apis.shared.pod.spec import can_restart_all
from apiserver.client.objects import is_deleting
from apiserver.meta import Object
from apiserver.meta.features import Features
from apiserver.meta.times import timestamp
from apiserver.meta.well_known import LARGEST_COUNT
from apiserver.node.machine import PodMachine
from apiserver.node.pod_states import PodState
from apiserver.node.restart_rules import RESTARTING_ALL
from apiserver.node.states import ALIVE, Container, Role, State, Termination

_RESIZE_PENDING = "PodResizePending"
_NEVER_RAN = {
    "exitCode": 137,
    "reason": "ContainerStatusUnknown",
    "message": "The container could not be located when the pod was terminated",
}
# The termination messages of a pod's containers have equal shares of this.
_MESSAGE_BYTES = 12 << 10


@dataclass(slots=True)
class Snapshot:
    """The part of a pod's status that the kubelet owns, at one moment."""

    fields: Object
    # By type, without timestamps. Ready has not been checked against the readiness gates yet.
    conditions: dict[str, Object]
    has_address: bool
    moment: float = field(compare=False)


def take_snapshot(machine: PodMachine, moment: float, features: Features) -> Snapshot:
    fields: Object = {
        "phase": phase_of(machine),
        "reason": "",
        "message": "",
        "startTime": timestamp(machine.started_at),
    }
    if machine.is_finished:
        fields.update(reason=machine.reason, message=machine.message)
    if machine.state is PodState.REJECTED:
        return Snapshot(fields, {}, has_address=False, moment=moment)
    fields["initContainerStatuses"] = [_container_status(machine, each) for each in machine.init]
    for name, group in (("containerStatuses", machine.regular), ("ephemeralContainerStatuses", machine.ephemeral)):
        fields[name] = [_container_status(machine, each) for each in sorted(group, key=lambda each: each.name)]
    if features.has("InPlacePodLevelResourcesVerticalScaling"):
        fields.update(_pod_resources(machine))
    # A kubelet makes the sandbox and tries the first containers in one go, and reports only after that.
    has_sandbox = any(container.shown_runs or container.reason for container in machine.containers)
    has_address = has_sandbox or machine.pod["spec"].get("hostNetwork", False)
    return Snapshot(fields, _own_conditions(machine, has_sandbox), has_address, moment)


def pod_status(pod: Object, snapshot: Snapshot) -> Object:
    """What others have written, such as their conditions, is kept."""
    status = {**pod["status"], **snapshot.fields, "observedGeneration": pod["metadata"].get("generation", 0)}
    if snapshot.conditions:
        status["conditions"] = _conditions(pod, snapshot)
    return status


def phase_of(machine: PodMachine) -> str:
    if machine.is_finished:
        return _outcome(machine)
    has_started = all(container.last_end or container.is_shown_running for container in machine.regular)
    is_initializing = any(container.role is Role.INIT and container.is_shown_running for container in machine.init)
    return "Running" if has_started and not is_initializing else "Pending"


def waiting_state(machine: PodMachine, container: Container) -> Object:
    if container.reason:
        return {"reason": container.reason, "message": container.message}
    return {"reason": "PodInitializing" if machine.init else "ContainerCreating"}


def shown_last_end(container: Container) -> Termination | None:
    """The run in its `lastState`."""
    if container.is_exit_hidden:
        return container.end_before_last
    if not _is_shown_terminated(container):
        return container.last_end
    # A kubelet keeps only the last run of a container that has ended for good.
    return None if container.state is State.DONE else container.end_before_last


def _pod_resources(machine: PodMachine) -> Object:
    pod = {"spec": machine.granted_spec, "status": {}}
    sides = {
        side: {name: str(amount) for name, amount in usage.of_pod(pod, side).items()} for side in ("requests", "limits")
    }
    return {"resources": sides, "allocatedResources": sides["requests"]}


def _outcome(machine: PodMachine) -> str:
    """The phase in which the pod will end, or "" while that is not known. Conditions show it before `phase` does."""
    if machine.reason:
        return "Failed"
    if any(each.state in ALIVE or each.is_exit_hidden for each in (*machine.init, *machine.regular)):
        return ""
    if all(container.has_succeeded for container in machine.regular):
        return "Succeeded"
    is_over = all(container.state is State.DONE for container in machine.regular)
    has_init_failed = any(container.state is State.DONE and not container.has_succeeded for container in machine.init)
    return "Failed" if is_over or has_init_failed or machine.is_finished else ""


def _is_shown_terminated(container: Container) -> bool:
    """An exit is shown until the container runs again, or has a reason to wait."""
    if container.last_end is None or container.is_shown_running:
        return False
    return container.state is State.DONE or not container.reason


def _is_ready(container: Container) -> bool:
    if container.role is Role.INIT:
        return container.has_succeeded and not container.is_exit_hidden
    is_up = container.is_shown_running and container.has_passed_startup
    return is_up and container.is_ready and container.role is not Role.EPHEMERAL


def _container_status(machine: PodMachine, container: Container) -> Object:
    spec = container.spec
    runs = container.shown_runs
    status: Object = {
        "name": container.name,
        "image": container.image or spec["image"],
        "imageID": "",
        "state": _state(machine, container),
        "ready": _is_ready(container),
        "started": container.is_shown_running and container.has_passed_startup,
        "restartCount": min(max(runs - 1, 0) + (container.reason == RESTARTING_ALL), LARGEST_COUNT),
    }
    if last_end := shown_last_end(container):
        status["lastState"] = _terminated(machine, container, last_end)
    if runs:
        status["containerID"] = _container_id(machine, container, runs - 1)
        status["imageID"] = _image_id(status["image"])
        status["resources"] = spec.get("resources", {})
    if requests := spec.get("resources", {}).get("requests"):
        status["allocatedResources"] = requests
    if "volumeMounts" in spec:
        status["volumeMounts"] = [_mount_status(mount) for mount in spec["volumeMounts"]]
    return status


def _state(machine: PodMachine, container: Container) -> Object:
    if container.is_shown_running:
        return {"running": {"startedAt": timestamp(container.started_at)}}
    if container.last_end and _is_shown_terminated(container):
        return _terminated(machine, container, container.last_end)
    has_had_its_turn = container.role is Role.REGULAR and machine.initialized == len(machine.init)
    if machine.is_finished and has_had_its_turn:
        return {"terminated": _NEVER_RAN}
    return {"waiting": waiting_state(machine, container)}


def _terminated(machine: PodMachine, container: Container, end: Termination) -> Object:
    share = _MESSAGE_BYTES // len(machine.containers)
    terminated = {
        "exitCode": end.exit_code,
        "reason": end.reason,
        "message": end.message.encode(errors="replace")[:share].decode(errors="ignore"),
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


def _own_conditions(machine: PodMachine, has_sandbox: bool) -> dict[str, Object]:
    outcome = _outcome(machine)
    containers_ready = _containers_ready(machine, outcome)
    own = {
        "PodReadyToStartContainers": {"status": str(has_sandbox and not machine.is_finished)},
        "Initialized": _initialized(machine, outcome),
        "Ready": containers_ready,
        "ContainersReady": containers_ready,
        "PodScheduled": {"status": "True"},
    }
    if any(can_restart_all(container.spec) for container in machine.containers):
        own["AllContainersRestarting"] = _all_restarting(machine, outcome)
    if machine.reason == "Evicted" and machine.is_finished:
        own["DisruptionTarget"] = {"status": "True", "reason": "TerminationByKubelet", "message": machine.message}
    if pending := machine.pending_resize:
        own[_RESIZE_PENDING] = {"status": "True", "reason": pending.reason, "message": pending.message}
    return own


def _conditions(pod: Object, snapshot: Snapshot) -> list[Object]:
    """Conditions that others have written come first, as with a real kubelet."""
    own = snapshot.conditions
    if "readinessGates" in pod["spec"] and own["Ready"]["status"] == "True":
        own = {**own, "Ready": _ready_by_readiness_gates(pod)}
    known = {each["type"]: each for each in pod["status"].get("conditions", ())}
    conditions = [each for type_, each in known.items() if type_ not in own and type_ != _RESIZE_PENDING]
    generation = pod["metadata"].get("generation", 0)
    changed_at = timestamp(snapshot.moment)
    for type_, wanted in own.items():
        before = known.get(type_, {})
        since = before.get("lastTransitionTime") if before.get("status") == wanted["status"] else None
        stamps = {"observedGeneration": generation, "lastTransitionTime": since or changed_at}
        conditions.append({"type": type_, **wanted, **stamps})
    return conditions


def _all_restarting(machine: PodMachine, outcome: str) -> Object:
    if machine.state is PodState.RESTARTING:
        message = "container exited with restart policy rule"
        return {"status": "True", "reason": "RestartAllContainersStarted", "message": message}
    return {"status": "False", "reason": {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(outcome, "")}


def _initialized(machine: PodMachine, outcome: str) -> Object:
    if outcome == "Succeeded":
        return {"status": "True", "reason": "PodCompleted"}
    incomplete = [each.name for each in machine.init[machine.initialized :] if not each.has_initialized]
    if incomplete and not machine.was_initialized:
        message = f"containers with incomplete status: [{' '.join(incomplete)}]"
        return {"status": "False", "reason": "ContainersNotInitialized", "message": message}
    return {"status": "True"}


def _containers_ready(machine: PodMachine, outcome: str) -> Object:
    if outcome == "Succeeded":
        return {"status": "False", "reason": "PodCompleted"}
    if outcome == "Failed":
        was_deleted_unstarted = is_deleting(machine.pod) and not any(container.runs for container in machine.regular)
        if not was_deleted_unstarted:
            return {"status": "False", "reason": "PodFailed"}
    lasting = [container for container in (*machine.init, *machine.regular) if container.role is not Role.INIT]
    if unready := [container.name for container in lasting if not _is_ready(container)]:
        message = f"containers with unready status: [{' '.join(unready)}]"
        return {"status": "False", "reason": "ContainersNotReady", "message": message}
    return {"status": "True"}


def _ready_by_readiness_gates(pod: Object) -> Object:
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
