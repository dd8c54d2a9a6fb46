"""The life of one pod, as a table. It follows the steps of `SyncPod` in upstream's pkg/kubelet/kubelet.go.

The rules:

1. A pod is in one PodState. A PodEvent moves it as POD_TRANSITIONS says. An event that its row lacks changes nothing.
2. Entering a state asks for the PodAction in POD_ON_ENTRY. Whoever carries it out answers with DONE or FAILED.
3. Containers start only while the pod is RUNNING. Each then pulls its image and runs, as the table in states.py says.
"""

from enum import auto

from apiserver.node.states import TableKey


class PodState(TableKey):
    ADMITTING = auto()
    REJECTED = auto()
    MOUNTING = auto()
    MOUNT_FAILED = auto()
    CREATING_SANDBOX = auto()
    SANDBOX_FAILED = auto()
    RUNNING = auto()  # Its containers take their turns. Its phase may still be Pending.
    RESTARTING = auto()  # A rule restarts all its containers, and some have yet to die.
    STOPPING = auto()
    FINISHED = auto()


class PodEvent(TableKey):
    DONE = auto()
    FAILED = auto()
    RETRY = auto()
    RESTART_ALL = auto()
    STOP = auto()


class PodAction(TableKey):
    ADMIT = auto()
    MOUNT = auto()
    CREATE_SANDBOX = auto()
    REMOVE_SANDBOX = auto()


POD_TRANSITIONS: dict[PodState, dict[PodEvent, PodState]] = {
    PodState.ADMITTING: {
        PodEvent.DONE: PodState.MOUNTING,
        PodEvent.FAILED: PodState.REJECTED,
        PodEvent.RETRY: PodState.ADMITTING,
        PodEvent.STOP: PodState.STOPPING,
    },
    PodState.REJECTED: {},
    PodState.MOUNTING: {
        PodEvent.DONE: PodState.CREATING_SANDBOX,
        PodEvent.FAILED: PodState.MOUNT_FAILED,
        PodEvent.STOP: PodState.STOPPING,
    },
    PodState.MOUNT_FAILED: {PodEvent.RETRY: PodState.MOUNTING, PodEvent.STOP: PodState.STOPPING},
    PodState.CREATING_SANDBOX: {
        PodEvent.DONE: PodState.RUNNING,
        PodEvent.FAILED: PodState.SANDBOX_FAILED,
        PodEvent.STOP: PodState.STOPPING,
    },
    PodState.SANDBOX_FAILED: {PodEvent.RETRY: PodState.CREATING_SANDBOX, PodEvent.STOP: PodState.STOPPING},
    PodState.RUNNING: {PodEvent.RESTART_ALL: PodState.RESTARTING, PodEvent.STOP: PodState.STOPPING},
    PodState.RESTARTING: {PodEvent.DONE: PodState.RUNNING, PodEvent.STOP: PodState.STOPPING},
    PodState.STOPPING: {PodEvent.DONE: PodState.FINISHED},
    PodState.FINISHED: {},
}

POD_ON_ENTRY: dict[PodState, PodAction] = {
    PodState.ADMITTING: PodAction.ADMIT,
    PodState.MOUNTING: PodAction.MOUNT,
    PodState.CREATING_SANDBOX: PodAction.CREATE_SANDBOX,
    PodState.REJECTED: PodAction.REMOVE_SANDBOX,
    PodState.FINISHED: PodAction.REMOVE_SANDBOX,
}
