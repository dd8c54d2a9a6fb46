"""Reads the Impersonate-* headers, and lists the `impersonate` permissions that they need."""

from collections.abc import Iterable
from urllib.parse import unquote

from apiserver.auth.identities import account_groups, account_of, with_implied_group
from apiserver.meta import errors
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import User

PREFIX = "impersonate-"
GROUP = "authentication.k8s.io"
_EXTRA = "impersonate-extra-"
_VERB = "impersonate"


def wanted_user(headers: Iterable[tuple[str, str]]) -> User | None:
    """Just what the headers say, with no group added. Raises 400."""
    single: dict[str, str] = {}
    groups: list[str] = []
    extra: dict[str, list[str]] = {}
    for header, value in headers:
        if header == "impersonate-group":
            groups.append(value)
        elif header.startswith(_EXTRA):
            extra.setdefault(unquote(header.removeprefix(_EXTRA)), []).append(value)
        else:
            single.setdefault(header, value)
    name = single.get("impersonate-user", "")
    uid = single.get("impersonate-uid", "")
    if not name and (groups or extra or uid):
        raise errors.bad_request("impersonating a group, a uid or an extra takes an Impersonate-User header too")
    return User(name, tuple(groups), uid, extra) if name else None


def as_impersonated(wanted: User) -> User:
    """With the groups that its name implies."""
    account = account_of(wanted.name)
    groups = wanted.groups or (account_groups(account[0]) if account else ())
    return User(wanted.name, with_implied_group(wanted.name, groups), wanted.uid, wanted.extra)


def unconstrained_rights(wanted: User) -> list[RequestInfo]:
    """The permissions that a caller needs to act as this user in any request."""
    if account := account_of(wanted.name):
        rights = [right(_VERB, "", "serviceaccounts", account[1], namespace=account[0])]
    else:
        rights = [right(_VERB, "", "users", wanted.name)]
    rights += [right(_VERB, "", "groups", group) for group in wanted.groups]
    for key, values in wanted.extra.items():
        rights += [right(_VERB, GROUP, "userextras", value, subresource=key) for value in values]
    if wanted.uid:
        rights.append(right(_VERB, GROUP, "uids", wanted.uid))
    return rights


def right(verb: str, group: str, resource: str, name: str, **where: str) -> RequestInfo:
    return RequestInfo(verb=verb, path="", group=group, version="v1", resource=resource, name=name, **where)
