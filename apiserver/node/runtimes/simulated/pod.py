"""The simulated runtime, and its sandbox for one pod. They implement `node.runtimes.protocol`."""

from collections.abc import Callable, Sequence

from apiserver.config import ImageConfig
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.machines.state import Machines
from apiserver.meta import Object
from apiserver.node.host_paths import NodeDisks
from apiserver.node.images import UNKNOWN_IMAGE
from apiserver.node.plans import Plan, plan_for
from apiserver.node.runtimes.protocol import Host, PullError, Reporter
from apiserver.node.runtimes.simulated.run import SimulatedRun
from apiserver.node.sources import ConfigError
from apiserver.node.states import Container, State
from apiserver.node.volumes import mounts_volume

# The run that is starting, and the two whose logs are kept.
_RUNS_KEPT = 3
_WAITING = (State.HELD, State.PULL_BACKOFF, State.BACKOFF, State.QUEUED)


class SimulatedPod:
    def __init__(
        self,
        host: Host,
        machines: Machines,
        disks: NodeDisks,
        exec_advice: str = "give it a script with on_exec, or use --runtime process",
        on_ports: Callable[[], None] | None = None,
    ) -> None:
        """`on_ports` is called when `mapped_ports` may have changed."""
        self.host = host
        self.exec_advice = exec_advice
        self._on_ports = on_ports
        self._scripts = machines.scripts
        self._disks = disks
        self._plans: dict[Container, Plan] = {}
        self._runs: dict[Container, list[SimulatedRun]] = {}

    def plan(self, container: Container) -> Plan:
        if container not in self._plans:
            self._plans[container] = self._new_plan(container)
        return self._plans[container]

    def mount(self, volume: Object) -> None:
        if "hostPath" not in volume:
            return
        try:
            self._disks.mount(self.host.pod["spec"]["nodeName"], volume["hostPath"], is_simulated=True)
        except ConfigError:
            # A script says what its container does, whatever the node has.
            users = [each for each in self.host.containers if mounts_volume(each.spec, volume)]
            if not all(self.plan(each).is_scripted for each in users):
                raise

    def start(self, report: Callable[[str], None]) -> None:
        report("")

    def pull(self, container: Container, name: str) -> ImageConfig:
        plan = self.plan(container)
        if plan.fails_to_pull:
            raise PullError(plan.message or "not found", "" if plan.reason == "ImagePullBackOff" else plan.reason)
        return UNKNOWN_IMAGE

    def create(self, container: Container, image: ImageConfig, report: Reporter) -> SimulatedRun:
        for variable in container.spec.get("env", ()):
            if "fileKeyRef" in variable.get("valueFrom", ()):
                why = f"the container {container.name} is simulated, so its volumes have no files"
                self.host.warn_once("Unsupported", f"the fileKeyRef of {variable['name']} is not read: {why}")
        run = SimulatedRun(self, container, self.plan(container), report)
        self._runs[container] = [*self._runs.get(container, ()), run][-_RUNS_KEPT:]
        return run

    def adopt(self, container: Container, report: Reporter) -> SimulatedRun | None:
        if self.plan(container).main:
            return None
        run = self.create(container, UNKNOWN_IMAGE, report)
        run.adopt()
        return run

    def refresh(self) -> None:
        for container, old in list(self._plans.items()):
            plan = self._new_plan(container)
            if plan != old:
                self._plans[container] = plan
                self._apply_new_plan(container, old, plan)

    def close(self) -> None:
        """There is nothing to free besides the runs, which are released already."""

    def ports_changed(self) -> None:
        if self._on_ports:
            self._on_ports()

    @property
    def mapped_ports(self) -> dict[int, int]:
        """From a port of a container that runs now to a port on this machine's loopback."""
        return {port: to for runs in self._runs.values() for port, to in runs[-1].mapped_ports.items()}

    def _new_plan(self, container: Container) -> Plan:
        try:
            return plan_for(self.host.pod, container, self._scripts.values())
        except ValueError:
            # The kubelet reports the invalid annotation. Until it is corrected, the container keeps its plan.
            return self._plans.get(container) or Plan("run")

    def _apply_new_plan(self, container: Container, old: Plan, plan: Plan) -> None:
        if plan.main is not old.main or (plan.fails_to_pull and not old.fails_to_pull):
            self.host.restart(container)
            return
        for run in self._runs.get(container, ()):
            run.replan(plan)
        if container.state in _WAITING and (plan.fate != old.fate or plan.is_scripted > old.is_scripted):
            self.host.retry(container)


class SimulatedRuntime:
    def __init__(self, machines: Machines) -> None:
        self._machines = machines
        self._disks = NodeDisks()

    def controllers(self, context: Context) -> Sequence[Controller]:
        return ()

    def make_sandbox(self, host: Host) -> SimulatedPod:
        return SimulatedPod(host, self._machines, self._disks)

    async def close(self) -> None:
        """It holds nothing of this machine's."""
