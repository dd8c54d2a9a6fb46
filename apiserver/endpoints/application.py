"""What happens to every request: who sent it, where it leads, and how a failure is answered."""

import logging
import time
from urllib.parse import urlsplit

from apiserver.auth.identities import ANONYMOUS
from apiserver.endpoints import debug, health, rest
from apiserver.endpoints.discovery import Discovery
from apiserver.endpoints.encoders import failure
from apiserver.endpoints.faults import Injector
from apiserver.endpoints.messages import Pages, Request, Response, json_response, text_response
from apiserver.endpoints.metrics import Observer
from apiserver.endpoints.routes import request_info
from apiserver.meta import errors
from apiserver.meta.errors import ApiError
from apiserver.meta.names import path_segment
from apiserver.meta.problems import quote
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import ADMIN, MASTERS, User
from apiserver.registry.calls import Call
from apiserver.registry.registry import Registry

log = logging.getLogger(__name__)
# Upstream's 400 reads and 200 writes together. A watch counts only until its stream begins.
MOST_IN_FLIGHT = 600
_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
# Upstream's bound on a response's warnings, and on each if they exceed it. Some clients refuse a longer head.
_WARNING_BYTES, _SHORTENED_WARNING = 4096, 256


class Application:
    def __init__(self, registry: Registry, address: str, observer: Observer, injector: Injector | None) -> None:
        self._registry, self._access = registry, registry.context.access
        self._observer, self._injector = observer, injector
        self._local_names = (
            {"localhost", "127.0.0.1", "::1", registry.config.host} if registry.config.plain_http else None
        )
        self._pages: dict[str, Pages] = {
            **Discovery(registry, address).pages(),
            **{name: health.Health(registry, name).answer for name in ("healthz", "livez", "readyz")},
            "debug": debug.Debug(registry, injector).answer,
            "metrics": self._metrics,
        }

    async def __call__(self, request: Request) -> Response:
        started, observer, user = time.perf_counter(), self._observer, None
        info, name = request_info(request)
        observer.in_flight += 1
        try:
            if self._local_names:
                _refuse_other_sites(request, self._local_names)
            user = await self._access.identify(request, info)
            # Only the public pages let an anonymous caller come this far.
            if user is not ADMIN and user is not ANONYMOUS:
                await self._access.demand(user, info)
            if info.resource:
                response = await self._resource(request, info, name, user)
            else:
                first, *more = request.path.strip("/").split("/")
                response = (first in self._pages and await self._pages[first](request, more)) or _no_page()
        except ApiError as error:
            response = _refusal(request, error)
        except Exception:
            fields = {"resource": info.resource, "namespace": info.namespace, "object": info.name}
            log.exception("%s failed", request.method, extra=fields)
            response = json_response(errors.internal("see the server's log").status(), 500)
        finally:
            observer.in_flight -= 1
        observer.note(request, info, user.name if user else "", response, time.perf_counter() - started)
        return response

    async def _metrics(self, request: Request, rest: list[str]) -> Response | None:
        return None if rest else Response(200, self._observer.exposition(self._registry), _PROMETHEUS_TEXT)

    async def _resource(self, request: Request, info: RequestInfo, name: str, user: User) -> Response:
        collection = self._registry.collection(info.api_version, info.resource)
        if collection is None:
            if not info.group or any(r.group == info.group and not r.is_custom for r in self._registry.catalog):
                raise errors.no_such_path()
            return _no_page()
        namespace = (
            "" if info.resource == "namespaces" and info.namespace == name and not info.group else info.namespace
        )
        resource = collection.resource
        is_misplaced = bool(name and not namespace) if resource.namespaced else bool(namespace)
        if is_misplaced:
            if resource.is_custom:
                return _no_page()
            raise errors.no_such_path()
        call = Call(user, collection, namespace, name, info.subresource, query=request.query)
        _check_route(call, info.verb)
        request.is_routed = True
        if self._observer.in_flight > MOST_IN_FLIGHT and MASTERS not in user.groups:
            raise errors.too_many_requests("Too many requests, please try again later.", 1)
        answer = rest.handler_for(call, info.verb)
        try:
            if self._injector:
                response = await self._injector.around(call, info.verb, lambda: answer(request, call))
            else:
                response = await answer(request, call)
        except ApiError as error:
            response = _refusal(request, error)
        if call.warnings or call.resource.warning:
            response.headers += _warning_headers([call.resource.warning, *call.warnings])
        return response


def _refusal(request: Request, error: ApiError) -> Response:
    response = failure(request, error)
    response.refusal = error.message
    return response


def _no_page() -> Response:
    return text_response("404 page not found\n", 404)


def _check_route(call: Call, verb: str) -> None:
    resource = call.resource
    if call.subresource and (call.subresource not in resource.subresources or verb == "watch"):
        raise errors.not_found(resource, call.name) if resource.is_custom else errors.no_such_path()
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
    distinct = list(dict.fromkeys(filter(None, warnings)))
    longest = _SHORTENED_WARNING if sum(map(len, distinct)) > _WARNING_BYTES else _WARNING_BYTES
    for warning in distinct:
        text = "".join(c if c.isprintable() else " " for c in warning[:longest])
        size += len(text)
        if size > _WARNING_BYTES:
            break
        escaped = text.replace("\\", "\\\\").replace('"', '\\"')
        headers.append(("Warning", f'299 - "{escaped}"'))
    return headers
