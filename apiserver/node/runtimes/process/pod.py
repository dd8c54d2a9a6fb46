"""The process runtime as the kubelet sees it. For each container, it chooses between a process and a simulation.

See `node.runtimes.protocol`.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property

from apiserver.client.objects import controller_of
from apiserver.config import ImageConfig
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.node.admission import security_context
from apiserver.node.host_paths import NodeDisks
from apiserver.node.images import UNKNOWN_IMAGE, advice_for, find_image
from apiserver.node.runtimes.process.network.controllers import NetworkPolicyWarnings, ServiceProxy
from apiserver.node.runtimes.process.run import ProcessRun
from apiserver.node.runtimes.process.runtime import ProcessRuntime
from apiserver.node.runtimes.process.sandbox import PodSandbox
from apiserver.node.runtimes.process.volume_files import VolumeReclaimer
from apiserver.node.runtimes.protocol import Host, PullError, Reporter, Run
from apiserver.node.runtimes.simulated.pod import SimulatedPod
from apiserver.node.states import Container
from apiserver.node.volumes import mounts_volume

# The pytest plugin repeats what this logger says in its closing summary.
not_run_log = logging.getLogger("apiserver.not_run")
_MOST_NAMED = 1000
# The user of distroless' `nonroot` images, on which most operators are built.
_NON_ROOT = 65532
_MAP_ADVICE = "give its image an entrypoint in the image map, or give it a script with on_exec"


class ProcessPod:
    def __init__(self, pods: "ProcessPods", host: Host) -> None:
        self._pods = pods
        self._host = host
        self._images = pods.context.config.images
        advice = "give it a command, or a script with on_exec" if self._images is None else _MAP_ADVICE
        self._simulated = SimulatedPod(host, pods.context.machines, pods.disks, advice, self._map_ports)
        # For each container that has been started, whether it was a process. A new script can change that.
        self._was_process: dict[Container, bool] = {}
        self._is_closed = False

    @cached_property
    def _processes(self) -> PodSandbox:
        return PodSandbox(self._pods.runtime, self._host, self._pods.context)

    @property
    def _needs_network(self) -> bool:
        return any(self._is_process(each) or self._simulated.plan(each).ports for each in self._host.containers)

    def mount(self, volume: Object) -> None:
        users = (each for each in self._host.containers if mounts_volume(each.spec, volume))
        if "hostPath" in volume and any(map(self._is_process, users)):
            self._pods.disks.mount(self._host.pod["spec"]["nodeName"], volume["hostPath"], is_simulated=False)
        else:
            self._simulated.mount(volume)

    def start(self, report: Callable[[str], None]) -> None:
        if self._needs_network:
            self._host.spawn(self._prepare(report))
        else:
            report("")

    def pull(self, container: Container, name: str) -> ImageConfig:
        self._was_process[container] = self._is_process(container)
        if self._images is None or self._simulated.plan(container).is_scripted:
            return self._simulated.pull(container, name)
        if (image := find_image(self._images, name)) is None:
            raise PullError(advice_for(name))
        return UNKNOWN_IMAGE if image.is_simulated else image

    def create(self, container: Container, image: ImageConfig, report: Reporter) -> Run:
        if self._is_process(container):
            return ProcessRun(self._processes, self._with_user(container.spec, image), image, report)
        self._warn_if_not_run(container)
        return self._simulated.create(container, image, report)

    def adopt(self, container: Container, report: Reporter) -> Run | None:
        self._was_process[container] = self._is_process(container)
        return None if self._was_process[container] else self._simulated.adopt(container, report)

    def refresh(self) -> None:
        self._simulated.refresh()
        for container, was_process in self._was_process.items():
            if self._is_process(container) != was_process:
                self._was_process[container] = not was_process
                self._host.restart(container)
        if "_processes" in vars(self) and not self._is_closed:
            self._processes.refresh()

    def close(self) -> None:
        self._is_closed = True
        if "_processes" in vars(self):
            self._processes.close()

    async def _prepare(self, report: Callable[[str], None]) -> None:
        try:
            await self._processes.prepare()
        except OSError as error:
            report(str(error) or type(error).__name__)
        else:
            report("")

    def _map_ports(self) -> None:
        ports = self._simulated.mapped_ports
        if not self._is_closed and (ports or "_processes" in vars(self)):
            self._processes.map_ports(ports)

    def _is_process(self, container: Container) -> bool:
        """True also if the map lacks its image. The container then fails to pull, and is not simulated."""
        if self._simulated.plan(container).is_scripted:
            return False
        if self._images is None:
            return "command" in container.spec
        image = find_image(self._images, container.spec["image"])
        return image is None or not image.is_simulated

    def _with_user(self, spec: Object, image: ImageConfig) -> Object:
        """Fills in `runAsUser` from the image. If the image's user is unknown, `runAsNonRoot` gets a usual one."""
        security = security_context(self._host.pod, spec)
        if "runAsUser" in security:
            return spec
        if image.user is not None:
            ids = {"runAsUser": image.user, "runAsGroup": security.get("runAsGroup", image.group)}
            return {**spec, "securityContext": {**spec.get("securityContext", {}), **ids}}
        if not security.get("runAsNonRoot"):
            return spec
        self._host.warn_once(
            "UserAssumed",
            f"the container {spec['name']} has runAsNonRoot and no runAsUser, so it runs as the user {_NON_ROOT}: "
            "on a real node it does not start if its image's user is root",
        )
        return {**spec, "securityContext": {**spec.get("securityContext", {}), "runAsUser": _NON_ROOT}}

    def _warn_if_not_run(self, container: Container) -> None:
        """Nobody has asked for this simulation, and the pod looks as if its program had run."""
        if self._images is not None or self._simulated.plan(container).is_scripted:
            return
        image = container.spec["image"]
        why = f"is simulated, and nothing of {image} runs: it has no command"
        self._host.warn_once("Simulated", f"the container {container.name} {why}")
        pod = self._host.pod
        namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        if self._pods.note_first_warning((namespace, controller_of(pod).get("name", name), container.name, image)):
            not_run_log.warning("the container %s of the pod %s/%s %s", container.name, namespace, name, why)


class ProcessPods:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.runtime = ProcessRuntime(context.config, context.supervisor)
        self.disks = NodeDisks()
        self._named: set[tuple[str, ...]] = set()

    def controllers(self, context: Context) -> Sequence[Controller]:
        reclaimer = VolumeReclaimer(context, lambda: self.runtime.volumes)
        return [ServiceProxy(context, self.runtime.network), NetworkPolicyWarnings(context), reclaimer]

    def make_sandbox(self, host: Host) -> ProcessPod:
        return ProcessPod(self, host)

    async def close(self) -> None:
        await self.runtime.close()

    def note_first_warning(self, container: tuple[str, ...]) -> bool:
        """Returns True only the first time, so that the log names a workload's container once and not for each pod."""
        if container in self._named:
            return False
        if len(self._named) >= _MOST_NAMED:
            self._named.clear()
        self._named.add(container)
        return True
