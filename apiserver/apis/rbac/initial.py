"""The default roles as objects, and who is bound to them."""

from collections.abc import Iterator
from functools import lru_cache

from apiserver.auth.controller_roles import CONTROLLER_ROLES
from apiserver.auth.default_roles import CLUSTER_ROLES, ROLES
from apiserver.auth.rbac import GROUP
from apiserver.auth.reconciliation import AUTO_UPDATE
from apiserver.auth.role_rules import Rules, rules_for
from apiserver.catalog.release import Release
from apiserver.config import Config
from apiserver.meta import Object


def _group(name: str) -> Object:
    return {"kind": "Group", "apiGroup": GROUP, "name": name}


def _user(name: str) -> Object:
    return {"kind": "User", "apiGroup": GROUP, "name": name}


def _account(name: str) -> Object:
    return {"kind": "ServiceAccount", "name": name, "namespace": "kube-system"}


_EVERYONE_SIGNED_IN = _group("system:authenticated")
_MANAGER = _user("system:kube-controller-manager")
_SCHEDULER = _user("system:kube-scheduler")
# Each binding has the name of its role.
_CLUSTER_BINDINGS = {
    "cluster-admin": [_group("system:masters")],
    "system:basic-user": [_EVERYONE_SIGNED_IN],
    "system:cluster-trust-bundle-discovery": [_group("system:serviceaccounts")],
    "system:discovery": [_EVERYONE_SIGNED_IN],
    "system:kube-controller-manager": [_MANAGER],
    "system:kube-dns": [_account("kube-dns")],
    "system:kube-scheduler": [_SCHEDULER],
    "system:monitoring": [_group("system:monitoring")],
    # Kubelets get their rights from the node authorizer.
    "system:node": [],
    "system:node-proxier": [_user("system:kube-proxy")],
    "system:public-info-viewer": [_EVERYONE_SIGNED_IN, _group("system:unauthenticated")],
    "system:service-account-issuer-discovery": [_group("system:serviceaccounts")],
    "system:volume-scheduler": [_SCHEDULER],
}
# By the name of the role, in each namespace that has it.
_BINDINGS = {
    "extension-apiserver-authentication-reader": [_MANAGER, _SCHEDULER],
    "system::leader-locking-kube-controller-manager": [
        _MANAGER,
        _account("kube-controller-manager"),
        _account("leader-election-controller"),
    ],
    "system::leader-locking-kube-scheduler": [_SCHEDULER, _account("kube-scheduler")],
    "system:controller:bootstrap-signer": [_account("bootstrap-signer")],
    "system:controller:cloud-provider": [_account("cloud-provider")],
    "system:controller:token-cleaner": [_account("token-cleaner")],
}
# The `aggregate-to` roles whose rules each aggregated ClusterRole gets, in the order that the controller finds them.
_GATHERED = {"view": ["view"], "edit": ["edit", "view"], "admin": ["edit", "view", "admin"]}
# For each of these roles, the ClusterRole into which it is aggregated.
_GATHERERS = {"view": "edit", "edit": "admin", **{f"system:aggregate-to-{name}": name for name in _GATHERED}}


def objects(config: Config, release: Release) -> list[tuple[str, Object]]:
    return _objects(release)


@lru_cache(maxsize=8)
def _objects(release: Release) -> list[tuple[str, Object]]:
    return [(f"{obj.pop('kind').lower()}s.{GROUP}", obj) for obj in (*_cluster_wide(release), *_namespaced(release))]


def _roles_of(release: Release, roles: dict[str, Rules]) -> dict[str, list[Object]]:
    return {name: rules for name, stated in roles.items() if (rules := rules_for(release, stated))}


def _cluster_wide(release: Release) -> Iterator[Object]:
    roles = _roles_of(release, CLUSTER_ROLES)
    for name, rules in roles.items():
        yield {"kind": "ClusterRole", "metadata": _metadata(name), "rules": rules}
    for name, parts in _GATHERED.items():
        gathered = [rule for part in parts for rule in roles[f"system:aggregate-to-{part}"]]
        aggregation = {"clusterRoleSelectors": [{"matchLabels": _gathered_by(name)}]}
        yield {"kind": "ClusterRole", "metadata": _metadata(name), "rules": gathered, "aggregationRule": aggregation}
    for name, subjects in _CLUSTER_BINDINGS.items():
        if name in roles:
            yield _binding(_metadata(name), "ClusterRole", name, subjects)
    for controller, rules in _roles_of(release, CONTROLLER_ROLES).items():
        name = f"system:controller:{controller}"
        yield {"kind": "ClusterRole", "metadata": _metadata(name), "rules": rules}
        yield _binding(_metadata(name), "ClusterRole", name, [_account(controller)])


def _namespaced(release: Release) -> Iterator[Object]:
    for (namespace, name), rules in ROLES.items():
        yield {
            "kind": "Role",
            "metadata": {**_metadata(name), "namespace": namespace},
            "rules": rules_for(release, rules),
        }
        binding_name = name if name.startswith("system:") else f"system::{name}"
        yield _binding({**_metadata(binding_name), "namespace": namespace}, "Role", name, _BINDINGS[name])


def _binding(metadata: Object, role_kind: str, role: str, subjects: list[Object]) -> Object:
    reference = {"apiGroup": GROUP, "kind": role_kind, "name": role}
    binding = {"kind": f"{role_kind}Binding", "metadata": metadata, "roleRef": reference}
    return {**binding, "subjects": subjects} if subjects else binding


def _gathered_by(role: str) -> dict[str, str]:
    return {f"{GROUP}/aggregate-to-{role}": "true"}


def _metadata(name: str) -> Object:
    labels = {"kubernetes.io/bootstrapping": "rbac-defaults"}
    if name in _GATHERERS:
        labels |= _gathered_by(_GATHERERS[name])
    return {"name": name, "labels": labels, "annotations": {AUTO_UPDATE: "true"}}
