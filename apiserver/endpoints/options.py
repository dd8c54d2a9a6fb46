"""A request's query and body as the options of its verb."""

from functools import lru_cache

from apiserver.catalog.builtin import schema_named
from apiserver.catalog.normalise import normalise
from apiserver.catalog.scalars import MismatchError
from apiserver.codec import decode_off_the_loop
from apiserver.endpoints.messages import Request
from apiserver.endpoints.negotiation import content_type, decode
from apiserver.meta import Object, errors
from apiserver.meta.options import DeleteOptions, ListOptions, dry_run_problems, refuse_options
from apiserver.meta.problems import Problem, Problems, invalid, quote, too_long, unsupported
from apiserver.meta.selectors import FieldTerm, parse_fields, parse_labels
from apiserver.registry.calls import Call

_VALIDATION_MODES = ("", "Ignore", "Strict", "Warn")
_LONGEST_MANAGER = 128
_LONGEST_REMEMBERED = 256


def list_options(request: Request, *, watch: bool = False, name: str = "") -> ListOptions:
    query = request.query
    fields = parse_fields(query.get("fieldSelector", ""))
    if name:
        named = FieldTerm("metadata.name", name)
        if fields and named not in fields:
            raise errors.bad_request("fieldSelector metadata.name doesn't match requested name")
        fields = fields or (named,)
    return ListOptions(
        labels=parse_labels(query.get("labelSelector", "")),
        fields=fields,
        resource_version=query.get("resourceVersion", ""),
        match=query.get("resourceVersionMatch", ""),
        limit=request.integer("limit") or 0,
        continue_token=query.get("continue", ""),
        watch=watch,
        send_initial_events=request.flag("sendInitialEvents"),
        bookmarks=bool(request.flag("allowWatchBookmarks")),
        timeout_seconds=request.integer("timeoutSeconds") or 0,
    )


def take_write_options(request: Request, call: Call, kind: str, *more: Problem) -> None:
    """Sets the options of a create, update or patch on its call."""
    manager = request.query.get("fieldManager", "")
    if request.parameters or more:
        dry_run = request.values("dryRun")
        validation = request.query.get("fieldValidation", "")
        refuse_options(kind, [*more, *dry_run_problems(dry_run), *_write_problems(manager, validation)])
        call.dry_run = bool(dry_run)
        call.field_validation = validation or "Warn"
    agent = request.headers.get("user-agent", "").partition("/")[0]
    call.field_manager = manager or (agent if agent.isprintable() else "")[:_LONGEST_MANAGER]


def _write_problems(manager: str, validation: str) -> Problems:
    if len(manager.encode()) > _LONGEST_MANAGER:
        yield too_long("fieldManager", _LONGEST_MANAGER)
    if not manager.isprintable():
        yield invalid("fieldManager", manager, "must have printable characters only")
    if validation not in _VALIDATION_MODES:
        yield unsupported("fieldValidation", validation, _VALIDATION_MODES)


async def delete_options(request: Request, call: Call) -> DeleteOptions:
    """From the body if there is one, else from the query. A dry run counts in either place."""
    dry_run = request.values("dryRun")
    if request.body:
        if len(request.body) <= _LONGEST_REMEMBERED:
            sent = _remembered_delete_options(request.body, content_type(request))
        else:
            sent = await decode_off_the_loop(_read_delete_options, request.body, content_type(request))
        if request.audit:
            request.audit.note_sent({"kind": "DeleteOptions", "apiVersion": "meta.k8s.io/v1", **sent})
        dry_run += sent.get("dryRun", ())
        options = DeleteOptions.from_object(sent)
    else:
        options = DeleteOptions(
            grace_seconds=request.integer("gracePeriodSeconds"),
            propagation=request.query.get("propagationPolicy"),
            orphan_dependents=request.flag("orphanDependents"),
        )
    refuse_options("DeleteOptions", [*options.problems(), *dry_run_problems(dry_run)])
    call.dry_run = bool(dry_run)
    return options


def _read_delete_options(body: bytes, media: str) -> Object:
    schema = schema_named("meta.v1.DeleteOptions")
    try:
        sent: Object = normalise(schema, decode(body, media, schema, []) or {})
    except MismatchError as error:
        raise errors.bad_request(f"the body cannot be handled as DeleteOptions: {error}") from None
    if sent.get("kind", "DeleteOptions") != "DeleteOptions":
        raise errors.bad_request(f"the body must be DeleteOptions, not {quote(sent['kind'])}")
    return sent


# client-go sends a body with each DELETE, and it is nearly always the same one. The result is never changed.
_remembered_delete_options = lru_cache(maxsize=32)(_read_delete_options)
