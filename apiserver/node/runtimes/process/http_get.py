"""The request of an HTTP probe or hook, with its redirects. It follows upstream's pkg/probe/http."""

import socket
from collections.abc import Awaitable, Callable
from contextlib import aclosing, closing
from typing import NamedTuple
from urllib.parse import SplitResult, quote, urljoin, urlsplit

from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.streams.backend import Answer, Backend, unverified_tls
from apiserver.streams.handshake import Headers

LONGEST_OUTPUT = 10 << 10
_MOST_REQUESTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
# Connects to a port of the host that the action names. Raises OSError.
Dial = Callable[[int], Awaitable[socket.socket]]


class Page(NamedTuple):
    status: int
    body: str


def url_of(action: Object, host: str, port: int) -> str:
    path = action.get("path", "").removeprefix("/")
    return f"{action.get('scheme', 'HTTP').lower()}://{host_and_port(host, port)}/{path}"


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def headers_of(action: Object, user_agent: str) -> Headers:
    """An empty value takes a usual header away."""
    given = [(each["name"].title(), each["value"]) for each in action.get("httpHeaders", ())]
    usual = {"User-Agent": user_agent, "Accept": "*/*", "Connection": "close"}
    kept = [(name, value) for name, value in given if value or name not in (*usual, "Host")]
    return [*kept, *((name, value) for name, value in usual.items() if name not in dict(given))]


async def get(url: str, headers: Headers, dial: Dial) -> Page:
    """A redirect to another host is not followed, and is itself the answer. Raises OSError and ValueError."""
    host = urlsplit(url).hostname
    for _ in range(_MOST_REQUESTS):
        with closing(await _request(urlsplit(url), headers, dial)) as answer:
            location = answer.header("Location") if answer.status in _REDIRECTS else ""
            url = urljoin(url, location)
            if not location or urlsplit(url).hostname != host:
                return Page(answer.status, await _beginning_of(answer))
        if urlsplit(location).scheme:
            # Go keeps a Host of the caller's own only for a relative redirect.
            headers = [(name, value) for name, value in headers if name != "Host"]
    raise OSError(f"stopped after {_MOST_REQUESTS} redirects")


async def _request(url: SplitResult, headers: Headers, dial: Dial) -> Answer:
    if url.scheme not in ("http", "https"):
        raise ValueError(f'unsupported protocol scheme "{url.scheme}"')
    # A kubelet does not check the certificate of what it probes.
    tls = unverified_tls() if url.scheme == "https" else None
    port = url.port or (443 if tls else 80)
    target = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe="/?&=%:@+,;$()!*'")
    if "Host" not in dict(headers):
        headers = [("Host", url.netloc), *headers]
    backend = Backend(lambda: dial(port), url.hostname or "", tls, unreachable=errors.unavailable)
    try:
        return await backend.request("GET", target, headers)
    except ApiError as error:
        raise OSError(error.message) from None


async def _beginning_of(answer: Answer) -> str:
    body = b""
    async with aclosing(answer.chunks()) as chunks:
        async for chunk in chunks:
            body += chunk
            if len(body) >= LONGEST_OUTPUT:
                break
    return body[:LONGEST_OUTPUT].decode(errors="replace")
