"""The way into the process runtime. See `node.runtimes.protocol.Sandbox`."""

from apiserver.context import Context
from apiserver.meta import Object
from apiserver.node.runtimes.process.run import ProcessRun
from apiserver.node.runtimes.process.runtime import ProcessRuntime
from apiserver.node.runtimes.process.sandbox import PodSandbox
from apiserver.node.runtimes.protocol import Host, Reporter, SandboxFactory


class ProcessPod(PodSandbox):
    def create(self, container: Object, report: Reporter) -> ProcessRun:
        return ProcessRun(self, container, report)


def process_sandboxes(context: Context) -> SandboxFactory:
    """The runtime stays with the machines, so that processes outlast a restart of the API server."""
    machines = context.machines
    clock = context.clock
    if machines.runtime is None:
        machines.runtime = ProcessRuntime(context.config)
    runtime: ProcessRuntime = machines.runtime

    def make(host: Host) -> ProcessPod:
        return ProcessPod(runtime, host, clock, machines.api_address)

    return make
