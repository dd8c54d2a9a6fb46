"""Calls webhooks, and fetches the keys of token issuers."""

import asyncio
import base64
import posixpath
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from apiserver.client.connector import check_client_hooks
from apiserver.client.network import Endpoint, Network
from apiserver.client.service_connector import service_connector
from apiserver.codec import DecodeError, json
from apiserver.config import Config
from apiserver.meta import Object
from apiserver.meta.errors import ApiError

# A conversion answers with a whole list of objects, so this is well above the limit on one.
LARGEST_ANSWER = 64 << 20
# Authorities whose TLS contexts are kept. Rotating a caBundle must not grow memory for ever.
_KEPT_AUTHORITIES = 64
_LOOPBACK = "127.0.0.1"
_HEADERS = {"Content-Type": "application/json", "Accept": "application/json", "User-Agent": "kube-apiserver-admission"}


class CallError(Exception):
    """The webhook gave no usable answer. The message holds nothing of what was sent or received."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        # Of the HTTP response, if there was one.
        self.status = status


class Destination(NamedTuple):
    """A server as a kubeconfig describes it."""

    url: str
    tls: ssl.SSLContext
    server_name: str | None
    headers: dict[str, str]


def trusting(bundle: str) -> ssl.SSLContext:
    """Trusts a caBundle, or the system's authorities if it is empty. Raises CallError."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Go's rules: any certificate in the bundle is an anchor, and a common name is no host name.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    try:
        if bundle:
            context.load_verify_locations(cadata=base64.b64decode(bundle).decode("ascii", "ignore"))
        else:
            context.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise CallError("the caBundle holds no PEM certificate") from None
    return context


