"""Logs, exec, attach and ports, for whichever runtime has the container. See `client.kubelet.Kubelet`."""

import asyncio
import os
import socket
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from functools import partial

from apiserver.client.kubelet import LogOptions, Session
from apiserver.client.objects import key_of, labels_of
from apiserver.client.protocols import Informer, Key
from apiserver.clock import real_monotonic
from apiserver.machines.container_log import ContainerLog
from apiserver.machines.state import Machines
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.well_known import SIMULATED
from apiserver.node.runtimes.protocol import Run
from apiserver.node.states import Container, State
from apiserver.node.status import shown_last_end, waiting_state
from apiserver.node.worker import PodWorker

_PULL_FAILURES = {"ErrImagePull": "image can't be pulled", "ImagePullBackOff": "trying and failing to pull image"}
_POLL_SECONDS = 0.005
# A container that takes longer to create has no process yet, and waits for something else.
_LONGEST_CREATION_SECONDS = 10


class PodStreams:
    def __init__(self, machines: Machines, workers: Mapping[Key, PodWorker], nodes: Informer) -> None:
        self._machines = machines
        self._workers = workers
        self._nodes = nodes

    def has_node(self, name: str) -> bool:
        node = self._nodes.get(name)
        return node is not None and SIMULATED in labels_of(node)

    async def logs(self, pod: Object, container: str, options: LogOptions) -> AsyncGenerator[bytes, None]:
        subject = f'container "{container}" in pod "{pod["metadata"]["name"]}"'
        worker = self._worker(pod)
        found = _container(worker, container)
        if worker is None or found is None:
            raise errors.bad_request(f"{subject} is not available")
        if options.previous:
            last_end = shown_last_end(found)
            if last_end is None:
                raise errors.bad_request(f"previous terminated {subject} not found")
            return _log(worker.run_of(found, last_end.attempt)).read(options)
        if found.shown_runs:
            return _log(worker.run_of(found, found.shown_runs - 1)).read(options)
        if found.state is State.DONE and worker.machine.initialized == len(worker.machine.init):
            raise errors.bad_request(f"{subject} is terminated")
        reason = waiting_state(worker.machine, found)["reason"]
        raise errors.bad_request(f"{subject} is waiting to start: {_PULL_FAILURES.get(reason, reason)}")

    async def exec(self, pod: Object, container: str, command: Sequence[str]) -> Session:
        run = self._running(pod, container)
        return partial(run.console.run_command, partial(run.exec, command))

    async def attach(self, pod: Object, container: str) -> Session:
        return self._running(pod, container).console.attach

    async def kill(self, pod: Object) -> None:
        worker = self._worker(pod)
        if worker is None:
            return
        # A process can be at work some time before its container is reported as started.
        victims = [each for each in worker.machine.containers if each.state is State.CREATING or worker.running(each)]
        await asyncio.gather(*(_kill(worker, container) for container in victims))

    async def open_port(self, pod: Object, port: int) -> socket.socket:
        return await self._connect(pod, port, lambda run: run.open_port(port))

    async def dial(self, pod: Object, port: int) -> socket.socket:
        return await self._connect(pod, port, lambda run: run.dial(port))

    async def _connect(
        self, pod: Object, port: int, connect: Callable[[Run], Awaitable[socket.socket]]
    ) -> socket.socket:
        """The containers of a pod share its ports, so any of them may be the one that listens."""
        worker = self._worker(pod)
        why = "no container of the pod is running"
        runs = [worker.running(container) for container in worker.machine.containers] if worker else []
        for run in filter(None, runs):
            try:
                return await connect(run)
            except OSError as error:
                why = _explanation(error)
        raise errors.unavailable(f"cannot connect to port {port} of the pod {pod['metadata']['name']}: {why}")

    def _worker(self, pod: Object) -> PodWorker | None:
        node = pod["spec"]["nodeName"]
        if self._machines.is_down(node):
            raise ApiError(500, "InternalError", f"error dialing backend: the node {node} is down")
        worker = self._workers.get(key_of(pod))
        if worker is None or worker.machine.pod["metadata"]["uid"] != pod["metadata"]["uid"]:
            return None
        return worker

    def _running(self, pod: Object, name: str) -> Run:
        worker = self._worker(pod)
        container = _container(worker, name)
        if worker and container and (run := worker.running(container)):
            return run
        raise errors.internal(f'unable to upgrade connection: container not found ("{name}")')


async def _kill(worker: PodWorker, container: Container) -> None:
    deadline = real_monotonic() + _LONGEST_CREATION_SECONDS
    while container.state is State.CREATING and real_monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
    if run := worker.running(container):
        run.kill()
        while worker.running(container) is run:
            await asyncio.sleep(_POLL_SECONDS)


def _container(worker: PodWorker | None, name: str) -> Container | None:
    return next((each for each in worker.machine.containers if each.name == name), None) if worker else None


def _log(run: Run | None) -> ContainerLog:
    if run:
        return run.console.log
    # An earlier server ran the process, and its output has gone with that server.
    log = ContainerLog()
    log.close()
    return log


def _explanation(error: OSError) -> str:
    """Without the address, which is this machine's and would mislead."""
    return os.strerror(error.errno).lower() if error.errno else str(error)
