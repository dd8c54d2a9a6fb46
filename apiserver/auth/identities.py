"""The names and groups that Kubernetes gives to callers."""

from collections.abc import Iterable

from apiserver.meta import Object, names
from apiserver.meta.users import AUTHENTICATED, User

UNAUTHENTICATED = "system:unauthenticated"
ANONYMOUS = User("system:anonymous", (UNAUTHENTICATED,))
CREDENTIAL_ID = "authentication.kubernetes.io/credential-id"
_NODE_PREFIX = "system:node:"
_ACCOUNT_PREFIX = "system:serviceaccount:"


class CredentialsError(Exception):
    """A caller has presented invalid credentials. Such a caller is never treated as anonymous."""


def account_username(namespace: str, name: str) -> str:
    return f"{_ACCOUNT_PREFIX}{namespace}:{name}"


def account_groups(namespace: str) -> tuple[str, ...]:
    return "system:serviceaccounts", f"system:serviceaccounts:{namespace}"


def account_of(username: str) -> tuple[str, str] | None:
    """The namespace and the name, if this is a service account's username."""
    namespace, _, name = username.removeprefix(_ACCOUNT_PREFIX).partition(":")
    if not username.startswith(_ACCOUNT_PREFIX) or names.dns_label(namespace) or names.dns_subdomain(name):
        return None
    return namespace, name


def node_of(user: User) -> str | None:
    """The name of the node, if this is a kubelet."""
    if user.name.startswith(_NODE_PREFIX) and "system:nodes" in user.groups:
        return user.name.removeprefix(_NODE_PREFIX)
    return None


def with_implied_group(username: str, groups: Iterable[str]) -> tuple[str, ...]:
    """Adds system:authenticated, or for the anonymous user system:unauthenticated."""
    given = tuple(groups)
    implied = UNAUTHENTICATED if username == ANONYMOUS.name else AUTHENTICATED
    return given if implied in given or UNAUTHENTICATED in given else (*given, implied)


def signed_in(user: User) -> User:
    """The user with the group system:authenticated. Credentials that name the anonymous user add no group."""
    if user.name == ANONYMOUS.name:
        return user
    return User(user.name, with_implied_group(user.name, user.groups), user.uid, user.extra)


def user_info(user: User) -> Object:
    """A user as the API shows one."""
    shown = {"username": user.name, "uid": user.uid, "groups": list(user.groups), "extra": user.extra}
    return {field: value for field, value in shown.items() if value}
