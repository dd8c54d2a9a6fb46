"""OpenAPI v2 in gnostic's protobuf messages (openapi.v2), which is the only form of it that kubectl reads.

Each message is a table from a JSON key to a field number and the way to write that field.
"""

import struct
from collections.abc import Callable
from typing import Any

from apiserver.codec import json
from apiserver.codec.protobuf.wire import FIXED64, VARINT, delimited, tag, varint
from apiserver.meta import Object

# Takes a field number and a value, and gives the whole field.
_Writer = Callable[[int, Any], bytes]
_Encoder = Callable[[Any], bytes]


def _text(number: int, value: str) -> bytes:
    return delimited(number, value.encode())


def _integer(number: int, value: int) -> bytes:
    return tag(number, VARINT) + varint(value)


def _double(number: int, value: float) -> bytes:
    return tag(number, FIXED64) + struct.pack("<d", value)


def _any(number: int, value: Any) -> bytes:
    """It holds YAML. JSON is that, but for the characters that YAML wants escaped."""
    text = json.encode(value).decode()
    if not text.isprintable():
        text = "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
    return delimited(number, _text(2, text))


def _each(write: _Writer) -> _Writer:
    return lambda number, values: b"".join(write(number, value) for value in values)


def _nested(encode: _Encoder) -> _Writer:
    return lambda number, value: delimited(number, encode(value))


def _inside(inner: int, write: _Writer) -> _Writer:
    """A message with just one field set."""
    return lambda number, value: delimited(number, write(inner, value))


def _named(write: _Writer) -> _Writer:
    """A JSON object, as pairs of a name and a value."""
    return lambda number, values: b"".join(
        delimited(number, _text(1, name) + write(2, value)) for name, value in values.items()
    )


_write_extensions = _named(_any)


def _message(fields: dict[str, tuple[int, _Writer]], extensions: int = 0) -> _Encoder:
    def encode(value: Object) -> bytes:
        known = [fields[key][1](fields[key][0], item) for key, item in value.items() if key in fields]
        extra = {key: item for key, item in value.items() if extensions and key.startswith("x-")}
        return b"".join(known) + (_write_extensions(extensions, extra) if extra else b"")

    return encode


def schema(value: Object) -> bytes:
    return _schema(value)


def _additional(number: int, value: Object | bool) -> bytes:
    return delimited(number, _integer(2, value) if isinstance(value, bool) else delimited(1, schema(value)))


_schema = _message(
    {
        "$ref": (1, _text),
        "format": (2, _text),
        "title": (3, _text),
        "description": (4, _text),
        "multipleOf": (6, _double),
        "maximum": (7, _double),
        "exclusiveMaximum": (8, _integer),
        "minimum": (9, _double),
        "exclusiveMinimum": (10, _integer),
        "maxLength": (11, _integer),
        "minLength": (12, _integer),
        "pattern": (13, _text),
        "maxItems": (14, _integer),
        "minItems": (15, _integer),
        "uniqueItems": (16, _integer),
        "maxProperties": (17, _integer),
        "minProperties": (18, _integer),
        "required": (19, _each(_text)),
        "enum": (20, _each(_any)),
        "additionalProperties": (21, _additional),
        "type": (22, _inside(1, _text)),
        "items": (23, _inside(1, _nested(schema))),
        "properties": (25, _inside(1, _named(_nested(schema)))),
    },
    extensions=31,
)
_PLACED: dict[str, tuple[int, _Writer]] = {"required": (1, _integer), "in": (2, _text), "name": (4, _text)}
_BODY = _message({"name": (2, _text), "in": (3, _text), "required": (4, _integer), "schema": (5, _nested(schema))})
_QUERY = _message({**_PLACED, "type": (6, _text), "uniqueItems": (20, _integer)})
_PATH = _message({**_PLACED, "type": (5, _text), "uniqueItems": (19, _integer)})


def _parameter(value: Object) -> bytes:
    if value["in"] == "body":
        return delimited(1, _BODY(value))
    return delimited(2, delimited(3, _QUERY(value)) if value["in"] == "query" else delimited(4, _PATH(value)))


_PARAMETERS = _each(_inside(1, _nested(_parameter)))
_RESPONSE = _message({"description": (1, _text), "schema": (2, _inside(1, _nested(schema)))})
_OPERATION = _message(
    {
        "tags": (1, _each(_text)),
        "operationId": (5, _text),
        "produces": (6, _each(_text)),
        "consumes": (7, _each(_text)),
        "parameters": (8, _PARAMETERS),
        "responses": (9, _inside(1, _named(_inside(1, _nested(_RESPONSE))))),
    },
    extensions=13,
)
_METHODS = {"get": 2, "put": 3, "post": 4, "delete": 5, "patch": 8}
path_item = _message(
    {**{method: (number, _nested(_OPERATION)) for method, number in _METHODS.items()}, "parameters": (9, _PARAMETERS)}
)


def document(info: dict[str, str], paths: dict[str, bytes], definitions: dict[str, bytes]) -> bytes:
    """Takes paths and definitions that are already encoded."""
    heading = _text(1, "2.0") + delimited(2, _text(1, info["title"]) + _text(2, info["version"]))
    return heading + delimited(8, _named(delimited)(2, paths)) + delimited(9, _named(delimited)(1, definitions))
