"""OpenAPI v2 in gnostic's protobuf messages (openapi.v2), which is the only form of it that kubectl reads."""

from collections.abc import Callable
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from apiserver.codec import json
from apiserver.meta import Object

_Field = descriptor_pb2.FieldDescriptorProto
# The part of gnostic's messages that we write: each field's number and type. Fields are named after the JSON keys.
_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Document": {"swagger": (1, "string"), "info": (2, "Info"), "paths": (8, "Paths"), "definitions": (9, "Schemas")},
    "Info": {"title": (1, "string"), "version": (2, "string")},
    "Paths": {"named": (2, "[]NamedEncoded")},
    "Schemas": {"named": (1, "[]NamedEncoded")},
    # On the wire a message is the same as its bytes, so paths and definitions can be encoded once and kept.
    "NamedEncoded": {"name": (1, "string"), "value": (2, "bytes")},
    "Any": {"yaml": (2, "string")},
    "NamedAny": {"name": (1, "string"), "value": (2, "Any")},
    "Schema": {
        "ref": (1, "string"),
        "format": (2, "string"),
        "title": (3, "string"),
        "description": (4, "string"),
        "multipleOf": (6, "double"),
        "maximum": (7, "double"),
        "exclusiveMaximum": (8, "bool"),
        "minimum": (9, "double"),
        "exclusiveMinimum": (10, "bool"),
        "maxLength": (11, "int64"),
        "minLength": (12, "int64"),
        "pattern": (13, "string"),
        "maxItems": (14, "int64"),
        "minItems": (15, "int64"),
        "uniqueItems": (16, "bool"),
        "maxProperties": (17, "int64"),
        "minProperties": (18, "int64"),
        "required": (19, "[]string"),
        "enum": (20, "[]Any"),
        "additionalProperties": (21, "SchemaItem"),
        "type": (22, "TypeItem"),
        "items": (23, "SchemaItem"),
        "properties": (25, "Schemas"),
        "extensions": (31, "[]NamedAny"),
    },
    "SchemaItem": {"schema": (1, "bytes"), "boolean": (2, "bool")},
    "TypeItem": {"value": (1, "string")},
    "PathItem": {
        "get": (2, "Operation"),
        "put": (3, "Operation"),
        "post": (4, "Operation"),
        "delete": (5, "Operation"),
        "patch": (8, "Operation"),
        "parameters": (9, "[]ParametersItem"),
    },
    "Operation": {
        "tags": (1, "[]string"),
        "operationId": (5, "string"),
        "produces": (6, "[]string"),
        "consumes": (7, "[]string"),
        "parameters": (8, "[]ParametersItem"),
        "responses": (9, "Responses"),
        "extensions": (13, "[]NamedAny"),
    },
    "ParametersItem": {"parameter": (1, "Parameter")},
    "Parameter": {"body": (1, "BodyParameter"), "other": (2, "NonBodyParameter")},
    "BodyParameter": {"name": (2, "string"), "in": (3, "string"), "required": (4, "bool"), "schema": (5, "bytes")},
    "NonBodyParameter": {"query": (3, "QueryParameter"), "path": (4, "PathParameter")},
    "QueryParameter": {"in": (2, "string"), "name": (4, "string"), "type": (6, "string"), "uniqueItems": (20, "bool")},
    "PathParameter": {
        "required": (1, "bool"),
        "in": (2, "string"),
        "name": (4, "string"),
        "type": (5, "string"),
        "uniqueItems": (19, "bool"),
    },
    "Responses": {"named": (1, "[]NamedResponseValue")},
    "NamedResponseValue": {"name": (1, "string"), "value": (2, "ResponseValue")},
    "ResponseValue": {"response": (1, "Response")},
    "Response": {"description": (1, "string"), "schema": (2, "SchemaItem")},
}


def _message_classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="openapi.proto")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, declared) in fields.items():
            label = _Field.LABEL_REPEATED if declared.startswith("[]") else _Field.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=number, label=label)
            type_name = declared.removeprefix("[]")
            if type_name in _MESSAGES:
                field.type = _Field.TYPE_MESSAGE
                field.type_name = f".{type_name}"
            else:
                field.type = _Field.Type.Value(f"TYPE_{type_name.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


_CLASSES = _message_classes()


def document(info: dict[str, str], paths: dict[str, bytes], definitions: dict[str, bytes]) -> bytes:
    """Takes paths and definitions that are already encoded."""
    parts = {"paths": {"named": _named(paths)}, "definitions": {"named": _named(definitions)}}
    return _encode("Document", {"swagger": "2.0", "info": info, **parts})


def schema(value: Object) -> bytes:
    fields = _known_fields("Schema", value)
    if "$ref" in value:
        fields["ref"] = value["$ref"]
    if "type" in value:
        fields["type"] = {"value": value["type"]}
    if "enum" in value:
        fields["enum"] = [_any(each) for each in value["enum"]]
    if "properties" in value:
        fields["properties"] = {"named": _named(value["properties"], schema)}
    for key in ("items", "additionalProperties"):
        if key in value:
            fields[key] = _schema_item(value[key])
    return _encode("Schema", fields)


def path_item(value: Object) -> bytes:
    fields: Object = {method: _operation(each) for method, each in value.items() if method != "parameters"}
    fields["parameters"] = [_parameter(each) for each in value["parameters"]]
    return _encode("PathItem", fields)


def _encode(message: str, fields: Object) -> bytes:
    encoded: bytes = _CLASSES[message](**fields).SerializeToString()
    return encoded


def _known_fields(message: str, value: Object) -> Object:
    fields = {key: item for key, item in value.items() if key in _MESSAGES[message]}
    fields["extensions"] = _named({key: item for key, item in value.items() if key.startswith("x-")}, _any)
    return fields


def _named(values: Object, convert: Callable[[Any], object] = bytes) -> list[Object]:
    return [{"name": name, "value": convert(value)} for name, value in values.items()]


def _any(value: object) -> Object:
    """It holds YAML. JSON is that, but for the characters that YAML wants escaped."""
    text = json.encode(value).decode()
    if not text.isprintable():
        text = "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
    return {"yaml": text}


def _schema_item(value: Object | bool) -> Object:
    return {"boolean": value} if isinstance(value, bool) else {"schema": schema(value)}


def _operation(value: Object) -> Object:
    fields = _known_fields("Operation", value)
    fields["parameters"] = [_parameter(each) for each in value.get("parameters", ())]
    fields["responses"] = {"named": _named(value["responses"], _response)}
    return fields


def _parameter(value: Object) -> Object:
    if value["in"] == "body":
        return {"parameter": {"body": {**value, "schema": schema(value["schema"])}}}
    return {"parameter": {"other": {value["in"]: value}}}


def _response(value: Object) -> Object:
    body = {"schema": _schema_item(value["schema"])} if "schema" in value else {}
    return {"response": {"description": value["description"], **body}}
