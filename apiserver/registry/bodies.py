"""From what a client sent to an object in normal form, with its defaults."""

from collections.abc import Container
from typing import Any

from apiserver.attributes import Refusal
from apiserver.catalog.scalars import MismatchError
from apiserver.meta import Object, errors
from apiserver.meta.checks import at
from apiserver.meta.problems import quote
from apiserver.registry.calls import Call
from apiserver.registry.decoding import Decoding
from apiserver.registry.subresources import Action

_IDENTIFYING = ("apiVersion", "kind", "metadata")


def accept(
    call: Call, value: Any, repeated: list[str], refuse: Refusal | None = None, settled: Object | None = None
) -> Object:
    """Returns a new object. `refuse` makes the error for a value that does not fit, by default a 400.

    `settled` has further top-level fields, which come unchanged from storage and so are in normal form.
    """
    kind, strategy = call.kind, call.collection.strategy
    refuse = refuse or (lambda why: errors.bad_request(f"the body cannot be handled as a {kind.kind}: {why}"))
    obj = normalised(call, {} if value is None else value, repeated, refuse)
    obj.update(settled or ())
    handler = call.collection.handler(call.subresource) if call.subresource else strategy.action
    if isinstance(handler, Action):
        handler.default(obj)
    elif kind.kind == call.resource.kind:
        if settled:
            strategy.default_patched(obj, settled)
        else:
            strategy.default(obj)
    return obj


def set_aside(obj: Object, touched: Container[str]) -> Object:
    """Takes out of a stored object the fields that a patch leaves alone, for `accept` to take as settled."""
    return {name: obj.pop(name) for name in list(obj) if name not in touched and name not in _IDENTIFYING}


def normalised(call: Call, value: Any, repeated: list[str], refuse: Refusal) -> Object:
    """As `accept`, without the defaults."""
    kind = call.kind
    if type(value) is not dict:
        raise refuse("it is not an object")
    decoding = decoding_of(call)
    decoding.check_type(value, refuse)
    unknown: list[str] = []
    try:
        obj = decoding.normalise(value, unknown)
    except MismatchError as error:
        raise refuse(str(error)) from None
    if unknown or repeated:
        _complain(call, repeated, unknown, refuse)
    obj["apiVersion"], obj["kind"] = kind.api_version, kind.kind
    # An empty list asks for the managers to be cleared, and would be lost in normal form.
    if at(value, "metadata", "managedFields") == []:
        obj["metadata"]["managedFields"] = [{}]
    return obj


def decoding_of(call: Call) -> Decoding:
    return call.collection.strategy.decoding if call.kind.kind == call.resource.kind else Decoding(call.kind)


def _complain(call: Call, repeated: list[str], unknown: list[str], refuse: Refusal) -> None:
    complaints = [f"duplicate field {quote(path)}" for path in repeated[:100]]
    complaints += [f"unknown field {quote(path)}" for path in unknown[:100]]
    if call.field_validation == "Strict":
        raise refuse(f"strict decoding error: {', '.join(complaints)}")
    if call.field_validation == "Warn":
        call.warnings += complaints


def place(call: Call, obj: Object) -> None:
    """Checks that an object belongs where the call points, and fills in its namespace."""
    metadata = obj["metadata"]
    if call.name and metadata.get("name") != call.name:
        given = quote(metadata.get("name", ""))
        raise errors.bad_request(f"the name of the object ({given}) does not match the name on the URL ({call.name})")
    place_in_namespace(call, metadata)


def place_in_namespace(call: Call, metadata: Object) -> None:
    if not call.namespace:
        metadata.pop("namespace", None)
    elif metadata.setdefault("namespace", call.namespace) != call.namespace:
        why = "the namespace of the provided object does not match the namespace sent on the request"
        raise errors.bad_request(why)
