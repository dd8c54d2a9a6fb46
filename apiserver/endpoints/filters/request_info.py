"""Reads a request's method and URL as a RequestInfo."""

from collections.abc import Awaitable

from apiserver.endpoints.messages import Handler, Request, Response
from apiserver.meta.errors import ApiError
from apiserver.meta.requests import RequestInfo
from apiserver.meta.selectors import parse_fields

_VERBS = {
    "GET": "get",
    "HEAD": "get",
    "POST": "create",
    "PUT": "update",
    "PATCH": "patch",
    "DELETE": "delete",
}


def with_request_info(handler: Handler) -> Handler:
    def handle(request: Request) -> Awaitable[Response]:
        request.info = _request_info(request)
        return handler(request)

    return handle


def _request_info(request: Request) -> RequestInfo:
    parts = request.path.strip("/").split("/")
    count = len(parts)
    # `at` is the position of the next segment to read.
    if parts[0] == "api" and count > 2:
        group, version, at = "", parts[1], 2
    elif parts[0] == "apis" and count > 3:
        group, version, at = parts[1], parts[2], 3
    else:
        return RequestInfo(request.method.lower(), request.path)
    verb = _VERBS.get(request.method, "")
    if parts[at] == "watch" and count > at + 1:
        verb = "watch" if verb == "get" else ""
        at += 1
    namespace = ""
    if parts[at] == "namespaces" and count > at + 1:
        namespace = parts[at + 1]
        if count > at + 2 and parts[at + 2] not in ("status", "finalize"):
            at += 2
    name = parts[at + 1] if count > at + 1 else ""
    subresource = ""
    if count > at + 2:
        # What follows /proxy is the proxied path. After any other subresource, more segments name nothing.
        subresource = "proxy" if parts[at + 2] == "proxy" else "/".join(parts[at + 2 :])
    info = RequestInfo(verb, request.path, parts[at], group, version, subresource, namespace, name)
    request.path_name = name
    if not name:
        _address_collection(request, info)
    return info


def _address_collection(request: Request, info: RequestInfo) -> None:
    """Without a name in the path, a GET and a DELETE are other verbs, and take selectors."""
    if info.verb == "get":
        info.verb = "watch" if request.flag("watch") else "list"
        info.name = _selected_name(request)
    elif info.verb == "delete":
        info.verb = "deletecollection"
    if request.query and info.verb in ("list", "watch", "deletecollection"):
        info.field_selector = request.query.get("fieldSelector", "")
        info.label_selector = request.query.get("labelSelector", "")


def _selected_name(request: Request) -> str:
    selector = request.query.get("fieldSelector", "")
    if "metadata.name" not in selector:
        return ""
    try:
        terms = parse_fields(selector)
    except ApiError:
        return ""  # The verb reports it, once the caller is known.
    return next((term.value for term in terms if term.field == "metadata.name" and term.equal), "")
