"""Impersonation that is limited to certain requests. Follows k8s.io/apiserver's pkg/endpoints/filters/impersonation.

It takes two rights in one mode: `impersonate:MODE` on the identity, and `impersonate-on:MODE:VERB` on the request.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from apiserver.auth.access import Access, refusal
from apiserver.auth.identities import account_of
from apiserver.auth.impersonation import GROUP, as_impersonated, right
from apiserver.meta import names
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import MASTERS, User
from apiserver.meta.well_known import NODE_NAME_EXTRA

_NODE_PREFIX = "system:node:"
_NODE_KEYS = "authentication.kubernetes.io/associated-node-keys"
# With this many groups or extras, one check for `*` is tried before a check for each.
_MANY = 4
_PATH = re.compile(r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+")


def modes_for(caller: User, wanted: User) -> Iterator[str]:
    """The modes in which the caller might act as this user, narrowest first."""
    is_name_only = not (wanted.groups or wanted.uid or wanted.extra)
    if node := _node_named(wanted):
        if is_name_only and account_of(caller.name) and caller.extra.get(NODE_NAME_EXTRA) == [node]:
            yield "associated-node"
        if is_name_only:
            yield "arbitrary-node"
    elif not account_of(wanted.name):
        yield "user-info"
    elif is_name_only:
        yield "serviceaccount"


async def impersonate_in(mode: str, access: Access, caller: User, wanted: User, request: RequestInfo) -> User:
    """The user that the request goes on as. Raises 403."""
    verb = f"impersonate:{mode}"
    node = _node_named(wanted)
    if mode == "associated-node":
        # The right is the same on whichever node the caller's pod runs, so no authorizer is told which it is.
        caller = replace(caller, extra={_NODE_KEYS: sorted(caller.extra)})
        node = "*"
    await access.require(caller, replace(request, verb=f"impersonate-on:{mode}:{request.verb}"))
    if node:
        await access.require(caller, right(verb, GROUP, "nodes", node))
        return as_impersonated(User(wanted.name, ("system:nodes",)))
    if account := account_of(wanted.name):
        await access.require(caller, right(verb, GROUP, "serviceaccounts", account[1], namespace=account[0]))
    else:
        await _require_user_info(access, caller, wanted, verb)
    return as_impersonated(wanted)


async def _require_user_info(access: Access, caller: User, wanted: User, verb: str) -> None:
    await access.require(caller, right(verb, GROUP, "users", wanted.name))
    if wanted.uid:
        await access.require(caller, right(verb, GROUP, "uids", wanted.uid))
    for group in ("", MASTERS):
        if group in wanted.groups:
            why = f"impersonating the {group or 'empty string'} group is not allowed"
            raise refusal(caller, right(verb, GROUP, "groups", group), why)
    groups = [right(verb, GROUP, "groups", group) for group in wanted.groups]
    await _require_each(access, caller, groups, right(verb, GROUP, "groups", "*"))
    for problem in _extra_problems(wanted.extra):
        raise refusal(caller, right(verb, GROUP, "userextras", ""), problem)
    extras = [
        right(verb, GROUP, "userextras", value, subresource=key)
        for key, values in wanted.extra.items()
        for value in values
    ]
    await _require_each(access, caller, extras, right(verb, GROUP, "userextras", "*", subresource="*"))


async def _require_each(access: Access, caller: User, rights: list[RequestInfo], wildcard: RequestInfo) -> None:
    if len(rights) < _MANY or not await access.allows(caller, wildcard):
        for each in rights:
            await access.require(caller, each)


def _extra_problems(extra: dict[str, list[str]]) -> Iterator[str]:
    for key, values in extra.items():
        domain, _, path = key.partition("/")
        if names.dns_subdomain(domain) or not _PATH.fullmatch(path) or key != key.lower():
            yield f"an extra's key must be a path under a domain, in lower case, and not {quote(key)}"
        if "" in values:
            yield "impersonating the empty string value in extra is not allowed"


def _node_named(user: User) -> str:
    name = user.name.removeprefix(_NODE_PREFIX)
    return name if user.name.startswith(_NODE_PREFIX) and not names.dns_subdomain(name) else ""
