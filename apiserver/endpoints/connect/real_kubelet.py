"""Logs and streams of pods on real nodes, which their kubelets serve over HTTPS."""

import ssl
from collections.abc import AsyncGenerator, Sequence
from functools import partial
from urllib.parse import urlencode

from apiserver.client.kubelet import LogOptions, Stdio
from apiserver.client.network import Address, dial
from apiserver.config import RealNodesConfig, StartupError
from apiserver.endpoints.messages import Request
from apiserver.files import check_pem
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.times import timestamp
from apiserver.streams import port_forward, remote_command
from apiserver.streams.backend import Backend, unverified_tls
from apiserver.streams.handshake import Handshake, Headers, spdy_headers
from apiserver.streams.pipes import splice
from apiserver.streams.websocket import V4, V5

# All that a kubelet needs of a client's handshake. The client's credentials are not among them.
_HANDSHAKE_HEADERS = (
    "connection",
    "upgrade",
    "x-stream-protocol-version",
    "sec-websocket-key",
    "sec-websocket-version",
    "sec-websocket-protocol",
)


class RealKubelets:
    def __init__(self, config: RealNodesConfig) -> None:
        """Raises StartupError for files that cannot be used."""
        check_pem(config.ca_file, config.cert_file, config.key_file)
        self._unverified = unverified_tls()
        self._tls = self._unverified
        try:
            if config.ca_file:
                self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                self._tls.load_verify_locations(config.ca_file)
        except OSError as error:
            raise StartupError(f"cannot use {config.ca_file} as the kubelets' certificate authority: {error}") from None
        try:
            if config.cert_file:
                for context in (self._tls, self._unverified):
                    context.load_cert_chain(config.cert_file, config.key_file, password="")
        except OSError as error:
            raise StartupError(f"cannot use {config.cert_file} and {config.key_file} with kubelets: {error}") from None

    def at(self, address: Address, *, verify: bool = True, only_unicast: bool = False) -> Backend:
        connect = partial(dial, address, only_unicast=only_unicast)
        return Backend(connect, address.host, self._tls if verify else self._unverified, _unreachable)


async def logs(
    kubelet: Backend, request: Request, pod: Object, container: str, options: LogOptions
) -> AsyncGenerator[bytes, None]:
    query = {
        "follow": str(options.follow).lower(),
        "previous": str(options.previous).lower(),
        "timestamps": str(options.timestamps).lower(),
        "sinceTime": None if options.since is None else timestamp(max(options.since, 0)),
        "tailLines": options.tail_lines,
        "limitBytes": options.limit_bytes,
    }
    stated = {name: value for name, value in query.items() if value is not None}
    answer = await kubelet.request("GET", f"/containerLogs/{_path(pod)}/{container}?{urlencode(stated)}")
    request.when_answered.append(lambda _: answer.close())
    if answer.status == 200:
        return answer.chunks()
    text = await answer.text()
    if answer.status == 400:
        raise errors.bad_request(text)
    if answer.status == 404:
        raise ApiError(404, "NotFound", text)
    raise errors.internal(f"the kubelet answered {answer.status}: {text}")


async def run_command(
    kubelet: Backend,
    request: Request,
    handshake: Handshake,
    *,
    pod: Object,
    container: str,
    command: Sequence[str],
    options: remote_command.Options,
) -> None:
    """An exec or an attach."""
    flags = {"input": options.stdin, "output": options.stdout, "error": options.stderr, "tty": options.tty}
    query = [(name, "1") for name, is_set in flags.items() if is_set] + [("command", word) for word in command]
    target = f"/{request.info.subresource}/{_path(pod)}/{container}?{urlencode(query)}"
    if V5 not in handshake.websocket_protocols:
        await kubelet.pass_upgrade(handshake, request.method, target, _handshake_headers(request))
        return

    # Container runtimes do not speak v5.
    async def translate(stdio: Stdio) -> int:
        async with kubelet.upgrade("POST", target, spdy_headers(V4)) as upgraded:
            return await remote_command.call(upgraded.pipe, options, stdio)

    await remote_command.serve(handshake, options, translate)


async def forward_ports(
    kubelet: Backend, request: Request, handshake: Handshake, *, pod: Object, ports: Sequence[int]
) -> None:
    target = f"/portForward/{_path(pod)}"
    if port_forward.TUNNEL in handshake.websocket_protocols:
        async with (
            kubelet.upgrade("POST", target, spdy_headers(port_forward.PROTOCOL)) as upgraded,
            handshake.websocket([port_forward.TUNNEL]) as tunnel,
        ):
            await splice(tunnel, upgraded.pipe)
        return
    if ports:
        target += "?" + urlencode({"port": ",".join(map(str, ports))})
    await kubelet.pass_upgrade(handshake, request.method, target, _handshake_headers(request))


def _path(pod: Object) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def _handshake_headers(request: Request) -> Headers:
    return [(name, value) for name, value in request.header_list if name in _HANDSHAKE_HEADERS]


def _unreachable(why: str) -> ApiError:
    return errors.internal(f"error dialing backend: {why}")
