"""The proxy subresource of pods, Services and nodes: any HTTP request, sent on under the server's own path."""

import re
from collections.abc import AsyncGenerator
from functools import partial
from socket import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from apiserver.client.network import Network
from apiserver.endpoints.messages import TOKEN_SUBPROTOCOL, Request, Response
from apiserver.endpoints.upgrades import until_client_has_left
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote
from apiserver.streams.backend import Answer, Backend, unreachable_service, unverified_tls
from apiserver.streams.handshake import Handshake, Headers
from apiserver.streams.pipes import running
from apiserver.streams.port_forward import parse_port

_HOP_BY_HOP = ("connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade")
# Who the caller is must not reach a pod.
_WITHHELD = ("authorization", "proxy-authorization", "impersonate-", "x-remote-", "x-forwarded-", "expect")
# A longer page is passed on with its links as they are.
_LARGEST_REWRITTEN_PAGE = 1 << 20
_TAG = re.compile(rb"<[a-zA-Z][^<>]*>")
_ABSOLUTE_LINK = re.compile(rb"""(\s(?:href|src|action|formaction|poster|cite|data)=["']?)/(?!/)""", re.IGNORECASE)


class Target(NamedTuple):
    """A name in a proxy's path: NAME, NAME:PORT or SCHEME:NAME:PORT."""

    scheme: str
    name: str
    port: str

    @classmethod
    def parse(cls, text: str, kind: str) -> "Target":
        parts = text.split(":")
        if len(parts) == 1:
            parts.append("")
        if len(parts) == 2:
            parts.insert(0, "")
        if len(parts) != 3 or parts[0] not in ("", "http", "https") or not parts[1]:
            raise errors.bad_request(f"invalid {kind.lower()} request {quote(text)}")
        return cls(*parts)


def pod_port(pod: Object, target: Target) -> int:
    """The port that is named, or the pod's first, or the scheme's."""
    if target.port:
        return parse_port(target.port)
    for container in pod["spec"]["containers"]:
        for port in container.get("ports", ()):
            return int(port["containerPort"])
    return 443 if target.scheme == "https" else 80


def pod_backend(network: Network, pod: Object, port: int, scheme: str) -> Backend:
    async def connect() -> socket:
        try:
            return await network.open_port(pod, port)
        except ApiError as refusal:
            if network.own_kubelet(pod):
                raise unreachable_service(refusal.message) from None
            raise

    return Backend(connect, pod["metadata"]["name"], unverified_tls() if scheme == "https" else None)


def split_path(request: Request) -> tuple[str, str]:
    """The path up to /proxy, and what follows it. Both are as the client escaped them."""
    own_segments = 7 if request.info.namespace else 5  # api/v1/[namespaces/NAMESPACE/]RESOURCE/NAME/proxy
    path = request.http.rel_url.raw_path
    prefix = "/" + "/".join(path.lstrip("/").split("/")[:own_segments])
    return prefix, path.partition(prefix)[2]


async def forward(request: Request, backend: Backend) -> Response:
    prefix, path = split_path(request)
    query = "".join(request.target.partition("?")[1:])
    if not path and request.method in ("GET", "HEAD") and not request.upgrade_to:
        # Relative links on the page work only below a slash.
        return Response(301, content_type="", headers=[("Location", f"{prefix}/{query}")])
    target = (path or "/") + query
    headers = request_headers(request)
    if request.upgrade_to:
        headers = [*headers, ("Connection", "Upgrade"), ("Upgrade", request.headers["upgrade"])]
        passing = partial(backend.pass_upgrade, method=request.method, target=target, headers=headers)
        return Response(101, upgrade=lambda upgrade: passing(Handshake(request.header_list, upgrade)))
    body = request.http.content.iter_any() if request.http.can_read_body else None
    # A body that the backend does not take keeps the client's connection from being read.
    async with running(until_client_has_left(request.connection)):
        answer = await backend.request(request.method, target, headers, body)
    request.when_answered.append(lambda _: answer.close())
    return _response(answer, prefix)


def request_headers(request: Request) -> Headers:
    headers = []
    for name, value in end_to_end(request.header_list):
        if name == "sec-websocket-protocol":
            value = ", ".join(each.strip() for each in value.split(",") if TOKEN_SUBPROTOCOL not in each)
        if value and not name.startswith(_WITHHELD) and name not in request.identity_headers:
            headers.append((name.title(), value))
    hops = [request.headers.get("x-forwarded-for"), request.http.remote]
    return [
        *headers,
        ("X-Forwarded-For", ", ".join(filter(None, hops))),
        ("X-Forwarded-Uri", request.target.partition("?")[0]),
    ]


def end_to_end(headers: Headers) -> Headers:
    named = ",".join(value for name, value in headers if name.lower() == "connection")
    dropped = {*_HOP_BY_HOP, *(name.strip() for name in named.lower().split(","))}
    return [(name, value) for name, value in headers if name.lower() not in dropped]


def _response(answer: Answer, prefix: str) -> Response:
    is_page = answer.header("Content-Type").startswith("text/html") and not answer.header("Content-Encoding")
    headers = []
    for name, value in end_to_end(answer.headers):
        if name.lower() == "location":
            value = _relocated(value, prefix)
        if not (is_page and name.lower() == "content-length"):
            headers.append((name, value))
    chunks = _with_links_below(prefix, answer.chunks()) if is_page else answer.chunks()
    return Response(answer.status, content_type="", headers=headers, chunks=chunks)


def _relocated(location: str, prefix: str) -> str:
    is_absolute_path = location.startswith("/") and not location.startswith("//")
    if is_absolute_path and not urlsplit(location).path.startswith(prefix):
        return prefix + location
    return location


async def _with_links_below(prefix: str, chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    page = bytearray()
    async for chunk in chunks:
        page += chunk
        if len(page) > _LARGEST_REWRITTEN_PAGE:
            yield bytes(page)
            async for rest in chunks:
                yield rest
            return
    below = prefix.encode() + b"/"

    def rewrite_link(link: re.Match[bytes]) -> bytes:
        is_below_already = link.string.startswith(below, link.end(1))
        return link[0] if is_below_already else link[1] + below

    yield _TAG.sub(lambda tag: _ABSOLUTE_LINK.sub(rewrite_link, tag[0]), bytes(page))
