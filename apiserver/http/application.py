"""What happens to every request: who sent it, where it leads, and how a failure is answered."""

import logging
from urllib.parse import urlsplit

from apiserver.auth.access import Access
from apiserver.http import debug, health, verbs
from apiserver.http.discovery import Discovery
from apiserver.http.messages import Pages, Request, Response, json_response, text_response
from apiserver.http.presenting import failure
from apiserver.http.routes import intent_of
from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.meta.names import path_segment
from apiserver.meta.problems import quote
from apiserver.meta.requests import Intent
from apiserver.meta.users import User
from apiserver.registry.calls import Call
from apiserver.registry.registry import Registry
from apiserver.registry.subresources import Conduit

log = logging.getLogger(__name__)
# Upstream's bound on a response's warnings. Some clients refuse a longer head.
_WARNING_BYTES = 4096
_LONGEST_WARNING = 1024


class Application:
    def __init__(self, registry: Registry, access: Access, address: str) -> None:
        self._registry, self._access = registry, access
        self._local_names = (
            {"localhost", "127.0.0.1", "::1", registry.config.host} if registry.config.plain_http else None
        )
        self._pages: dict[str, Pages] = {
            **Discovery(registry, address).pages(),
            "debug": debug.Debug(registry).answer,
            **{name: health.Health(registry, name).answer for name in ("healthz", "livez", "readyz")},
        }

    async def __call__(self, request: Request) -> Response:
        try:
            if self._local_names:
                _refuse_other_sites(request, self._local_names)
            intent, name = intent_of(request)
            user = await self._access.admit(request, intent)
            if intent.resource:
                return await self._resource(request, intent, name, user)
            first, *rest = request.path.strip("/").split("/")
            return (first in self._pages and await self._pages[first](request, rest)) or _no_page()
        except ApiError as error:
            return failure(request, error)
        except Exception:
            log.exception("%s %s failed", request.method, quote(request.path))
            return json_response(errors.internal("see the server's log").status(), 500)

    async def _resource(self, request: Request, intent: Intent, name: str, user: User) -> Response:
        collection = self._registry.collection(intent.api_version, intent.resource)
        if collection is None:
            if not intent.group or any(r.group == intent.group and not r.is_custom for r in self._registry.catalog):
                raise errors.no_such_path()
            return _no_page()
        namespace = (
            ""
            if intent.resource == "namespaces" and intent.namespace == name and not intent.group
            else intent.namespace
        )
        call = Call(user, collection, namespace, name, intent.subresource)
        _check_route(call, intent.verb)
        try:
            if call.subresource and isinstance(handler := collection.handler(call.subresource), Conduit):
                response = await verbs.connect(request, call, handler)
            else:
                response = await verbs.HANDLERS[intent.verb](request, call)
        except ApiError as error:
            response = failure(request, error)
        if call.warnings:
            response.headers += _warning_headers(call.warnings)
        return response


def _no_page() -> Response:
    return text_response("404 page not found\n", 404)


def _check_route(call: Call, verb: str) -> None:
    resource = call.resource
    misplaced = bool(call.name and not call.namespace) if resource.namespaced else bool(call.namespace)
    if misplaced or (call.subresource and (call.subresource not in resource.subresources or verb == "watch")):
        raise errors.no_such_path()
    if call.subresource:
        allowed = verb in resource.subresources[call.subresource].verbs
    elif resource.namespaced and not call.namespace:
        allowed = verb in resource.verbs and verb in ("list", "watch")
    else:
        allowed = verb in resource.verbs and (
            verb == "watch" or bool(call.name) == (verb in ("get", "update", "patch", "delete"))
        )
    if not allowed:
        raise errors.method_not_allowed()
    for label, segment in (("Name", call.name), ("Namespace", call.namespace)):
        for problem in path_segment(segment):
            raise errors.bad_request(f"{label} parameter invalid: {quote(segment)}: {problem.detail}")


def _refuse_other_sites(request: Request, local_names: set[str]) -> None:
    """With no sign-in, a web page could otherwise reach the server, directly or by rebinding a DNS name."""
    host = request.headers.get("host", "localhost")
    try:
        is_local = urlsplit(f"//{host}").hostname in local_names and "@" not in host
    except ValueError:
        is_local = False
    if not is_local or request.headers.get("origin", f"http://{host}") != f"http://{host}":
        raise ApiError(403, "Forbidden", "--plain-http takes requests only with a loopback Host and no foreign Origin")


def _warning_headers(warnings: list[str]) -> list[tuple[str, str]]:
    headers, size = [], 0
    for warning in dict.fromkeys(warnings):
        text = "".join(c if c.isprintable() else " " for c in warning[:_LONGEST_WARNING])
        size += len(text)
        if size > _WARNING_BYTES:
            break
        escaped = text.replace("\\", "\\\\").replace('"', '\\"')
        headers.append(("Warning", f'299 - "{escaped}"'))
    return headers
