"""Decides who a request comes from, and whether it may go ahead."""

from collections.abc import Iterable

from apiserver.auth.authentication import Authenticator
from apiserver.auth.authorizers.chain import Chain
from apiserver.auth.authorizers.decisions import Decision
from apiserver.auth.bearer import BearerTokens
from apiserver.auth.credentials import Credentials
from apiserver.auth.identities import account_username
from apiserver.auth.keys import AccountKeys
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
from apiserver.meta.features import Features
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
        """Without `credentials` there is no authentication, and every caller is the admin."""
        self.credentials = credentials
        self.tokens = Tokens(config, clock, credentials.account_keys if credentials else AccountKeys(), client)
        self.bearer = BearerTokens(config, clock, credentials, self.tokens, client, outbound)
        self.rbac = Rbac(config, client, informers)
        self.features: Features = release_for(config)
        self._client = client
        self._usage = usage
        self.authenticator = Authenticator(config, clock, credentials, self.bearer)
        self._chain = Chain(config, clock, self.rbac, informers, outbound)
        self.modes = self._chain.modes
        self.is_roles_only = self._chain.is_roles_only

    async def decide(self, user: User, info: RequestInfo) -> Decision:
        """For a question such as a SubjectAccessReview. The permission is not recorded as used."""
        return await self._chain.authorize(user, info)

    async def authorize(self, user: User, info: RequestInfo) -> Decision:
        """For a request. It records the permission as used, for `rbac_for`."""
        decision = await self._chain.authorize(user, info)
        if decision.allowed and self._usage is not None:
            self._usage.note(user, info)
        return decision

    def allows_as_master(self, user: User, info: RequestInfo) -> bool:
        """No authorizer is asked about the group system:masters. It records the permission as used."""
        if MASTERS not in user.groups:
            return False
        if self._usage is not None:
            self._usage.note(user, info)
        return True

    async def allows(self, user: User, info: RequestInfo) -> bool:
        return await self._is_plainly_allowed(user, info) or (await self.authorize(user, info)).allowed

    async def demand(self, user: User, info: RequestInfo) -> None:
        """Raises a 403 that says who lacked what, or 500 if an authorizer failed."""
        if not await self._is_plainly_allowed(user, info):
            enforce(await self.authorize(user, info), user, info)

    async def require(self, user: User, info: RequestInfo) -> None:
        """As `demand`, but an authorizer's failure is a 403 too, as it is for impersonation."""
        if not await self._is_plainly_allowed(user, info):
            decision = await self.authorize(user, info)
            if not decision.allowed:
                raise refusal(user, info, ": ".join(filter(None, (decision.error, decision.reason))))

    async def _is_plainly_allowed(self, user: User, info: RequestInfo) -> bool:
        """A fast path for most requests. The chain of authorizers would also build a reason that nobody reads."""
        if self.allows_as_master(user, info):
            return True
        allowed = self.is_roles_only and (await self.rbac.rights(user, info.namespace)).grant_for(info) is not None
        if allowed and self._usage is not None:
            self._usage.note(user, info)
        return allowed

    async def authorize_create(self, user: User, resource: Resource, namespace: str, name: str) -> None:
        """For an update or a patch that turns out to create."""
        namespace = name if resource.name == "namespaces" else namespace
        kind = {"group": resource.group, "version": resource.version, "resource": resource.plural}
        await self.demand(user, RequestInfo(verb="create", path="", namespace=namespace, name=name, **kind))

    def issue_token(self, username: str, groups: Iterable[str] = ()) -> str:
        """A bearer token for any user. It never expires."""
        return self.tokens.for_user(username, groups)

    async def issue_account_token(self, namespace: str, name: str) -> str:
        """A bearer token that lasts as long as the service account does. Raises 404 if there is none."""
        if account := await self._client.recent("serviceaccounts", name, namespace):
            return self.tokens.for_account(account)
        raise ApiError(404, "NotFound", f"there is no service account {quote(account_username(namespace, name))}")


def enforce(decision: Decision, user: User, info: RequestInfo) -> None:
    """Raises 403, or 500 if an authorizer failed."""
    if not decision.allowed:
        raise errors.internal(decision.error) if decision.error else refusal(user, info, decision.reason)


def refusal(user: User, info: RequestInfo, reason: str) -> ApiError:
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
