"""Finds the resource that a path leads to and makes the request's Call, or answers 404 or 405."""

from collections.abc import Awaitable

from apiserver.catalog.resources import Resource
from apiserver.endpoints.messages import Handler, Request, Response, no_such_page
from apiserver.meta import errors
from apiserver.meta.names import path_segment
from apiserver.meta.problems import quote
from apiserver.registry.calls import Call
from apiserver.registry.registry import Registry

_VERBS_WITH_NAME = ("get", "update", "patch", "delete")


def with_routing(handler: Handler, registry: Registry) -> Handler:
    def handle(request: Request) -> Awaitable[Response]:
        if request.info.resource:
            request.call = _call_for(request, registry)
            if request.call is None:
                return _no_such_page()
        return handler(request)

    return handle


async def _no_such_page() -> Response:
    return no_such_page()


def _call_for(request: Request, registry: Registry) -> Call | None:
    """A path that leads nowhere gets a Status in a built-in group. Elsewhere it gives None, for a 404 in plain text."""
    info = request.info
    name = request.path_name
    subresource = info.subresource
    collection = registry.collection(info.api_version, info.resource)
    if collection is None:
        if not info.group or any(each.group == info.group and not each.is_custom for each in registry.catalog):
            raise errors.no_such_path()
        return None
    resource = collection.resource
    namespace = info.namespace
    # To authorization a namespace is inside itself, but it is stored at the cluster's scope.
    if namespace == name and resource.name == "namespaces":
        namespace = ""
    is_misplaced = (name and not namespace) if resource.namespaced else namespace
    if is_misplaced:
        if resource.is_custom:
            return None
        raise errors.no_such_path()
    if subresource and (subresource not in resource.subresources or info.verb == "watch"):
        raise errors.not_found(resource, name) if resource.is_custom else errors.no_such_path()
    is_head = request.method == "HEAD" and subresource != "proxy"
    if is_head or not _serves(resource, subresource, info.verb, namespace, name):
        raise errors.method_not_allowed()
    # A path without these has no segment that is refused.
    if "/." in request.path or "%" in request.path:
        _check_segments(name, namespace)
    return Call(request.user, collection, namespace, name, subresource, query=request.query)


def _check_segments(name: str, namespace: str) -> None:
    for label, segment in (("Name", name), ("Namespace", namespace)):
        for problem in path_segment(segment):
            raise errors.bad_request(f"{label} parameter invalid: {quote(segment)}: {problem.detail}")


def _serves(resource: Resource, subresource: str, verb: str, namespace: str, name: str) -> bool:
    if subresource == "proxy":
        return True  # It passes on any method, also those that have no verb.
    if subresource:
        return verb in resource.subresources[subresource].verbs
    if verb not in resource.verbs:
        return False
    if resource.namespaced and not namespace:
        return verb in ("list", "watch")
    return verb == "watch" or (name != "") == (verb in _VERBS_WITH_NAME)
