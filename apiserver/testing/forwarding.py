"""A port on the test's loopback that leads into a pod, as `kubectl port-forward` does."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager

from apiserver.apis.shared.pod.spec import lasting_containers
from apiserver.client.objects import is_deleting
from apiserver.meta import Object, errors
from apiserver.meta.conditions import is_true
from apiserver.meta.errors import ApiError
from apiserver.meta.selectors import selector_text
from apiserver.server import Server
from apiserver.streams.pipes import LINGER, SocketPipe, splice
from apiserver.testing.thread import ServerThread

log = logging.getLogger(__name__)
_WORKLOADS = ("deployments", "replicasets", "statefulsets", "daemonsets", "jobs")
# Their selector is a plain map of labels.
_OLD_SELECTORS = ("services", "replicationcontrollers")


@contextmanager
def forwarded(thread: ServerThread, target: str, port: int | str, namespace: str) -> Iterator[int]:
    """Raises ApiError unless the target has a running pod."""
    __tracebackhide__ = True
    forwarder = _Forwarder(thread.server, target, port, namespace)
    local_port = thread.run(forwarder.start())
    try:
        yield local_port
    except Exception as error:
        # All that the test's client has seen is a closed connection.
        if forwarder.last_failure:
            error.add_note(forwarder.last_failure)
        raise
    finally:
        # A server that has stopped has ended the forwarder too.
        if forwarder.is_open:
            thread.run(forwarder.stop())


class _Forwarder:
    """Each connection finds its pod anew, so that the port outlasts a rollout and a restart of the server."""

    def __init__(self, server: Server, target: str, port: int | str, namespace: str) -> None:
        self._server = server
        resource, _, self._name = target.rpartition("/")
        self._resource = resource or "pods"
        self._port = int(port) if isinstance(port, str) and port.isdecimal() else port
        if not self._name:
            raise ValueError(f'{target!r} has no name: give one such as "services/web" or "pods/web-0"')
        if isinstance(self._port, int) and not 0 < self._port < 1 << 16:
            raise ValueError(f"the port {port} is not from 1 to 65535")
        self._namespace = namespace
        self._title = f"port_forward to {target}, port {port}"
        self._connections: set[asyncio.Task[None]] = set()
        self.is_open = False
        self.last_failure = ""

    async def start(self) -> int:
        await self._server.supervisor.until_idle()
        await self._destination()
        listener = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self._serving = self._server.supervisor.start_service(self._serve(listener), self._title)
        self.is_open = True
        return int(listener.sockets[0].getsockname()[1])

    async def stop(self) -> None:
        self._serving.cancel()
        await asyncio.wait([self._serving, *self._connections])

    async def _serve(self, listener: asyncio.Server) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            self.is_open = False
            listener.close()
            for connection in self._connections:
                connection.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = SocketPipe(reader, writer)
        if not self.is_open:
            client.close()
            return
        connection = self._server.supervisor.start_service(self._relay(client), self._title)
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: client.close())

    async def _relay(self, client: SocketPipe) -> None:
        try:
            connected = await self._connect()
        except ApiError as refusal:
            self.last_failure = f"{self._title}: {refusal.message}"
            log.warning("%s", self.last_failure)
            return
        with closing(await SocketPipe.of(connected)) as pod:
            await splice(client, pod, patience=LINGER)

    async def _connect(self) -> socket.socket:
        pod, port = await self._destination()
        kubelet = self._server.context.network.own_kubelet(pod)
        assert kubelet
        return await kubelet.open_port(pod, port)

    async def _destination(self) -> tuple[Object, int]:
        context = self._server.context
        resource = context.client.resource(self._resource)
        if resource.plural not in ("pods", *_OLD_SELECTORS, *_WORKLOADS):
            raise errors.bad_request(f"cannot forward to {resource.name}: give a pod, a Service or a workload")
        target = await context.client.get(resource.name, self._name, self._namespace)
        if target is None:
            raise errors.not_found(resource, self._name)
        pods = [target] if resource.plural == "pods" else await self._pods_of(target, resource.plural)
        running = [pod for pod in pods if pod["status"].get("phase") == "Running" and context.network.own_kubelet(pod)]
        if not running:
            found = ", ".join(f"{pod['metadata']['name']} is {pod['status'].get('phase')}" for pod in pods[:5])
            raise errors.unavailable(
                f"no pod of {resource.plural}/{self._name} runs on a node: {found or 'it has none'}"
            )
        pod = min(running, key=_preference)
        port = _target_port(target, self._port) if resource.plural == "services" else self._port
        return pod, _number_of(pod, port)

    async def _pods_of(self, owner: Object, plural: str) -> list[Object]:
        selector = owner["spec"].get("selector")
        if not selector:
            raise errors.bad_request(f"{plural}/{self._name} has no selector, so it leads to no pod")
        labels = selector_text({"matchLabels": selector} if plural in _OLD_SELECTORS else selector)
        return await self._server.context.client.select("pods", self._namespace, labels=labels)


def _preference(pod: Object) -> tuple[bool, bool, str]:
    return is_deleting(pod), not is_true(pod, "Ready"), pod["metadata"]["creationTimestamp"]


def _target_port(service: Object, wanted: int | str) -> int | str:
    for port in service["spec"].get("ports", ()):
        if port["protocol"] == "TCP" and wanted in (port["port"], port.get("name")):
            # kubectl takes a headless Service's port for the pod's own.
            target: int | str = port["port" if service["spec"].get("clusterIP") == "None" else "targetPort"]
            return target
    raise errors.bad_request(f"the Service {service['metadata']['name']} has no TCP port {wanted}")


def _number_of(pod: Object, wanted: int | str) -> int:
    if isinstance(wanted, int):
        return wanted
    for container in lasting_containers(pod["spec"]):
        for port in container.get("ports", ()):
            if port.get("name") == wanted and port["protocol"] == "TCP":
                return int(port["containerPort"])
    raise errors.bad_request(f"the pod {pod['metadata']['name']} has no TCP port named {wanted}")
