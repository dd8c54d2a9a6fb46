"""The smallest roles for what a user did, and the rights that it holds but never used."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from apiserver.auth.identities import account_groups, account_of
from apiserver.auth.policy_rules import full_resource, is_for_path, permit
from apiserver.auth.rbac import Rbac
from apiserver.context import Context
from apiserver.journal import Journal
from apiserver.meta import Object
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import AUTHENTICATED, User

_GROUP = "rbac.authorization.k8s.io"
_OWN_PAGES = ("cachers", "faults", "history", "rbac", "scripts", "settle", "usage")
_OWN_ROUTES = tuple(f"/debug/{page}" for page in _OWN_PAGES)
# Applying a ClusterRole of one of these names would replace the cluster's own.
_BUILT_IN_ROLES = ("admin", "cluster-admin", "edit", "view")
# A right: its API group, its resource and its verb. A path stands for the resource, and has None for a group.
_Right = tuple[str | None, str, str]


@dataclass(frozen=True)
class Rights:
    # Manifests: a ClusterRole if any right is needed across the cluster, then a Role for each namespace.
    roles: list[Object]
    # By the role that grants them, as in "Role default/reader": rules with only the verbs that were never used.
    unused: dict[str, list[Object]]


async def rights_of(journal: Journal, context: Context, username: str) -> Rights:
    rbac = context.access.rbac
    account = account_of(username)
    groups = {AUTHENTICATED, *journal.usage.groups.get(username, ()), *(account_groups(account[0]) if account else ())}
    user = User(username, tuple(sorted(groups)))
    # What every authenticated user may do, such as discovery, needs no role and is not reported as unused.
    anybody = User("", (AUTHENTICATED, "system:serviceaccounts") if account else (AUTHENTICATED,))
    common = await rbac.rights(anybody, "")
    uses = [use.info for use in journal.usage.uses.get(username, ())]
    # A real cluster has none of this server's own routes.
    needed = [info for info in uses if not common.grant_for(info) and not info.path.startswith(_OWN_ROUTES)]
    namespaces = {binding["metadata"]["namespace"] for binding in await context.client.select("rolebindings")}
    common_roles = {grant.role for grant, _ in common.roles}
    unused = await _unused(rbac, user, uses, namespaces, common_roles)
    name = account[1] if account else username
    return Rights(list(_roles(f"{name}-needs" if name in _BUILT_IN_ROLES else name, needed)), unused)


def _roles(name: str, uses: list[RequestInfo]) -> Iterator[Object]:
    by_namespace: dict[str, set[_Right]] = defaultdict(set)
    for info in uses:
        if is_for_path(info):
            by_namespace[""].add((None, info.path, info.verb))
        else:
            # A request for a Namespace counts as being inside it, but roles for that are ClusterRoles by custom.
            namespace = "" if (info.group, info.resource) == ("", "namespaces") else info.namespace
            by_namespace[namespace].add((info.group, full_resource(info), info.verb))
    everywhere = by_namespace.pop("", set())
    if everywhere:
        yield _role("ClusterRole", {"name": name}, everywhere)
    for namespace, rights in sorted(by_namespace.items()):
        if rights - everywhere:
            yield _role("Role", {"name": name, "namespace": namespace}, rights - everywhere)


def _role(kind: str, metadata: Object, rights: set[_Right]) -> Object:
    return {"apiVersion": f"{_GROUP}/v1", "kind": kind, "metadata": metadata, "rules": _rules(rights)}


def _rules(rights: Iterable[_Right]) -> list[Object]:
    """Resources of one group that have the same verbs share a rule."""
    verbs: dict[tuple[str | None, str], set[str]] = defaultdict(set)
    for group, resource, verb in rights:
        verbs[group, resource].add(verb)
    resources: dict[tuple[str | None, tuple[str, ...]], list[str]] = defaultdict(list)
    for group, resource in sorted(verbs, key=lambda key: (key[0] is None, key[0], key[1])):
        resources[group, tuple(sorted(verbs[group, resource]))].append(resource)
    return [_rule(group, names, list(shared)) for (group, shared), names in resources.items()]


def _rule(group: str | None, resources: list[str], verbs: list[str]) -> Object:
    if group is None:
        return {"nonResourceURLs": resources, "verbs": verbs}
    return {"apiGroups": [group], "resources": resources, "verbs": verbs}


async def _unused(
    rbac: Rbac, user: User, uses: list[RequestInfo], namespaces: set[str], common_roles: set[str]
) -> dict[str, list[Object]]:
    granted: dict[str, set[_Right]] = defaultdict(set)
    used: dict[str, set[_Right]] = defaultdict(set)
    for namespace in ("", *sorted(namespaces)):
        within = [info for info in uses if namespace in ("", info.namespace)]
        for grant, rules in (await rbac.rights(user, namespace)).roles:
            is_local = grant.role_kind == "Role"
            if not is_local and grant.role in common_roles:
                continue
            role = f"Role {namespace}/{grant.role}" if is_local else f"ClusterRole {grant.role}"
            for right, narrow_rule in _each_right(rules or []):
                granted[role].add(right)
                if any(permit([narrow_rule], info) for info in within):
                    used[role].add(right)
    return {role: _rules(rights - used[role]) for role, rights in granted.items() if rights - used[role]}


def _each_right(rules: list[Object]) -> Iterator[tuple[_Right, Object]]:
    """Each with a rule that grants just that."""
    for rule in rules:
        targets: list[tuple[str | None, str]] = [(None, path) for path in rule.get("nonResourceURLs", ())]
        targets += [(group, name) for group in rule.get("apiGroups", ()) for name in rule.get("resources", ())]
        names = {"resourceNames": rule["resourceNames"]} if "resourceNames" in rule else {}
        for group, name in targets:
            for verb in rule["verbs"]:
                yield (group, name, verb), _rule(group, [name], [verb]) | names
