"""The pods on the simulated machines. They outlast a restart of the API server, and the kubelet that goes with it."""

from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.node.runtimes.protocol import Runtime
from apiserver.node.runtimes.simulated.pod import SimulatedRuntime
from apiserver.node.worker import PodWorker


class RunningPods:
    def __init__(self, context: Context) -> None:
        self.workers: dict[Key, PodWorker] = {}
        self.runtime = _runtime(context)

    async def shut_down(self) -> None:
        workers = list(self.workers.values())
        self.workers.clear()
        for worker in workers:
            worker.close()
        for worker in workers:
            await worker.wait_closed()
        await self.runtime.close()


def running_pods(context: Context) -> RunningPods:
    """Returns the pods that ran before the server's restart. At the first start there are none."""
    machines = context.machines
    if not isinstance(machines.pods, RunningPods):
        machines.pods = RunningPods(context)
    return machines.pods


def _runtime(context: Context) -> Runtime:
    if context.config.runtime == "simulated":
        return SimulatedRuntime(context.machines)
    from apiserver.node.runtimes.process.pod import ProcessPods

    return ProcessPods(context)
