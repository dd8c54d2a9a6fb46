"""Compiles a custom resource's openAPIV3Schema to the form that built-in kinds have."""

from apiserver.catalog.builtin import schema_named
from apiserver.catalog.schema import ANY, Field, Form, Schema
from apiserver.meta import Object

PRESERVES = "x-kubernetes-preserve-unknown-fields"
EMBEDDED = "x-kubernetes-embedded-resource"
INT_OR_STRING = "x-kubernetes-int-or-string"
LIST_TYPE = "x-kubernetes-list-type"
LIST_KEYS = "x-kubernetes-list-map-keys"
MAP_TYPE = "x-kubernetes-map-type"
RULES = "x-kubernetes-validations"
# Every resource has these, whatever its schema says.
RESOURCE_FIELDS = ("apiVersion", "kind", "metadata")
_SCALARS = {"string": Form.STRING, "boolean": Form.BOOLEAN, "integer": Form.INT64, "number": Form.DOUBLE}


def part(schema: Object, keyword: str) -> Object | None:
    """The schema under `items` or `additionalProperties`, either of which may also hold something else."""
    inner = schema.get(keyword)
    return inner if type(inner) is dict else None


def compile_schema(source: Object, *, is_resource: bool = False) -> Schema:
    kind = source.get("type", "")
    if source.get(INT_OR_STRING):
        return Schema(Form.INT_OR_STRING)
    if kind in _SCALARS:
        return Schema(_SCALARS[kind])
    if kind == "array":
        items = compile_schema(part(source, "items") or {})
        list_type = source.get(LIST_TYPE, "atomic")
        keys = tuple(source.get(LIST_KEYS, ()))
        return Schema(Form.LIST, items=items, list_type=list_type, list_keys=keys)
    if kind != "object" and not is_resource:
        return ANY
    is_atomic = source.get(MAP_TYPE) == "atomic"
    if values := part(source, "additionalProperties"):
        return Schema(Form.MAP, items=compile_schema(values), atomic=is_atomic)
    is_open = source.get(PRESERVES) or source.get("additionalProperties") is True
    schema = Schema(Form.STRUCT, items=ANY if is_open else None, atomic=is_atomic)
    for name, inner in source.get("properties", {}).items():
        schema.fields[name] = _field(name, compile_schema(inner))
        schema.fields[name].default = inner.get("default")
    if is_resource or source.get(EMBEDDED):
        known = (Schema(Form.STRING), Schema(Form.STRING), schema_named("meta.v1.ObjectMeta"))
        schema.fields.update({name: _field(name, inner) for name, inner in zip(RESOURCE_FIELDS, known, strict=True)})
    return schema


def _field(name: str, schema: Schema) -> Field:
    """Unlike Go's, these fields keep their zeros and are never filled in."""
    return Field(name, schema, pointer=True, omit_empty=True)
