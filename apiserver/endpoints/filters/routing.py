"""Finds the resource that a path leads to and makes the request's Call, or answers 404 or 405."""

from collections.abc import Awaitable

from apiserver.catalog.resources import Resource
from apiserver.endpoints.messages import Handler, Request, Response, no_such_page
from apiserver.meta import errors
from apiserver.meta.names import path_segment
from apiserver.meta.problems import quote
from apiserver.registry.calls import Call
from apiserver.registry.registry import Registry

_VERBS_WITH_NAME = ("get", "update", "patch", "delete", "watch")
_VERBS_WITHOUT_NAME = ("list", "watch", "create", "deletecollection")


def with_routing(handler: Handler, registry: Registry) -> Handler:
    def handle(request: Request) -> Awaitable[Response]:
        info = request.info
        if not info.resource:
            return handler(request)
        collection = registry.collection(info.api_version, info.resource)
        if collection is None:
            return _not_found(is_built_in=_is_built_in(info.group, registry))
        resource = collection.resource
        name = request.path_name
        namespace = info.namespace
        # To authorization a namespace is inside itself, but it is stored at the cluster's scope.
        if namespace == name and resource.name == "namespaces":
            namespace = ""
        is_misplaced = (name and not namespace) if resource.namespaced else namespace
        if is_misplaced:
            return _not_found(is_built_in=not resource.is_custom)
        if info.subresource:
            _check_subresource(request, resource)
        elif request.method == "HEAD" or not _serves(resource, info.verb, namespace, name):
            raise errors.method_not_allowed()
        # A shortcut: only a path with one of these can have an invalid segment.
        if "/." in request.path or "%" in request.path:
            _check_segments(name, namespace)
        request.call = Call(request.user, collection, namespace, name, info.subresource, query=request.query)
        return handler(request)

    return handle


def _is_built_in(group: str, registry: Registry) -> bool:
    return not group or any(resource.group == group and not resource.is_custom for resource in registry.catalog)


async def _not_found(*, is_built_in: bool) -> Response:
    """A path that leads nowhere gets a Status in a built-in group, and plain text elsewhere."""
    if is_built_in:
        raise errors.no_such_path()
    return no_such_page()


def _serves(resource: Resource, verb: str, namespace: str, name: str) -> bool:
    if verb not in resource.verbs:
        return False
    if name:
        return verb in _VERBS_WITH_NAME
    if resource.namespaced and not namespace:
        return verb in ("list", "watch")
    return verb in _VERBS_WITHOUT_NAME


def _check_subresource(request: Request, resource: Resource) -> None:
    """Raises 404 or 405."""
    info = request.info
    if info.subresource not in resource.subresources or info.verb == "watch":
        raise errors.not_found(resource, request.path_name) if resource.is_custom else errors.no_such_path()
    if info.subresource == "proxy":
        return  # It passes on any method, also those that have no verb.
    if request.method == "HEAD" or info.verb not in resource.subresources[info.subresource].verbs:
        raise errors.method_not_allowed()


def _check_segments(name: str, namespace: str) -> None:
    for label, segment in (("Name", name), ("Namespace", namespace)):
        for problem in path_segment(segment):
            raise errors.bad_request(f"{label} parameter invalid: {quote(segment)}: {problem.detail}")
