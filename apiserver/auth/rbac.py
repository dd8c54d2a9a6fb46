"""Finds the roles that are bound to a user. All that they do not permit is denied."""

from contextlib import suppress
from typing import NamedTuple

from apiserver.auth import policy_rules
from apiserver.auth.identities import account_username
from apiserver.client.protocols import Client, Informers
from apiserver.config import Config
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import MASTERS, User

GROUP = "rbac.authorization.k8s.io"


class Grant(NamedTuple):
    """A binding, and the value under which the index of subjects found it."""

    binding: Object
    found_under: str

    @property
    def role_kind(self) -> str:
        return str(self.binding["roleRef"]["kind"])

    @property
    def role(self) -> str:
        return str(self.binding["roleRef"]["name"])

    def __str__(self) -> str:
        metadata = self.binding["metadata"]
        namespace = metadata.get("namespace", "")
        binding = quote(f"{metadata['name']}/{namespace}" if namespace else metadata["name"])
        subject = self.binding["subjects"][_by_subject(self.binding).index(self.found_under)]
        kind = subject["kind"]
        name = subject["name"]
        if kind == "ServiceAccount":
            name += "/" + subject.get("namespace", namespace)
        return f"{self.binding['kind']} {binding} of {self.role_kind} {quote(self.role)} to {kind} {quote(name)}"


class Rights(NamedTuple):
    """What a user holds in one namespace, or across the cluster."""

    # A role that does not exist has None for its rules.
    roles: list[tuple[Grant, list[Object] | None]]

    @property
    def rules(self) -> list[Object]:
        return [rule for _, rules in self.roles for rule in rules or ()]

    @property
    def dangling(self) -> str:
        """Names the roles that are bound but missing, the usual cause of a surprising 403."""
        absent = [grant for grant, rules in self.roles if rules is None]
        lines = list(dict.fromkeys(f"{g.role_kind.lower()}.{GROUP} {quote(g.role)} not found" for g in absent))
        return f"[{', '.join(lines)}]" if len(lines) > 1 else "".join(lines)

    def grant_for(self, info: RequestInfo) -> Grant | None:
        for grant, rules in self.roles:
            if rules and policy_rules.permit(rules, info):
                return grant
        return None


def _subject_value(namespace: str, is_group: bool, name: str) -> str:
    return f"{namespace} {'group' if is_group else 'user'} {name}"


def _by_subject(binding: Object) -> list[str]:
    """A value for each subject, in their order."""
    namespace = binding["metadata"].get("namespace", "")
    values = []
    for subject in binding.get("subjects", ()):
        name = subject["name"]
        if subject["kind"] == "ServiceAccount":
            name = account_username(subject.get("namespace", namespace), name)
        values.append(_subject_value(namespace, subject["kind"] == "Group", name))
    return values


class Rbac:
    def __init__(self, config: Config, client: Client, informers: Informers) -> None:
        self._client = client
        self._informers = informers
        # A new cluster in memory stores its default roles and bindings only when one of them is first read.
        self._has_defaults = bool(config.etcd or config.data_dir)

    async def store_defaults(self) -> None:
        with suppress(ApiError):
            await self._client.get(f"clusterroles.{GROUP}", "cluster-admin")
            self._has_defaults = True

    async def rights(self, user: User, namespace: str) -> Rights:
        if not self._has_defaults:
            await self.store_defaults()
        grants = await self._grants(f"clusterrolebindings.{GROUP}", user, "")
        if namespace:
            grants += await self._grants(f"rolebindings.{GROUP}", user, namespace)
        # A role counts once, however many bindings give it to the user.
        first_grants: dict[tuple[str, str], Grant] = {}
        for grant in grants:
            first_grants.setdefault((grant.role_kind, grant.role), grant)
        return Rights([(grant, await self._rules(grant, namespace)) for grant in first_grants.values()])

    async def _grants(self, resource: str, user: User, namespace: str) -> list[Grant]:
        bindings = self._informers.late_informer(resource)
        index = bindings.index(_by_subject)
        await bindings.sync()
        values = [_subject_value(namespace, False, user.name)]
        values += [_subject_value(namespace, True, group) for group in user.groups]
        return [Grant(binding, value) for value in values for binding in index.objects(value)]

    async def _rules(self, grant: Grant, namespace: str) -> list[Object] | None:
        is_local = grant.role_kind == "Role"
        roles = self._informers.late_informer(f"roles.{GROUP}" if is_local else f"clusterroles.{GROUP}")
        await roles.sync()
        role = roles.get(grant.role, namespace if is_local else "")
        return None if role is None else role.get("rules") or []

    async def decide(self, user: User, info: RequestInfo) -> tuple[bool, str]:
        """Whether the request is allowed, and the reason that an access review gives."""
        if MASTERS in user.groups:
            return True, ""
        rights = await self.rights(user, info.namespace)
        if grant := rights.grant_for(info):
            return True, f"RBAC: allowed by {grant}"
        return False, rights.dangling and f"RBAC: {rights.dangling}"
