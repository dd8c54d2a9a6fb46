"""Decides who a request comes from, and whether it may go ahead."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from hmac import compare_digest
from typing import Protocol

from apiserver.auth.bearer import BearerTokens
from apiserver.auth.client_certificates import Holder
from apiserver.auth.credentials import Credentials
from apiserver.auth.identities import ANONYMOUS, account_username, node_of
from apiserver.auth.keys import AccountKeys
from apiserver.auth.node_authorizer import NodeAuthorizer
from apiserver.auth.policy_rules import full_resource, is_for_path
from apiserver.auth.rbac import Rbac
from apiserver.auth.tokens import TokenError, Tokens
from apiserver.auth.usage import Usage
from apiserver.catalog.resources import Resource
from apiserver.client.outbound import Outbound
from apiserver.client.protocols import Client, Informers
from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import ADMIN, MASTERS, User

_PUBLIC_PATHS = ("healthz", "livez", "readyz", "version")


class Caller(Protocol):
    """What a request says of where it comes from."""

    @property
    def headers(self) -> Mapping[str, str]: ...
    def certificate_holder(self) -> Holder | None: ...


class Access:
    def __init__(
        self,
        config: Config,
        clock: Clock,
        credentials: Credentials | None,
        client: Client,
        informers: Informers,
        outbound: Outbound,
        usage: Usage | None = None,
    ) -> None:
        """Without credentials nobody signs in, and every caller is the admin."""
        self.credentials = credentials
        self.tokens = Tokens(config, clock, credentials.account_keys if credentials else AccountKeys(), client)
        self.bearer = BearerTokens(config, clock, credentials, self.tokens, client, outbound)
        self.rbac = Rbac(config, client, informers)
        self._config = config
        self._clock = clock
        self._client = client
        self._informers = informers
        self._usage = usage
        self._admin_header = f"Bearer {credentials.admin_token}".encode() if credentials else b""

    async def authenticate(self, caller: Caller, info: RequestInfo) -> User:
        """Who sent a request. Raises 401."""
        if not self.credentials:
            return ADMIN
        holder = caller.certificate_holder()
        if holder and self._clock.now() <= holder.expires:
            return holder.user
        headers = caller.headers
        if compare_digest(headers.get("authorization", "").encode(), self._admin_header):
            return ADMIN
        if token := _bearer_token(headers):
            try:
                user, _ = await self.bearer.verify(token)
            except TokenError:
                raise errors.unauthorized() from None
            return user
        if not self._admits_anonymous(info):
            raise errors.unauthorized()
        return ANONYMOUS

    def _admits_anonymous(self, info: RequestInfo) -> bool:
        authentication = self.credentials and self.credentials.authentication
        if authentication and authentication.anonymous:
            paths = [condition.path for condition in authentication.anonymous.conditions]
            return authentication.anonymous.enabled and (not paths or info.path in paths)
        if self._config.anonymous_auth is None:
            return is_public(info)
        return self._config.anonymous_auth

    async def decide(self, user: User, info: RequestInfo) -> tuple[bool, str]:
        """Whether a request is allowed, and the reason that an access review gives."""
        node = node_of(user) if self._config.node_authorizer else None
        if not node:
            return await self.rbac.decide(user, info)
        allowed, objection = await self._node_authorizer.decide(node, info)
        if allowed:
            return True, ""
        allowed, reason = await self.rbac.decide(user, info)
        return allowed, reason if allowed else "; ".join(filter(None, (objection, reason)))

    @cached_property
    def _node_authorizer(self) -> NodeAuthorizer:
        return NodeAuthorizer(self._informers)

    async def allows(self, user: User, info: RequestInfo) -> bool:
        if MASTERS in user.groups:
            allowed = True
        elif node_of(user):
            allowed, _ = await self.decide(user, info)
        else:
            # Quicker than `decide`, which also words a reason.
            allowed = (await self.rbac.rights(user, info.namespace)).grant_for(info) is not None
        if allowed and self._usage is not None:
            self._usage.note(user, info)
        return allowed

    async def demand(self, user: User, info: RequestInfo) -> None:
        """Raises a 403 that says who lacked what."""
        if not await self.allows(user, info):
            _, reason = await self.decide(user, info)
            raise _refusal(user, info, reason)

    async def authorize_create(self, user: User, resource: Resource, namespace: str, name: str) -> None:
        """For an update or a patch that turns out to create."""
        plural = resource.plural
        group = resource.group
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


def is_public(info: RequestInfo) -> bool:
    """Health and /version, which need no rights, so that they answer while the roles cannot be read."""
    return info.verb in ("get", "head") and info.path[1:].partition("/")[0] in _PUBLIC_PATHS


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