class Outbound:
    def __init__(self, config: Config, network: Network) -> None:
        check_client_hooks()
        self._network = network
        self._services = config.services
        self._session: aiohttp.ClientSession | None = None
        self._trust: dict[str, ssl.SSLContext] = {}
        # Services whose certificates last named only their hosts. To try the other name first costs a handshake.
        self._known_by_host: set[str] = set()

    async def post(self, client_config: Object, payload: Object, timeout: float) -> Object:
        """The JSON object with which the webhook answers. Raises CallError."""
        url, service_name, endpoint = await self._locate(client_config)
        url += f"?timeout={timeout:g}s"
        trust = self._trusting(client_config.get("caBundle") or "")
        body = json.encode(payload)
        shown = url.replace(_LOOPBACK, service_name, 1) if endpoint and service_name else url
        async with _calling(shown, timeout):
            if not service_name:
                return await self._exchange(url, body, trust, None, endpoint)
            # A certificate made for running locally names the host, not the Service. Either name will do.
            first, second = (None, service_name) if service_name in self._known_by_host else (service_name, None)
            try:
                return await self._exchange(url, body, trust, first, endpoint)
            except aiohttp.ClientConnectorCertificateError:
                self._known_by_host.discard(service_name)
                answer = await self._exchange(url, body, trust, second, endpoint)
                if second is None:
                    self._known_by_host.add(service_name)
                return answer

    async def post_to(self, destination: Destination, body: bytes, timeout: float) -> Object:
        """The JSON object with which it answers. Raises CallError."""
        url, tls, server_name, headers = destination
        async with _calling(url, timeout):
            with_timeout = str(URL(url).update_query(timeout=f"{timeout:g}s"))
            return await self._send(self._shared_session(), with_timeout, body, tls, server_name, headers)

    async def get(self, url: str, authorities: str, timeout: float) -> Object:
        """The JSON object at a URL. `authorities` is PEM, or empty for those of the system. Raises CallError."""
        trust = self._trusting(base64.b64encode(authorities.encode()).decode())
        async with _calling(url, timeout):
            return await self._exchange(url, None, trust, None, None)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _locate(self, client_config: Object) -> tuple[str, str | None, Endpoint | None]:
        """The URL, for a Service over TLS the name that it would have in a cluster, and the pod if one answers."""
        service = client_config.get("service")
        if not service:
            url = client_config.get("url") or ""
            try:
                cleaned, host, port = _parsed(url)
                # The cluster's addresses are not on this machine's network, where they may belong to someone else.
                return cleaned, None, await self._network.find_endpoint_at(host, port)
            except (ApiError, ValueError) as error:
                raise CallError(f"cannot reach {urlsplit(url).netloc}: {error}") from None
        key = f"{service['namespace']}/{service['name']}"
        name = f"{service['name']}.{service['namespace']}.svc"
        path = _cleaned(service.get("path") or "")
        if key in self._services:
            url = self._services[key].rstrip("/") + path
            return url, name if urlsplit(url).scheme == "https" else None, None
        port = service.get("port") or 443
        try:
            endpoint = await self._network.find_endpoint(service["namespace"], service["name"], str(port))
        except ApiError as error:
            raise CallError(
                f"cannot reach the service {key}: {error.message}; run its pod, or map it with --service {key}=URL"
            ) from None
        # The connection goes to the pod. The host is only the second name that its certificate may have.
        return f"https://{_LOOPBACK}:{port}{path}", name, endpoint

    def _trusting(self, bundle: str) -> ssl.SSLContext:
        if bundle not in self._trust:
            context = trusting(bundle)
            if len(self._trust) >= _KEPT_AUTHORITIES:
                del self._trust[next(iter(self._trust))]
            self._trust[bundle] = context
        return self._trust[bundle]

    async def _exchange(
        self, url: str, body: bytes | None, trust: ssl.SSLContext, server_name: str | None, endpoint: Endpoint | None
    ) -> Object:
        if endpoint:
            async with _new_session(service_connector(self._network, endpoint)) as session:
                return await self._send(session, url, body, trust, server_name)
        return await self._send(self._shared_session(), url, body, trust, server_name)

    def _shared_session(self) -> aiohttp.ClientSession:
        if self._session is None:
            # No cap on connections: a webhook that hangs must not use up those of the others.
            self._session = _new_session(aiohttp.TCPConnector(limit=0))
        return self._session

    @staticmethod
    async def _send(
        session: aiohttp.ClientSession,
        url: str,
        body: bytes | None,
        trust: ssl.SSLContext,
        server_name: str | None,
        headers: dict[str, str] | None = None,
    ) -> Object:
        method = "GET" if body is None else "POST"
        request = session.request(
            method, url, data=body, headers=headers, ssl=trust, server_hostname=server_name, allow_redirects=False
        )
        async with request as response:
            if not 200 <= response.status <= 206:
                raise CallError(f"{url} answered with status {response.status}", response.status)
            received = bytearray()
            async for chunk in response.content.iter_any():
                received += chunk
                if len(received) > LARGEST_ANSWER:
                    raise CallError(f"the answer from {url} is over {LARGEST_ANSWER} bytes")
        try:
            answer = json.decode(bytes(received))
        except DecodeError:
            answer = None
        if not isinstance(answer, dict):
            raise CallError(f"the answer from {url} is not a JSON object")
        return answer


@lru_cache(maxsize=256)
def _parsed(url: str) -> tuple[str, str, int]:
    """The URL to call, its host and its port. Raises ValueError."""
    parts = urlsplit(url)
    return parts._replace(path=_cleaned(parts.path)).geturl(), parts.hostname or "", parts.port or 443


def _cleaned(path: str) -> str:
    """Without doubled and trailing slashes, as Kubernetes calls it. envtest writes URLs that rely on this."""
    return posixpath.normpath("/" + path.lstrip("/"))


@asynccontextmanager
async def _calling(url: str, timeout: float) -> AsyncIterator[None]:
    """Bounds a call's time, and turns each way in which it can fail into a CallError."""
    try:
        async with asyncio.timeout(timeout):
            yield
    except TimeoutError:
        raise CallError(f"no answer from {url}: context deadline exceeded") from None
    except aiohttp.ClientResponseError:
        raise CallError(f"the answer from {url} is not HTTP") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        why = error if isinstance(error, OSError) else type(error).__name__
        raise CallError(f"cannot call {url}: {why}") from None


def _new_session(connector: aiohttp.BaseConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        headers=_HEADERS,
        skip_auto_headers=("Accept-Encoding",),
        auto_decompress=False,
        # uvloop drops what it has buffered if the peer closes while reading is paused, so it never is.
        read_bufsize=LARGEST_ANSWER,
        trust_env=False,
        # Each call has a deadline of its own, so aiohttp need not set its timers.
        timeout=aiohttp.ClientTimeout(),
    )
