"""How an extension server is reached, and how it is told who the caller is."""

import socket
import ssl
from collections.abc import Sequence
from functools import cached_property, partial
from urllib.parse import quote as escape
from urllib.parse import urlsplit

from apiserver.auth.credentials import FRONT_PROXY_NAME, FrontProxy, client_authorities, front_proxy_credentials
from apiserver.auth.keys import load_identity
from apiserver.client.network import Address, dial
from apiserver.client.outbound import CallError, trusting
from apiserver.codec import json
from apiserver.config import Config, StartupError
from apiserver.context import Context
from apiserver.files import read_pem
from apiserver.meta import Object, errors
from apiserver.meta.users import User
from apiserver.streams.backend import Backend, unreachable_service, unverified_tls
from apiserver.streams.handshake import Headers

_USER = "X-Remote-User"
_UID = "X-Remote-Uid"
_GROUP = "X-Remote-Group"
_EXTRA = "X-Remote-Extra-"
_UID_KEY = "requestheader-uid-headers"
_LIST_KEYS = (
    "requestheader-allowed-names",
    "requestheader-username-headers",
    _UID_KEY,
    "requestheader-group-headers",
    "requestheader-extra-headers-prefix",
)
# Authorities whose TLS contexts are kept. Rotating a caBundle must not grow memory for ever.
_KEPT_AUTHORITIES = 64


def identity_headers(user: User, *, with_uid: bool = False) -> Headers:
    headers = [(_USER, user.name), *((_GROUP, group) for group in user.groups)]
    if user.uid and with_uid:
        headers.append((_UID, user.uid))
    for key, values in user.extra.items():
        headers += [(_EXTRA + escape(key, safe=""), value) for value in values]
    if not all(value.isprintable() for _, value in headers):
        raise errors.bad_request("the user has a name, group or extra that cannot be passed on in a header")
    return headers


class Extensions:
    def __init__(self, context: Context) -> None:
        """Raises StartupError."""
        self._context = context
        self._given_identity = _read_identity(context.config)
        self._trust: dict[str | None, ssl.SSLContext] = {}

    def headers_for(self, user: User) -> Headers:
        return identity_headers(user, with_uid=self._context.release.has("RemoteRequestHeaderUID"))

    def mapped_url(self, api_service: Object) -> str:
        """What --service gives in place of its Service, or ""."""
        service = api_service["spec"]["service"]
        return self._context.config.services.get(f"{service['namespace']}/{service['name']}", "")

    def locate(self, api_service: Object) -> tuple[Backend, str]:
        """Returns the APIService's extension server, and the path prefix of requests to it. Raises ApiError."""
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
        """The data of the ConfigMap extension-apiserver-authentication: the CAs and headers to trust."""
        config = self._context.config
        data = {}
        if given := config.request_header:
            lists = (given.allowed_names, given.username_headers, given.uid_headers, given.group_headers)
            data = self._published(read_pem(given.client_ca_file), *lists, given.extra_headers_prefix)
        elif not self._given_identity:
            own = ([FRONT_PROXY_NAME], [_USER], [_UID], [_GROUP], [_EXTRA])
            data = self._published(self._front_proxy.authority_pem, *own)
        if credentials := self._context.access.credentials:
            data["client-ca-file"] = client_authorities(config, credentials).decode()
        return data

    def _published(self, authority_pem: bytes, *lists: Sequence[str]) -> dict[str, str]:
        data = {key: json.encode(list(items)).decode() for key, items in zip(_LIST_KEYS, lists, strict=True)}
        if data[_UID_KEY] == "[]" or not self._context.release.has("RemoteRequestHeaderUID"):
            del data[_UID_KEY]
        return {**data, "requestheader-client-ca-file": authority_pem.decode("ascii", "ignore")}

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
            if self._given_identity:
                load_identity(context, self._given_identity)
            elif not self._context.config.request_header:
                load_identity(context, self._front_proxy.key_and_certificate_pem)
            self._trust[bundle] = context
        return self._trust[bundle]


def _read_identity(config: Config) -> bytes:
    """The key and the certificate of the --proxy-client-* flags, in PEM. Raises StartupError."""
    certificate, key = config.proxy_client_cert_file, config.proxy_client_key_file
    if not (certificate and key):
        return b""
    pem = read_pem(key) + b"\n" + read_pem(certificate)
    try:
        load_identity(unverified_tls(), pem)
    except ssl.SSLError:
        raise StartupError(f"cannot use {certificate} and {key}: they are not a PEM certificate and its key") from None
    return pem
