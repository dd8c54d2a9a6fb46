"""A custom resource's normal form: without the fields that its schema lacks, and with the schema's defaults.

A value of the wrong type is left as it is, for validation to report.
"""

from collections.abc import Callable
from typing import Any

import msgspec

from apiserver.catalog.builtin import schema_named
from apiserver.catalog.custom import EMBEDDED, PRESERVES, part
from apiserver.catalog.normalise import normalise
from apiserver.catalog.scalars import MismatchError, mismatch
from apiserver.codec import json
from apiserver.meta import Object

# Returns a copy, and adds the paths of dropped fields to the list. Raises MismatchError for broken metadata.
Pruner = Callable[[Any, list[str]], Any]
# Changes a value in place.
Defaulter = Callable[[Any], None]
_UNCHANGED = frozenset({str, bool, type(None)})
_INT64 = range(-(2**63), 2**63)


def _plain(value: Any, _: list[str]) -> Any:
    """A copy with each number as Go would write it: 2.0 is 2, and what an int64 cannot hold is a double."""
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in _UNCHANGED else _plain(item, _) for key, item in value.items()}
    if kind is list:
        return [item if type(item) in _UNCHANGED else _plain(item, _) for item in value]
    if kind is int and value not in _INT64:
        if value.bit_length() > 1023:
            raise MismatchError("the number is too large")
        return float(value)
    return int(value) if kind is float and value.is_integer() and int(value) in _INT64 else value


def _metadata(value: Any, unknown: list[str]) -> Any:
    dropped: list[str] = []
    metadata = normalise(schema_named("meta.v1.ObjectMeta"), {} if value is None else value, dropped)
    unknown += [f".{path}" for path in dropped]
    return metadata


def _not_text(value: Any, _: list[str]) -> Any:
    raise mismatch(value, "a string")


def _drops_null(schema: Object | None) -> bool:
    return schema is not None and not schema.get("nullable") and schema.get("default") is None


def pruner(schema: Object, *, is_resource: bool = False, in_preserved_list: bool = False) -> Pruner:
    """The paths that it reports each start with a dot."""
    preserves = in_preserved_list or schema.get(PRESERVES, False)
    is_resource = is_resource or schema.get(EMBEDDED, False)
    properties, values = schema.get("properties", {}), part(schema, "additionalProperties")
    if preserves and not (is_resource or properties or "items" in schema or "additionalProperties" in schema):
        return _plain
    # A field's pruner is made when a body first has it.
    known: dict[str, Pruner] = {}
    if is_resource:
        known = {"apiVersion": _not_text, "kind": _not_text, "metadata": _metadata}
    unchanged = frozenset({str}) if is_resource else frozenset({str, bool})
    rest = pruner(values or {}) if "additionalProperties" in schema else _plain if preserves else None
    items: list[Pruner] = []

    def prune_object(value: Object, unknown: list[str]) -> Object:
        result = {}
        for name, item in value.items():
            prune = known.get(name) or (
                known.setdefault(name, pruner(properties[name])) if name in properties else rest
            )
            if prune is None:
                unknown.append(f".{name}")
            elif type(item) in unchanged and prune is not _metadata:
                result[name] = item
            elif item is not None or prune is _metadata or not _drops_null(properties.get(name, values)):
                seen = len(unknown)
                try:
                    result[name] = prune(item, unknown)
                except MismatchError as error:
                    raise error.under(f".{name}") from None
                if len(unknown) > seen:
                    unknown[seen:] = [f".{name}{path}" for path in unknown[seen:]]
        return result

    def prune_list(value: list[Any], unknown: list[str]) -> list[Any]:
        if not items:
            items.append(pruner(part(schema, "items") or {}, in_preserved_list=preserves))
        result: list[Any] = []
        for item in value:
            seen = len(unknown)
            result.append(item if type(item) is str else items[0](item, unknown))
            if len(unknown) > seen:
                unknown[seen:] = [f"[{len(result) - 1}]{path}" for path in unknown[seen:]]
        return result

    def prune_value(value: Any, unknown: list[str]) -> Any:
        kind = type(value)
        return (prune_object if kind is dict else prune_list if kind is list else _plain)(value, unknown)

    return prune_value


def _filler(schema: Object) -> Callable[[], Any] | None:
    if (default := schema.get("default")) is None:
        return None
    encoded = json.encode(_plain(default, []))
    return lambda: msgspec.json.decode(encoded)


def defaulter(schema: Object) -> Defaulter | None:
    """None where there is no default at any depth."""
    properties = schema.get("properties", {})
    fillers = [(name, fill, inner.get("nullable")) for name, inner in properties.items() if (fill := _filler(inner))]
    deeper = [(name, apply) for name, inner in properties.items() if (apply := defaulter(inner))]
    each = part(schema, "items") or part(schema, "additionalProperties") or {}
    fill_each, apply_each = None if each.get("nullable") else _filler(each), defaulter(each) if each else None
    container: Any = list if "items" in schema else dict

    def default_members(value: Any) -> None:
        if type(value) is container:
            for key, item in enumerate(value) if container is list else value.items():
                if item is None and fill_each:
                    item = value[key] = fill_each()
                if apply_each:
                    apply_each(item)

    def default_fields(value: Any) -> None:
        if type(value) is dict:
            for name, fill, is_nullable in fillers:
                if value.get(name) is None and not (is_nullable and name in value):
                    value[name] = fill()
            for name, apply in deeper:
                if name in value:
                    apply(value[name])

    return default_members if fill_each or apply_each else default_fields if fillers or deeper else None
