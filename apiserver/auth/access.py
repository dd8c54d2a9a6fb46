"""Decides who a request comes from, and whether it may go ahead."""

from collections.abc import Iterable
from functools import cached_property

from apiserver.auth.authentication import Authenticator
from apiserver.auth.bearer import BearerTokens
from apiserver.auth.credentials import Credentials
from apiserver.auth.identities import account_username, node_of
from apiserver.auth.keys import AccountKeys
from apiserver.auth.node_authorizer import NodeAuthorizer
from apiserver.auth.policy_rules import full_resource, is_for_path
from apiserver.auth.rbac import Rbac
from apiserver.auth.tokens import Tokens
from apiserver.auth.usage import Usage
from apiserver.catalog.release import release_for
from apiserver.catalog.resources import Resource
from apiserver.client.outbound import Outbound
from apiserver.client.protocols import Client, Informers
from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import MASTERS, User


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
        self._client = client
        self._informers = informers
        self._usage = usage
        self.authenticator = Authenticator(config, clock, credentials, self.bearer)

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
        return NodeAuthorizer(self._informers, release_for(self._config))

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
