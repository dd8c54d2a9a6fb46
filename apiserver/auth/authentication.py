"""Who a request comes from. Follows Kubernetes' pkg/kubeapiserver/authenticator/config.go.

Each kind of credentials is tried in turn, and the first valid one counts. A caller with bad ones is never anonymous.
"""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from hmac import compare_digest
from typing import Protocol

from apiserver.auth.bearer import BearerTokens
from apiserver.auth.client_certificates import ClientCertificate
from apiserver.auth.credentials import Credentials
from apiserver.auth.identities import ANONYMOUS, CredentialsError
from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.meta import errors
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import ADMIN, User

_UNPADDED_BASE64 = re.compile(r"[A-Za-z0-9_-]*")
_PUBLIC_PATHS = ("healthz", "livez", "readyz", "version")


class Caller(Protocol):
    """What a request says of where it comes from."""

    @property
    def headers(self) -> Mapping[str, str]: ...
    @property
    def header_list(self) -> list[tuple[str, str]]: ...
    @property
    def client_certificate(self) -> ClientCertificate | None: ...
    @property
    def subprotocols(self) -> list[str]: ...
    @property
    def encoded_bearer_tokens(self) -> list[str]: ...


class Authenticator:
    def __init__(self, config: Config, clock: Clock, credentials: Credentials | None, bearer: BearerTokens) -> None:
        """Without `credentials` there is no authentication, and every caller is the admin."""
        self._config = config
        self._clock = clock
        self._credentials = credentials
        self._bearer = bearer
        self._admin_header = f"Bearer {credentials.admin_token}".encode() if credentials else b""

    def user_at_hand(self, caller: Caller) -> User | None:
        """The fast path, which needs no `await`: the user of a valid client certificate, or of the admin's token."""
        if not self._credentials:
            return ADMIN
        if caller.client_certificate and (user := self._by_certificate(caller, self._credentials)[0]):
            return user
        return ADMIN if compare_digest(caller.headers.get("authorization", "").encode(), self._admin_header) else None

    async def user_of(self, caller: Caller, info: RequestInfo) -> User:
        """Authenticates with any kind of credentials. Raises 401."""
        if not self._credentials:
            return ADMIN
        user, has_bad_credentials = self._by_certificate(caller, self._credentials)
        if user:
            return user
        for find_token in (_token_in_header, _token_in_subprotocol):
            try:
                if token := find_token(caller):
                    user, _ = await self._bearer.verify(token)
                    return user
            except CredentialsError:
                has_bad_credentials = True
        if has_bad_credentials or not self.admits_anonymous(info):
            raise errors.unauthorized()
        return ANONYMOUS

    def _by_certificate(self, caller: Caller, credentials: Credentials) -> tuple[User | None, bool]:
        """Returns the certificate's user if it has one, and whether the certificate is invalid."""
        certificate = caller.client_certificate
        if certificate is None:
            return None, False
        now = self._clock.now()
        is_bad = False
        if credentials.front_proxies:
            try:
                if user := credentials.front_proxies.user(certificate, caller.header_list, now):
                    return user, False
            except CredentialsError:
                is_bad = True
        try:
            return certificate.user(credentials.client_authorities, now), is_bad
        except CredentialsError:
            return None, True

    def admits_anonymous(self, info: RequestInfo) -> bool:
        authentication = self._credentials and self._credentials.authentication
        if authentication and authentication.anonymous:
            paths = [condition.path for condition in authentication.anonymous.conditions]
            return authentication.anonymous.enabled and (not paths or info.path in paths)
        if self._config.anonymous_auth is None:
            return is_public(info)
        # As on kube-apiserver, the two together would leave the server open to anyone.
        return self._config.anonymous_auth and "AlwaysAllow" not in self._config.authorization_modes


def is_public(info: RequestInfo) -> bool:
    """Health and /version, which need no rights, so that they answer while the roles cannot be read."""
    return info.verb in ("get", "head") and info.path[1:].partition("/")[0] in _PUBLIC_PATHS


def _token_in_header(caller: Caller) -> str:
    scheme, _, token = caller.headers.get("authorization", "").partition(" ")
    return token.partition(" ")[0] if scheme.lower() == "bearer" else ""


def _token_in_subprotocol(caller: Caller) -> str:
    """Raises CredentialsError."""
    encoded = caller.encoded_bearer_tokens
    if encoded in ([], [""]):
        return ""
    if len(encoded) == 1 and caller.subprotocols and _UNPADDED_BASE64.fullmatch(encoded[0]):
        with suppress(ValueError):
            return base64.urlsafe_b64decode(encoded[0] + "==").decode()
    raise CredentialsError
