"""Each verb of a resource: from the request to the registry, and from the registry's answer to a response."""

from collections.abc import Awaitable, Callable

from multidict import istr

from apiserver.endpoints import options, watches
from apiserver.endpoints.encoders import Presenter, failure
from apiserver.endpoints.messages import JSON, Request, Response
from apiserver.endpoints.negotiation import content_type, decode_body
from apiserver.meta import Object, errors
from apiserver.meta.options import refuse_options
from apiserver.meta.problems import forbidden, missing
from apiserver.registry import bodies, deletes, patches, queries, writes
from apiserver.registry.calls import Call
from apiserver.registry.subresources import Action, Projection

SERVED_BY = istr("X-Served-By")
VerbHandler = Callable[[Request, Call], Awaitable[Response]]


async def get(request: Request, call: Call) -> Response:
    presenter = Presenter(request, call.collection)
    record, source = await queries.get(call, request.query.get("resourceVersion", ""))
    if record is None:
        response = failure(request, _not_found(call))
    elif call.subresource and isinstance(handler := call.collection.handler(call.subresource), Projection):
        response = presenter.one(handler.read(record.decode()))
    else:
        response = presenter.one(record)
    response.headers.append((SERVED_BY, source))
    return response


def _not_found(call: Call) -> errors.ApiError:
    resource = call.resource
    error = errors.not_found(resource, call.name)
    if call.subresource == "scale" and not resource.is_custom and call.collection.context.release.minor < 33:
        error.details = errors.identify(resource.group, f"{resource.plural}/scale", call.name)
    return error


async def select(request: Request, call: Call) -> Response:
    presenter = Presenter(request, call.collection)
    items = await queries.select(call, options.list_options(request))
    response = presenter.many(items.records, items.metadata)
    response.headers.append((SERVED_BY, items.source))
    return response


async def watch(request: Request, call: Call) -> Response:
    presenter = Presenter(request, call.collection)
    media = presenter.watch_content_type()
    selecting = options.list_options(request, watch=True, name=call.name)
    if not call.collection.context.release.has("WatchList"):
        refuse_options("ListOptions", selecting.problems_without_watch_list())
    opened = await queries.watch(call, selecting)
    frames = watches.frames(request, opened, call.collection, presenter)
    return Response(200, content_type=media, headers=[(SERVED_BY, opened.source)], chunks=frames)


async def _body(request: Request, call: Call) -> Object:
    repeated: list[str] = []
    value = await decode_body(request, call.kind.schema, repeated)
    json_size = len(request.body) if content_type(request) == JSON else 0
    obj = await bodies.read(call, value, repeated, size=json_size)
    if request.audit:
        request.audit.note_sent(obj)
    return obj


async def create(request: Request, call: Call) -> Response:
    presenter = Presenter(request, call.collection)
    options.take_write_options(request, call, "CreateOptions")
    body = await _body(request, call)
    action = call.collection.handler(call.subresource) if call.subresource else call.collection.strategy.action
    if isinstance(action, Action):
        return presenter.one(await writes.act(call, action, body), 201)
    return presenter.one(await writes.create(call, body), 201)


async def update(request: Request, call: Call) -> Response:
    presenter = Presenter(request, call.collection)
    options.take_write_options(request, call, "UpdateOptions")
    answer, created = await writes.replace(call, await _body(request, call))
    return presenter.one(answer, 201 if created else 200)


async def patch(request: Request, call: Call) -> Response:
    patch_type = content_type(request)
    accepted = patches.patch_types(call)
    if patch_type not in accepted:
        message = f"the patch was in an unknown format - accepted media types include: {', '.join(accepted)}"
        raise errors.unsupported_media_type(message, None if call.resource.is_custom else {})
    presenter = Presenter(request, call.collection)
    problems = []
    if patch_type != patches.APPLY_PATCH and "force" in request.query:
        problems.append(forbidden("force", "may not be specified for non-apply patch"))
    if patch_type == patches.APPLY_PATCH and not request.query.get("fieldManager"):
        problems.append(missing("fieldManager", "is required for apply patch"))
    options.take_write_options(request, call, "PatchOptions", *problems)
    answer, created = await patches.patch(call, patch_type, request.body, force=bool(request.flag("force")))
    return presenter.one(answer, 201 if created else 200)


async def delete(request: Request, call: Call) -> Response:
    presenter = Presenter(request, call.collection)
    how = await options.delete_options(request, call)
    answer, removed = await deletes.delete(call, how)
    return presenter.one(answer, 202 if not removed and how.orphan_dependents is False else 200)


async def delete_collection(request: Request, call: Call) -> Response:
    presenter = Presenter(request, call.collection)
    selecting = options.list_options(request)
    items = await deletes.delete_collection(call, await options.delete_options(request, call), selecting)
    return presenter.many(items.records, items.metadata)


HANDLERS: dict[str, VerbHandler] = {
    "get": get,
    "list": select,
    "watch": watch,
    "create": create,
    "update": update,
    "patch": patch,
    "delete": delete,
    "deletecollection": delete_collection,
}
