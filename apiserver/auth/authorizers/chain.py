"""Asks each authorizer in turn. Follows k8s.io/apiserver's pkg/authorization/union."""

from functools import cached_property

from apiserver.auth.authorizers.decisions import Authorize, Decision
from apiserver.auth.identities import node_of
from apiserver.auth.node_authorizer import NodeAuthorizer
from apiserver.auth.rbac import Rbac
from apiserver.catalog.release import release_for
from apiserver.client.outbound import Outbound
from apiserver.client.protocols import Informers
from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import MASTERS, User


class Chain:
    def __init__(self, config: Config, clock: Clock, rbac: Rbac, informers: Informers, outbound: Outbound) -> None:
        """Raises StartupError."""
        self._config = config
        self._rbac = rbac
        self._informers = informers
        built_in: dict[str, Authorize] = {
            "Node": self._by_node,
            "RBAC": self._by_rbac,
            "AlwaysAllow": _always_allow,
            "AlwaysDeny": _always_deny,
        }
        if config.authorization_config or config.authorization_webhook:
            from apiserver.auth.authorizers.configuration import authorizers_of
            from apiserver.auth.authorizers.webhook import WebhookAuthorizer

            configured = authorizers_of(config)
            # As in `--authorization-mode`, in order.
            self.modes = tuple(each.type for each in configured)
            self._authorizers = [
                WebhookAuthorizer(each.webhook, clock, outbound).authorize if each.webhook else built_in[each.type]
                for each in configured
            ]
        else:
            self.modes = config.authorization_modes
            self._authorizers = [built_in[mode] for mode in self.modes]
        # With only these two, no authorizer can deny a request. So whatever RBAC grants is allowed.
        self.is_roles_only = "RBAC" in self.modes and set(self.modes) <= {"Node", "RBAC"}

    async def authorize(self, user: User, info: RequestInfo) -> Decision:
        if MASTERS in user.groups:
            return Decision(allowed=True)
        undecided = []
        for authorize in self._authorizers:
            decision = await authorize(user, info)
            if decision.allowed or decision.denied:
                return decision
            undecided.append(decision)
        return Decision(
            reason="\n".join(each.reason for each in undecided if each.reason),
            error="; ".join(each.error for each in undecided if each.error),
        )

    async def _by_rbac(self, user: User, info: RequestInfo) -> Decision:
        allowed, reason = await self._rbac.decide(user, info)
        return Decision(allowed, reason=reason)

    async def _by_node(self, user: User, info: RequestInfo) -> Decision:
        node = node_of(user)
        if not node:
            return Decision()
        allowed, objection = await self._node_authorizer.decide(node, info)
        return Decision(allowed=True) if allowed else Decision(reason=objection)

    @cached_property
    def _node_authorizer(self) -> NodeAuthorizer:
        return NodeAuthorizer(self._informers, release_for(self._config))


async def _always_allow(user: User, info: RequestInfo) -> Decision:
    return Decision(allowed=True)


async def _always_deny(user: User, info: RequestInfo) -> Decision:
    """As upstream's, it has no opinion, in spite of its name."""
    return Decision(reason="Everything is forbidden.")
