"""Reads a request's method and URL as a RequestInfo."""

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
    async def handle(request: Request) -> Response:
        request.info, request.path_name = _request_info(request)
        return await handler(request)

    return handle


def _request_info(request: Request) -> tuple[RequestInfo, str]:
    """Also gives the name as the path has it, since a list's RequestInfo may take one from its field selector."""
    parts = request.path.strip("/").split("/")
    if parts[0] == "api" and len(parts) > 2:
        group = ""
        _, version, *rest = parts
    elif parts[0] == "apis" and len(parts) > 3:
        _, group, version, *rest = parts
    else:
        return RequestInfo(verb=request.method.lower(), path=request.path), ""
    verb = _VERBS.get(request.method, "")
    if rest[0] == "watch" and len(rest) > 1:
        verb = "watch" if verb == "get" else ""
        rest = rest[1:]
    namespace = ""
    if rest[0] == "namespaces" and len(rest) > 1:
        namespace = rest[1]
        if len(rest) > 2 and rest[2] not in ("status", "finalize"):
            rest = rest[2:]
    path_name = rest[1] if len(rest) > 1 else ""
    name = path_name
    if not name:
        if verb == "get":
            verb = "watch" if request.flag("watch") else "list"
            name = _selected_name(request)
        elif verb == "delete":
            verb = "deletecollection"
    # What follows /proxy is the proxied path. After any other subresource, more segments name nothing.
    subresource = "proxy" if rest[2:3] == ["proxy"] else "/".join(rest[2:])
    info = RequestInfo(
        verb=verb,
        path=request.path,
        resource=rest[0],
        group=group,
        version=version,
        subresource=subresource,
        namespace=namespace,
        name=name,
    )
    if request.query and not path_name and verb in ("list", "watch", "deletecollection"):
        info.field_selector = request.query.get("fieldSelector", "")
        info.label_selector = request.query.get("labelSelector", "")
    return info, path_name


def _selected_name(request: Request) -> str:
    selector = request.query.get("fieldSelector", "")
    if "metadata.name" not in selector:
        return ""
    try:
        terms = parse_fields(selector)
    except ApiError:
        return ""  # The verb reports it, once the caller is known.
    return next((term.value for term in terms if term.field == "metadata.name" and term.equal), "")
