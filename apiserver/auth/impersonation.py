"""Reads the Impersonate-* headers."""

from collections.abc import Iterable
from urllib.parse import unquote

from apiserver.auth.identities import account_groups, account_of, with_implied_group
from apiserver.meta import errors
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import User

PREFIX = "impersonate-"
_EXTRA = "impersonate-extra-"
_GROUP = "authentication.k8s.io"


def impersonated(headers: Iterable[tuple[str, str]]) -> tuple[User, list[RequestInfo]] | None:
    """The user that the headers name, and the rights that it takes to act as that user."""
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
    if not name:
        if groups or extra or uid:
            raise errors.bad_request("impersonating a group, a uid or an extra takes an Impersonate-User header too")
        return None
    account = account_of(name)
    needs = [
        _right("serviceaccounts", account[1], namespace=account[0]) if account else _right("users", name),
        *(_right("groups", group) for group in groups),
        *(_right("userextras", value, group=_GROUP, subresource=key) for key in extra for value in extra[key]),
        *([_right("uids", uid, group=_GROUP)] if uid else []),
    ]
    if account and not groups:
        groups += account_groups(account[0])
    return User(name, with_implied_group(name, groups), uid, extra), needs


def _right(resource: str, name: str, **where: str) -> RequestInfo:
    return RequestInfo(verb="impersonate", path="", resource=resource, name=name, **where)
