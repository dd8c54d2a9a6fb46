"""The pods on the simulated machines. They outlast a restart of the API server, and the kubelet that goes with it."""

from collections.abc import Awaitable, Callable

from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.node.runtimes.protocol import SandboxFactory
from apiserver.node.worker import PodWorker


class RunningPods:
    def __init__(self, context: Context) -> None:
        self.workers: dict[Key, PodWorker] = {}
        # Both are None while every container is simulated.
        self.make_sandbox: SandboxFactory | None = None
        self._close_runtime: Callable[[], Awaitable[None]] | None = None
        if context.config.runtime == "process":
            from apiserver.node.runtimes.process.pod import ProcessPods

            runtime = ProcessPods(context.config, context.clock, context.machines.api_address)
            self.make_sandbox = runtime.make_sandbox
            self._close_runtime = runtime.close

    async def shut_down(self) -> None:
        workers = list(self.workers.values())
        self.workers.clear()
        for worker in workers:
            worker.close()
        for worker in workers:
            await worker.wait_closed()
        if self._close_runtime:
            await self._close_runtime()


def running_pods(context: Context) -> RunningPods:
    """Those that an earlier kubelet of this server has left on the machines, or none yet."""
    machines = context.machines
    if not isinstance(machines.pods, RunningPods):
        machines.pods = RunningPods(context)
    return machines.pods
