"""Handles logs, exec, attach, port-forward and proxy: runs admission, and calls our kubelet or a real one."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from msgspec.structs import replace

from apiserver.apis.shared.pod.spec import containers, is_finished
from apiserver.client.kubelet import Session, Stdio
from apiserver.client.network import KUBELET_PORT, Address, dial
from apiserver.context import Context
from apiserver.endpoints.connect import proxy, real_kubelet
from apiserver.endpoints.connect.logs import StatedLogs, annotated_log, log_response, read_stated
from apiserver.endpoints.connect.node_routes import NodeRoutes
from apiserver.endpoints.connect.options import command_options, connect_options, log_options
from apiserver.endpoints.connect.real_kubelet import RealKubelets
from apiserver.endpoints.messages import Request, Response
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.registry.admission import attributes_of
from apiserver.registry.calls import Call
from apiserver.streams import port_forward, remote_command
from apiserver.streams.backend import Backend, unverified_tls
from apiserver.streams.handshake import SPDY, Handshake
from apiserver.streams.websocket import V5

SUBRESOURCES = frozenset({"log", "exec", "attach", "portforward", "proxy"})


class Connecter:
    def __init__(self, context: Context, stated_logs: StatedLogs) -> None:
        """Raises StartupError."""
        self._access = context.access
        self._clock = context.clock
        self._client = context.client
        self._network = context.network
        self._stated_logs = stated_logs
        self._node_routes = NodeRoutes(context)
        self._real = RealKubelets(context.config.real_nodes) if context.config.real_nodes else None

    async def answer(self, request: Request, call: Call) -> Response:
        # Nothing is written here, and a backend may never answer. So the work ends if the client leaves.
        request.connection.phase = "streaming"
        if call.subresource == "log":
            # To Kubernetes a log is a plain GET, which admission never sees.
            return await self._log(request, call)
        options = await _admit(call, connect_options(request, call))
        if call.subresource == "proxy":
            return await self._proxy(request, call)
        # A WebSocket starts as a GET, so the filters have asked only for the right to read.
        if request.info.verb != "create" and self._access.features.has("AuthorizePodWebsocketUpgradeCreatePermission"):
            await self._access.demand(request.user, replace(request.info, verb="create"))
        pod = await self._get(call, call.name)
        if call.subresource == "portforward":
            return await self._forward_ports(request, pod, options.get("ports") or ())
        return await self._run_command(request, pod, options)

    async def _log(self, request: Request, call: Call) -> Response:
        options = log_options(request, call.name, self._clock.now())
        pod = await self._get(call, call.name)
        container = _container(pod, request.query.get("container", ""))
        kubelet = self._network.own_kubelet(pod)
        stated = self._stated_logs.find(pod, container)
        if not stated and not kubelet:
            # Our own kubelet writes the annotation into the container's log.
            stated = annotated_log(pod)
        if stated:
            chunks = read_stated(stated, options, kubelet, pod, container)
        elif kubelet:
            chunks = await kubelet.logs(pod, container, options)
        elif pod["spec"].get("nodeName"):
            backend = await self._real_kubelet(pod, verify=not request.flag("insecureSkipTLSVerifyBackend"))
            chunks = await real_kubelet.logs(backend, request, pod, container, options)
        else:
            return Response(204, content_type="")
        return log_response(request, chunks)

    async def _run_command(self, request: Request, pod: Object, options: Object) -> Response:
        container = _container(pod, options.get("container") or "")
        _require_node_and_upgrade(request, pod)
        streams = command_options(options)
        is_exec = request.info.subresource == "exec"
        command = options.get("command") or ()
        if is_exec and not command:
            raise errors.bad_request("you must specify at least one command for the container")
        if kubelet := self._network.own_kubelet(pod):
            opening = kubelet.exec(pod, container, command) if is_exec else kubelet.attach(pod, container)
            session = await _session(request, opening)
            return _upgrade(request, partial(remote_command.serve, options=streams, session=session))
        run = partial(real_kubelet.run_command, await self._real_kubelet(pod), request)
        return _upgrade(request, partial(run, pod=pod, container=container, command=command, options=streams))

    async def _forward_ports(self, request: Request, pod: Object, ports: Sequence[int]) -> Response:
        _require_node_and_upgrade(request, pod)
        if kubelet := self._network.own_kubelet(pod):
            if is_finished(pod):
                raise errors.internal(f"unable to upgrade connection: pod {pod['metadata']['name']} has ended")
            open_port = partial(kubelet.open_port, pod)
            return _upgrade(request, partial(port_forward.serve, ports=ports, open_port=open_port))
        backend = await self._real_kubelet(pod)
        return _upgrade(request, partial(real_kubelet.forward_ports, backend, request, pod=pod, ports=ports))

    async def _proxy(self, request: Request, call: Call) -> Response:
        target = proxy.Target.parse(call.name, call.resource.kind)
        is_to_kubelet = call.resource.name == "nodes" and target.port in ("", str(KUBELET_PORT))
        if is_to_kubelet and self._network.is_own_node(target.name):
            return await self._node_routes.answer(target.name, request.method, proxy.split_path(request)[1])
        return await proxy.forward(request, await self._proxy_backend(call, target))

    async def _proxy_backend(self, call: Call, target: proxy.Target) -> Backend:
        if call.resource.name == "services":
            pod, port = await self._network.find_endpoint(call.namespace, target.name, target.port)
            return proxy.pod_backend(self._network, pod, port, target.scheme)
        subject = await self._get(call, target.name)
        if call.resource.name == "pods":
            return proxy.pod_backend(self._network, subject, proxy.pod_port(subject, target), target.scheme)
        kubelet = await self._network.kubelet_address(target.name)
        port = port_forward.parse_port(target.port) if target.port else kubelet.port
        if self._real and port == kubelet.port:
            return self._real.at(kubelet, only_unicast=True)
        # Only the kubelet is shown our certificate.
        connect = partial(dial, Address(kubelet.host, port), only_unicast=True)
        return Backend(connect, kubelet.host, unverified_tls() if target.scheme == "https" else None)

    async def _real_kubelet(self, pod: Object, *, verify: bool = True) -> Backend:
        address = await self._network.kubelet_address(pod["spec"]["nodeName"])
        assert self._real, "the network gives an address only with real nodes"
        return self._real.at(address, verify=verify)

    async def _get(self, call: Call, name: str) -> Object:
        found = await self._client.get(call.resource.name, name, call.namespace)
        if found is None:
            raise errors.not_found(call.resource, name)
        return found


async def _admit(call: Call, options: Object) -> Object:
    """Returns the options as mutating webhooks have left them."""
    admission = call.collection.admission
    attributes = attributes_of(call, "CONNECT", new=options)
    await admission.mutate(attributes)
    await admission.validate(attributes)
    return attributes.new or options


async def _session(request: Request, opening: Awaitable[Session]) -> Session:
    """Kubernetes accepts a client of v5 before it asks the kubelet, so a refusal is that client's exit status."""
    try:
        return await opening
    except ApiError as error:
        if V5 not in request.headers.get("sec-websocket-protocol", ""):
            raise
        return partial(_refuse, error)


async def _refuse(error: ApiError, stdio: Stdio) -> int:
    raise error


def _upgrade(request: Request, serve: Callable[[Handshake], Awaitable[None]]) -> Response:
    return Response(101, upgrade=lambda upgrade: serve(Handshake(request.header_list, upgrade)))


def _require_node_and_upgrade(request: Request, pod: Object) -> None:
    if not pod["spec"].get("nodeName"):
        raise errors.bad_request(f"pod {pod['metadata']['name']} does not have a host assigned")
    if request.upgrade_to not in ("websocket", SPDY.lower()):
        raise errors.bad_request("Upgrade request required")


def _container(pod: Object, wanted: str) -> str:
    """The container that is named, or the pod's only one."""
    spec = pod["spec"]
    pod_name = pod["metadata"]["name"]
    names: list[str] = [container["name"] for container in containers(spec)]
    if wanted in names:
        return wanted
    if wanted:
        raise errors.bad_request(f"container {wanted} is not valid for pod {pod_name}")
    if len(spec["containers"]) == 1:
        return str(spec["containers"][0]["name"])
    raise errors.bad_request(
        f"a container name must be specified for pod {pod_name}, choose one of: [{' '.join(names)}]"
    )
