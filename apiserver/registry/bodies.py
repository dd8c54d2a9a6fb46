"""From what a client sent to an object in normal form, with its defaults."""

from collections.abc import Awaitable, Container
from functools import partial
from typing import Any

from apiserver.attributes import Refusal
from apiserver.catalog.resources import Kind
from apiserver.catalog.scalars import MismatchError
from apiserver.codec import MOST_VALUES, json
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote
from apiserver.registry.calls import Call
from apiserver.registry.decoding import Decoding
from apiserver.registry.subresources import Action, Subresource
from apiserver.storage.protocol import LARGEST_VALUE

_IDENTIFYING = ("apiVersion", "kind", "metadata")
# Room for what a write drops before it is stored, such as a status, and for the 422 of a ConfigMap that is too long.
_LARGEST_WITH_DEFAULTS = 3 * LARGEST_VALUE
_MOST_COMPLAINTS = 100


def read(
    call: Call, value: Any, repeated: list[str], refuse: Refusal | None = None, size: int = 0
) -> Awaitable[Object]:
    """As `accept`, off the event loop if the value is large. `size` is the length of its JSON, if that is known."""
    call.weigh(size or len(json.encode(value)))
    return call.compute(accept, call, value, repeated, refuse)


def accept(
    call: Call, value: Any, repeated: list[str], refuse: Refusal | None = None, settled: Object | None = None
) -> Object:
    """Returns a new object. `refuse` makes the error for a value that does not fit, by default a 400.

    `settled` has further top-level fields, which come unchanged from storage and so are in normal form.
    """
    obj = _normalised(call, {} if value is None else value, repeated, refuse or partial(_bad_body, call.kind))
    return _defaulted(call, obj, settled or {})


def _defaulted(call: Call, obj: Object, settled: Object) -> Object:
    strategy = call.collection.strategy
    in_release = strategy.context.release.run
    obj.update(settled)
    handler = call.collection.handler(call.subresource) if call.subresource else strategy.action
    if isinstance(handler, Action):
        in_release(handler.default, obj)
    elif call.kind.kind == call.resource.kind:
        if settled:
            in_release(strategy.default_patched, obj, settled)
        else:
            in_release(strategy.default, obj)
    size = len(json.encode([item for name, item in obj.items() if name not in settled] if settled else obj))
    if size > _LARGEST_WITH_DEFAULTS:
        raise errors.too_large(f"with its defaults, an object may take at most {LARGEST_VALUE} bytes in storage")
    call.weigh(size)
    return obj


def accept_changes(call: Call, value: Object, old: Object, normal: Container[str] = ()) -> Object:
    """As `accept`, for the server's own update. The top-level fields that it leaves as they were are not read again.

    Nor are those named in `normal`, which the caller has brought into normal form.
    """
    unread = {}
    copied = {}
    settled = {}
    for name, item in value.items():
        if name in normal or (name == "metadata" and old and item == _metadata_without_managers(old)):
            copied[name] = item
        elif name not in _IDENTIFYING and name in old and item == old[name]:
            settled[name] = old[name]
        else:
            unread[name] = item
    if unread == {"apiVersion": call.kind.api_version, "kind": call.kind.kind} and value.keys() >= old.keys():
        call.empty_fields = []
        obj = unread
    else:
        obj = _normalised(call, unread, [], partial(_bad_body, call.kind))
    obj.update(json.deep_copy(copied))
    # A strategy may change any field, but a subresource puts back those that are not its own.
    handler = call.collection.handler(call.subresource) if call.subresource else None
    is_safe_to_share = isinstance(handler, Subresource) and settled.keys() <= set(handler.keeps)
    return _defaulted(call, obj, settled if is_safe_to_share else json.deep_copy(settled))


def _metadata_without_managers(obj: Object) -> Object:
    metadata: Object = obj["metadata"].copy()
    metadata.pop("managedFields", None)
    return metadata


def without_managers(obj: Object) -> Object:
    """A copy without managedFields, which are much of an object. A write that leaves them out keeps the old ones."""
    copy: Object = json.deep_copy({**obj, "metadata": _metadata_without_managers(obj)})
    return copy


def check_size(value: Any) -> None:
    """Refuses an object of so many values that its normal form would not fit in memory."""
    count = 0
    for level in json.levels(value):
        count += sum(map(len, level))
        if count > MOST_VALUES:
            raise errors.too_large(f"an object may hold at most {MOST_VALUES} values")


def _bad_body(kind: Kind, why: str) -> ApiError:
    return errors.bad_request(f'{kind.kind} in version "{kind.version}" cannot be handled as a {kind.kind}: {why}')


def set_aside(obj: Object, touched: Container[str]) -> Object:
    """Takes out of a stored object the fields that a patch leaves alone, for `accept` to take as settled."""
    return {name: obj.pop(name) for name in list(obj) if name not in touched and name not in _IDENTIFYING}


def _normalised(call: Call, value: Any, repeated: list[str], refuse: Refusal) -> Object:
    kind = call.kind
    if type(value) is not dict:
        raise refuse("it is not an object")
    if call.is_large:
        check_size(value)
    decoding = decoding_of(call)
    decoding.check_type(value, refuse)
    unknown: list[str] = []
    call.empty_fields = []
    try:
        obj = decoding.normalise(value, unknown, call.empty_fields)
    except MismatchError as error:
        raise refuse(str(error)) from None
    if unknown or repeated:
        _complain(call, repeated, unknown, refuse)
    obj["apiVersion"] = kind.api_version
    obj["kind"] = kind.kind
    # An empty list asks for the managers to be cleared, and would be lost in normal form.
    if (sent := value.get("metadata")) and sent.get("managedFields") == []:
        obj["metadata"]["managedFields"] = [{}]
    return obj


def decoding_of(call: Call) -> Decoding:
    return call.collection.strategy.decoding if call.kind.kind == call.resource.kind else Decoding(call.kind)


def _complain(call: Call, repeated: list[str], unknown: list[str], refuse: Refusal) -> None:
    complaints = [f"duplicate field {quote(path)}" for path in repeated[:_MOST_COMPLAINTS]]
    complaints += [f"unknown field {quote(path)}" for path in unknown[:_MOST_COMPLAINTS]]
    if call.field_validation == "Strict":
        raise refuse(f"strict decoding error: {', '.join(complaints)}")
    if call.field_validation == "Warn":
        call.warnings += complaints


def place(call: Call, obj: Object) -> None:
    """Checks that an object belongs where the call points, and fills in its namespace."""
    metadata = obj["metadata"]
    if call.name and metadata.get("name") != call.name:
        given = quote(metadata.get("name", ""))
        raise errors.bad_request(f"metadata.name {given} does not match the name on the URL, {quote(call.name)}")
    place_in_namespace(call, metadata)


def place_in_namespace(call: Call, metadata: Object) -> None:
    if not call.namespace:
        metadata.pop("namespace", None)
    elif metadata.setdefault("namespace", call.namespace) != call.namespace:
        why = f"metadata.namespace {quote(metadata['namespace'])} does not match the namespace sent on the request"
        raise errors.bad_request(why)
