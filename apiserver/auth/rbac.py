"""Finds the roles that are bound to a user. All that they do not permit is denied."""

from collections import defaultdict
from typing import NamedTuple

from apiserver.auth import policy_rules
from apiserver.auth.identities import account_username
from apiserver.auth.reader import Current, Reader
from apiserver.meta import Object
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import MASTERS, User

GROUP = "rbac.authorization.k8s.io"


class Grant(NamedTuple):
    """One subject of one binding."""

    binding: str
    # The binding's. Empty for a ClusterRoleBinding.
    namespace: str
    subject: Object
    role_kind: str
    role: str

    def __str__(self) -> str:
        binding = f"RoleBinding {quote(f'{self.binding}/{self.namespace}')}"
        binding = binding if self.namespace else f"ClusterRoleBinding {quote(self.binding)}"
        kind, name = self.subject["kind"], self.subject["name"]
        if kind == "ServiceAccount":
            name += "/" + self.subject.get("namespace", self.namespace)
        return f"{binding} of {self.role_kind} {quote(self.role)} to {kind} {quote(name)}"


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


# By namespace and name.
_Roles = dict[tuple[str, str], list[Object]]
# By namespace, whether the subject is a group, and its name.
_Grants = dict[tuple[str, bool, str], list[Grant]]


def _index_roles(roles: list[Object]) -> _Roles:
    return {(r["metadata"].get("namespace", ""), r["metadata"]["name"]): r.get("rules") or [] for r in roles}


def _index_bindings(bindings: list[Object]) -> _Grants:
    grants: _Grants = defaultdict(list)
    for binding in bindings:
        metadata, role = binding["metadata"], binding["roleRef"]
        namespace = metadata.get("namespace", "")
        for subject in binding.get("subjects", ()):
            kind, name = subject["kind"], subject["name"]
            if kind == "ServiceAccount":
                name = account_username(subject.get("namespace", namespace), name)
            grant = Grant(metadata["name"], namespace, subject, role["kind"], role["name"])
            grants[namespace, kind == "Group", name].append(grant)
    return dict(grants)


class Rbac:
    def __init__(self, reader: Reader) -> None:
        self._cluster_roles: Current[_Roles] = reader.derived(f"clusterroles.{GROUP}", _index_roles)
        self._roles: Current[_Roles] = reader.derived(f"roles.{GROUP}", _index_roles)
        self._cluster_grants: Current[_Grants] = reader.derived(f"clusterrolebindings.{GROUP}", _index_bindings)
        self._grants: Current[_Grants] = reader.derived(f"rolebindings.{GROUP}", _index_bindings)

    async def rights(self, user: User, namespace: str) -> Rights:
        grants = _bound_to(user, "", await self._cluster_grants.current())
        if namespace:
            grants += _bound_to(user, namespace, await self._grants.current())
        cluster_roles = await self._cluster_roles.current()
        found = []
        for grant in grants:
            if grant.role_kind == "Role":
                found.append((grant, (await self._roles.current()).get((grant.namespace, grant.role))))
            else:
                found.append((grant, cluster_roles.get(("", grant.role))))
        return Rights(found)

    async def decide(self, user: User, info: RequestInfo) -> tuple[bool, str]:
        """Whether the request is allowed, and the reason that an access review gives."""
        if MASTERS in user.groups:
            return True, ""
        rights = await self.rights(user, info.namespace)
        if grant := rights.grant_for(info):
            return True, f"RBAC: allowed by {grant}"
        return False, rights.dangling and f"RBAC: {rights.dangling}"


def _bound_to(user: User, namespace: str, index: _Grants) -> list[Grant]:
    """A binding counts once, however many of its subjects the user is."""
    grants = {grant.binding: grant for grant in index.get((namespace, False, user.name), ())}
    for group in user.groups:
        for grant in index.get((namespace, True, group), ()):
            grants.setdefault(grant.binding, grant)
    return list(grants.values())
