"""The way into the process runtime. See `node.runtimes.protocol.Sandbox`."""

from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.meta import Object
from apiserver.node.runtimes.process.run import ProcessRun
from apiserver.node.runtimes.process.runtime import ProcessRuntime
from apiserver.node.runtimes.process.sandbox import PodSandbox
from apiserver.node.runtimes.protocol import Host, Reporter


class ProcessPod(PodSandbox):
    def create(self, container: Object, report: Reporter) -> ProcessRun:
        return ProcessRun(self, container, report)


class ProcessPods:
    def __init__(self, config: Config, clock: Clock, api_address: tuple[str, int]) -> None:
        self._runtime = ProcessRuntime(config)
        self._clock = clock
        self._api_address = api_address

    def make_sandbox(self, host: Host) -> ProcessPod:
        return ProcessPod(self._runtime, host, self._clock, self._api_address)

    async def close(self) -> None:
        await self._runtime.close()
