"""/debug/settle, /debug/history and /debug/rbac: what the fixture's handle can ask, for tests in other languages."""

import math

from apiserver.auth.identities import account_username
from apiserver.context import Context
from apiserver.endpoints.messages import Request
from apiserver.inspection import history, settling
from apiserver.inspection.rights import rights_of
from apiserver.journal import Journal
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.registry.registry import Registry

_LONGEST_WAIT_SECONDS = 3600
_PARAMETERS = {
    "settle": ("quiet", "timeout"),
    "history": ("resource", "name", "namespace"),
    "rbac": ("user", "serviceAccount", "namespace"),
}


async def answer(page: str, request: Request, journal: Journal, context: Context, registry: Registry) -> Object:
    await _require_administrator(request, context)
    query = request.query
    if unknown := sorted(query.keys() - set(_PARAMETERS[page])):
        raise errors.bad_request(f"/debug/{page} takes {', '.join(_PARAMETERS[page])}, and not {quote(unknown[0])}")
    if page == "settle":
        return await _settle(request, journal, context)
    namespace = query.get("namespace", "default")
    if page == "history":
        if not query.get("resource") or not query.get("name"):
            raise errors.bad_request("give a resource and a name")
        changes = await history.history(journal, registry, query["resource"], query["name"], namespace)
        return {"items": [history.as_json(change) for change in changes]}
    if bool(query.get("user")) == bool(query.get("serviceAccount")):
        raise errors.bad_request("give either a user or a serviceAccount")
    return await _rights(query.get("user") or account_username(namespace, query["serviceAccount"]), journal, context)


async def _rights(username: str, journal: Journal, context: Context) -> Object:
    rights = await rights_of(journal, context, username)
    # An empty answer for a mistyped name would read as "it needs no role".
    if username not in journal.usage.uses and not rights.unused:
        raise ApiError(404, "NotFound", f"the user {quote(username)} holds no role, and has been allowed no request")
    return {"roles": rights.roles, "unused": rights.unused}


async def _require_administrator(request: Request, context: Context) -> None:
    """The answers show any object's fields, so the right to the path /debug is not enough."""
    everything = RequestInfo(verb="*", path="", resource="*", group="*")
    is_allowed = (await context.access.decide(request.user, everything)).allowed
    if not is_allowed:
        raise ApiError(
            403, "Forbidden", f"{request.path} is for administrators, and {quote(request.user.name)} is none"
        )


async def _settle(request: Request, journal: Journal, context: Context) -> Object:
    quiet = _seconds(request, "quiet", settling.DEFAULT_QUIET_SECONDS)
    timeout = _seconds(request, "timeout", settling.DEFAULT_TIMEOUT_SECONDS)
    why = await settling.settle(journal, context.supervisor, quiet, timeout)
    if context.supervisor.failures:
        raise errors.internal(f"a part of the cluster crashed: {why}")
    if why:
        raise ApiError(504, "Timeout", why)
    return errors.success()


def _seconds(request: Request, name: str, default: float) -> float:
    try:
        seconds = float(request.query.get(name, str(default)).removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= _LONGEST_WAIT_SECONDS:
        raise errors.bad_request(f"{name} must be a number of seconds from 0 to {_LONGEST_WAIT_SECONDS}")
    return seconds
