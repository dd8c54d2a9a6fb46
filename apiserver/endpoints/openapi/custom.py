"""A custom resource's own schema, as it is published.

Version 3 has nearly all of it. Version 2 loses whatever it cannot say, and with that every demand that would
make an older kubectl refuse a valid object.
"""

from apiserver.catalog.custom import PRESERVES
from apiserver.catalog.resources import Resource
from apiserver.endpoints.openapi.definitions import KINDS, Definitions, group_version_kind
from apiserver.meta import Object

_NEVER_PUBLISHED = ("example", "externalDocs")
_NOT_IN_V2 = (*_NEVER_PUBLISHED, "allOf", "anyOf", "oneOf", "not", "default", "nullable")
_INT_OR_STRING = [{"type": "integer"}, {"type": "string"}]
_TYPE_FIELDS = {
    "apiVersion": {"description": "The group and version that this object is written in.", "type": "string"},
    "kind": {"description": "The type of this object.", "type": "string"},
}


def name_of(resource: Resource, kind: str) -> str:
    return ".".join([*reversed(resource.group.split(".")), resource.version, kind])


def define(definitions: Definitions, resource: Resource, selectable: tuple[str, ...]) -> None:
    """Adds the kind and its list."""
    source = resource.openapi_schema or {"type": "object", PRESERVES: True}
    if source.get(PRESERVES) and not definitions.v3:
        published: Object = {"type": "object"}
    else:
        published = _published(definitions, source)
        published["properties"] = {**published.get("properties", {}), **_identity(definitions, "ObjectMeta")}
    items = {"type": "array", "items": definitions.reference(name_of(resource, resource.kind))}
    listing: Object = {
        "description": f"A list of {resource.plural}.",
        "type": "object",
        "required": ["items"],
        "properties": {**_identity(definitions, "ListMeta"), "items": items},
    }
    for kind, schema in ((resource.kind, published), (resource.list_kind, listing)):
        schema[KINDS] = [group_version_kind(resource.api_version, kind)]
        if selectable:
            schema["x-kubernetes-selectable-fields"] = [{"fieldPath": path} for path in selectable]
        definitions.schemas[name_of(resource, kind)] = schema


def _identity(definitions: Definitions, metadata_type: str) -> Object:
    metadata = definitions.annotated(definitions.of_meta(metadata_type), {"description": "The standard metadata."})
    return {**_TYPE_FIELDS, "metadata": metadata}


def _published(definitions: Definitions, source: Object) -> Object:
    dropped = _NEVER_PUBLISHED if definitions.v3 else _NOT_IN_V2
    schema = {key: value for key, value in source.items() if key not in dropped}
    if not definitions.v3:
        _loosen(schema, source)
    elif schema.get("x-kubernetes-int-or-string"):
        _spell_out_int_or_string(schema)
    if "properties" in schema:
        schema["properties"] = {name: _published(definitions, each) for name, each in schema["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _published(definitions, schema[key])
    if schema.get("x-kubernetes-embedded-resource") and (definitions.v3 or not schema.get(PRESERVES)):
        schema["properties"] = {**schema.get("properties", {}), **_identity(definitions, "ObjectMeta")}
        schema["required"] = list(dict.fromkeys([*schema.get("required", ()), "kind", "apiVersion"]))
    return schema


def _loosen(schema: Object, source: Object) -> None:
    if source.get("nullable") or source.get(PRESERVES):
        schema.pop("properties", None)
        schema.pop("items", None)
        if source.get("nullable") or schema.get("type") == "object":
            schema.pop("type", None)
    if schema.get("type") == "array" and not isinstance(schema.get("items"), dict):
        del schema["type"]
    values = source.get("additionalProperties")
    properties = source.get("properties", {})
    required = [name for name in schema.pop("required", ()) if not properties.get(name, {}).get("nullable")]
    if required and not (isinstance(values, dict) and values.get("nullable")):
        schema["required"] = required


def _spell_out_int_or_string(schema: Object) -> None:
    union = {"anyOf": _INT_OR_STRING}
    all_of = schema.get("allOf", [])
    if all_of[:1] != [union] and schema.setdefault("anyOf", _INT_OR_STRING) != _INT_OR_STRING:
        schema["allOf"] = [union, *all_of]
