"""The real kube-controller-manager and kube-scheduler, as clients of a server. They listen on no port."""

import re
from contextlib import ExitStack, contextmanager

from tests.support.programs import program
from tests.support.reference import child

# No kubelet renews a node's lease here, so the node lifecycle controller would taint every node and evict its pods.
CONTROLLERS = "*,-node-lifecycle-controller"
_COMPLAINT = re.compile(r"^[EF]\d{4} [\d:.]+ +\d+ (.*)$", re.MULTILINE)


class ControlPlane:
    def __init__(self, folder, processes):
        self._folder, self._processes = folder, processes

    @property
    def pids(self):
        return [process.pid for process in self._processes.values()]

    def log(self, name):
        return (self._folder / f"{name}.log").read_text(errors="replace")

    def check_running(self):
        for name, process in self._processes.items():
            assert process.poll() is None, f"{name} has ended:\n{self.log(name)[-3000:]}"

    def errors(self):
        """What the programs have logged as errors, less the time and the process id."""
        return [line for name in self._processes for line in _COMPLAINT.findall(self.log(name))]


@contextmanager
def control_plane(
    kubeconfig, folder, *, controllers=CONTROLLERS, scheduler=True, leader_elect=False, own_names=None, qps=500
):
    """Runs both programs for the block, with their logs in `folder`. It does not wait for them to start work.

    With `own_names`, which gives a kubeconfig for a user's name, each has only the rights of its default roles.
    """
    common = [f"--kubeconfig={kubeconfig}", f"--leader-elect={str(leader_elect).lower()}", "--secure-port=0"]
    common += [f"--kube-api-qps={qps}", f"--kube-api-burst={2 * qps}"]
    commands = {"kube-controller-manager": [*common, f"--controllers={controllers}"]}
    if scheduler:
        commands["kube-scheduler"] = common
    if own_names:
        commands = {name: [*flags, f"--kubeconfig={own_names(f'system:{name}')}"] for name, flags in commands.items()}
        commands["kube-controller-manager"].append("--use-service-account-credentials")
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(child([program(name), *flags], folder / f"{name}.log"))
            for name, flags in commands.items()
        }
        yield ControlPlane(folder, processes)


async def add_node(api, name, **labels):
    """A node that the scheduler will use: ready, roomy and without the taint that admission gives a new one."""
    room = {"cpu": "64", "memory": "256Gi", "pods": "500"}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    metadata = {"name": name, "labels": {"kubernetes.io/hostname": name, **labels}}
    await api.post("/api/v1/nodes", {"metadata": metadata, "status": status})
    return await api.patch(f"/api/v1/nodes/{name}", {"spec": {"taints": None}})
