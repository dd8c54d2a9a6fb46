"""How an extension server is reached, and how it is told who the caller is."""

import socket
import ssl
from functools import cached_property, partial
from urllib.parse import quote as escape
from urllib.parse import urlsplit

from apiserver.auth.credentials import FRONT_PROXY_NAME, FrontProxy, client_authorities, front_proxy_credentials
from apiserver.auth.keys import load_identity
from apiserver.client.network import Address, dial
from apiserver.client.outbound import CallError, trusting
from apiserver.codec import json
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.users import User
from apiserver.streams.backend import Backend, unreachable_service, unverified_tls
from apiserver.streams.handshake import Headers

_USER = "X-Remote-User"
_UID = "X-Remote-Uid"
_GROUP = "X-Remote-Group"
_EXTRA = "X-Remote-Extra-"
# Authorities whose TLS contexts are kept. Rotating a caBundle must not grow memory for ever.
_KEPT_AUTHORITIES = 64


def identity_headers(user: User) -> Headers:
    headers = [(_USER, user.name), *((_GROUP, group) for group in user.groups)]
    if user.uid:
        headers.append((_UID, user.uid))
    headers += [(_EXTRA + escape(key, safe=""), value) for key, values in user.extra.items() for value in values]
    if not all(value.isprintable() for _, value in headers):
        raise errors.bad_request("the user has a name, group or extra that cannot be passed on in a header")
    return headers


class Extensions:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._trust: dict[str | None, ssl.SSLContext] = {}

    def mapped_url(self, api_service: Object) -> str:
        """What --service gives in place of its Service, or ""."""
        service = api_service["spec"]["service"]
        return self._context.config.services.get(f"{service['namespace']}/{service['name']}", "")

    def locate(self, api_service: Object) -> tuple[Backend, str]:
        """Its extension server, and what goes before each path there. Raises ApiError."""
        service = api_service["spec"]["service"]
        host = f"{service['name']}.{service['namespace']}.svc"
        if not (mapped := self.mapped_url(api_service)):
            return Backend(partial(self._open_service, service), host, self._tls(api_service["spec"])), ""
        url = urlsplit(mapped)
        tls = self._tls(api_service["spec"]) if url.scheme == "https" else None
        try:
            address = Address(url.hostname or "", url.port or (443 if tls else 80))
        except ValueError as error:
            raise unreachable_service(f"{mapped}: {error}") from None
        return Backend(partial(dial, address), host, tls), url.path.rstrip("/")

    def authentication_settings(self) -> dict[str, str]:
        """The data of the ConfigMap from which extension servers learn whom to believe."""
        lists = {
            "requestheader-allowed-names": FRONT_PROXY_NAME,
            "requestheader-username-headers": _USER,
            "requestheader-uid-headers": _UID,
            "requestheader-group-headers": _GROUP,
            "requestheader-extra-headers-prefix": _EXTRA,
        }
        data = {key: json.encode([value]).decode() for key, value in lists.items()}
        data["requestheader-client-ca-file"] = self._front_proxy.authority_pem.decode()
        if credentials := self._context.access.credentials:
            data["client-ca-file"] = client_authorities(self._context.config, credentials).decode()
        return data

    @cached_property
    def _front_proxy(self) -> FrontProxy:
        return front_proxy_credentials(self._context.config.cert_dir)

    async def _open_service(self, reference: Object) -> socket.socket:
        namespace = reference["namespace"]
        name = reference["name"]
        port = reference["port"]
        service = await self._context.client.recent("services", name, namespace)
        if service and service["spec"]["type"] == "ExternalName":
            host = service["spec"]["externalName"]
            if host not in ("localhost", "127.0.0.1") and not self._context.config.real_nodes:
                raise unreachable_service(f"{host} is not dialled: map it with --service {namespace}/{name}=URL")
            return await dial(Address(host, port))
        network = self._context.network
        return await network.open_port(*await network.find_endpoint(namespace, name, str(port)))

    def _tls(self, spec: Object) -> ssl.SSLContext:
        bundle = None if spec.get("insecureSkipTLSVerify") else spec.get("caBundle", "")
        if bundle not in self._trust:
            if len(self._trust) >= _KEPT_AUTHORITIES:
                self._trust.clear()
            try:
                context = unverified_tls() if bundle is None else trusting(bundle)
            except CallError as error:
                raise unreachable_service(str(error)) from None
            load_identity(context, self._front_proxy.key_and_certificate_pem)
            self._trust[bundle] = context
        return self._trust[bundle]
