"""Decides who a request comes from, and whether it may go ahead."""

import ssl
from collections.abc import Iterable, Mapping
from functools import lru_cache
from hmac import compare_digest
from typing import Protocol

from apiserver.auth.credentials import Credentials
from apiserver.auth.identities import ANONYMOUS, account_username, with_implied_group
from apiserver.auth.policy_rules import full_resource, is_for_path
from apiserver.auth.rbac import Rbac
from apiserver.auth.tokens import TokenError, Tokens
from apiserver.auth.usage import Usage
from apiserver.catalog.resources import Resource
from apiserver.client.protocols import Client, Informers
from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import ADMIN, MASTERS, User

_PUBLIC_PATHS = ("healthz", "livez", "readyz", "version")
_epoch_seconds = lru_cache(maxsize=256)(ssl.cert_time_to_seconds)


class Caller(Protocol):
    """What a request says of where it comes from."""

    @property
    def headers(self) -> Mapping[str, str]: ...
    def peer_certificate(self) -> Object | None: ...


class Access:
    def __init__(
        self,
        config: Config,
        clock: Clock,
        credentials: Credentials | None,
        client: Client,
        informers: Informers,
        usage: Usage | None = None,
    ) -> None:
        """Without credentials nobody signs in, and every caller is the admin."""
        self.credentials, self._clock, self._client = credentials, clock, client
        self.tokens, self.rbac = Tokens(clock, credentials, client), Rbac(informers)
        self._usage = usage
        self._admin_header = f"Bearer {credentials.admin_token}".encode() if credentials else b""

    async def authenticate(self, caller: Caller, info: RequestInfo) -> User:
        """Who sent a request. Raises 401."""
        headers = caller.headers
        if not self.credentials:
            user = ADMIN
        elif (certificate := caller.peer_certificate()) and (holder := self._holder_of(certificate)):
            user = holder
        elif compare_digest(headers.get("authorization", "").encode(), self._admin_header):
            user = ADMIN
        elif token := _bearer_token(headers):
            try:
                user, _ = await self.tokens.verify(token)
            except TokenError:
                raise errors.unauthorized() from None
        elif info.verb in ("get", "head") and info.path[1:].partition("/")[0] in _PUBLIC_PATHS:
            return ANONYMOUS
        else:
            raise errors.unauthorized()
        return user

    async def allows(self, user: User, info: RequestInfo) -> bool:
        allowed = MASTERS in user.groups or (await self.rbac.rights(user, info.namespace)).grant_for(info) is not None
        if allowed and self._usage is not None:
            self._usage.note(user, info)
        return allowed

    async def demand(self, user: User, info: RequestInfo) -> None:
        """Raises a 403 that says who lacked what."""
        if not await self.allows(user, info):
            _, reason = await self.rbac.decide(user, info)
            raise _refusal(user, info, reason)

    async def authorize_create(self, user: User, resource: Resource, namespace: str, name: str) -> None:
        """For an update or a patch that turns out to create."""
        plural, group = resource.plural, resource.group
        namespace = name if resource.name == "namespaces" else namespace
        await self.demand(
            user, RequestInfo(verb="create", path="", resource=plural, group=group, namespace=namespace, name=name)
        )

    def issue_token(self, username: str, groups: Iterable[str] = ()) -> str:
        """A bearer token for any user. It never expires."""
        return self.tokens.for_user(username, groups)

    async def issue_account_token(self, namespace: str, name: str) -> str:
        """A bearer token that lasts as long as the service account does. Raises 404 if there is none."""
        if account := await self._client.recent("serviceaccounts", name, namespace):
            return self.tokens.for_account(account)
        raise ApiError(404, "NotFound", f"there is no service account {quote(account_username(namespace, name))}")

    def _holder_of(self, certificate: Object) -> User | None:
        """The handshake has checked the signature. A connection can outlast the certificate, though."""
        subject = [attribute for part in certificate["subject"] for attribute in part]
        name = dict(subject).get("commonName")
        if not name or self._clock.now() > _epoch_seconds(certificate["notAfter"]):
            return None
        return User(name, with_implied_group(name, [value for key, value in subject if key == "organizationName"]))


def _bearer_token(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.partition(" ")[0] if scheme.lower() == "bearer" else ""


def _refusal(user: User, info: RequestInfo, reason: str) -> ApiError:
    why = f"User {quote(user.name)} cannot {info.verb} "
    if is_for_path(info):
        message = f"forbidden: {why}path {quote(info.path)}"
    else:
        subject = f"{info.resource}.{info.group}".rstrip(".") + (f" {quote(info.name)}" if info.name else "")
        scope = f"in the namespace {quote(info.namespace)}" if info.namespace else "at the cluster scope"
        what = f"resource {quote(full_resource(info))} in API group {quote(info.group)} {scope}"
        message = f"{subject} is forbidden: {why}{what}"
    details = errors.identify(info.group, info.resource, info.name)
    return ApiError(403, "Forbidden", f"{message}: {reason}" if reason else message, details)
