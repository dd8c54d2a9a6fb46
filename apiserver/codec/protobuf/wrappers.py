"""Values that are plain in JSON and are messages of their own in protobuf."""

import base64
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

from apiserver.catalog.builtin import schema_named
from apiserver.catalog.schema import Field, Form, Schema
from apiserver.codec import json
from apiserver.meta import Object
from apiserver.meta.durations import go_duration_nanos
from apiserver.meta.times import format_time, parse_time

STRING, INT32, INT64, BOOLEAN = (Schema(form) for form in (Form.STRING, Form.INT32, Form.INT64, Form.BOOLEAN))
# Bytes that stay bytes. Every other schema of this form is base64 text in JSON.
OCTETS = Schema(Form.BYTES)
# Short, hashable and much repeated, so their conversions are worth remembering.
REMEMBERED = (Form.QUANTITY, Form.INT_OR_STRING, Form.TIME)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_GO_ESCAPES = [(character.encode(), b"\\u%04x" % ord(character)) for character in "<>&\u2028\u2029"]


class Wrapper(NamedTuple):
    message: Schema
    wrap: Callable[[Any], Object]
    # Gives None for a value that is not there.
    unwrap: Callable[[Object], Any]


def _message(*, pointers: bool = False, **fields: Schema) -> Schema:
    """A message whose fields are numbered in order. Pointers are written only when they are set."""
    numbered = enumerate(fields.items(), 1)
    return Schema(Form.STRUCT, fields={name: Field(name, of, pointers, proto=(n,)) for n, (name, of) in numbered})


ENVELOPE = Schema(
    Form.STRUCT,
    fields={
        "apiVersion": Field("apiVersion", STRING, proto=(1, 1)),
        "kind": Field("kind", STRING, proto=(1, 2)),
        "content": Field("content", OCTETS, proto=(2,)),
    },
)


def map_entry(values: Schema) -> Schema:
    return _message(key=STRING, value=values)


def from_base64(text: str) -> bytes:
    return base64.b64decode(text)


def to_base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def wrapper_of(schema: Schema) -> Wrapper:
    if schema.form in _wrappers():
        return _wrappers()[schema.form]
    if schema.form is not Form.LIST:
        return _schema_unions()[schema.form]
    message = _message(items=Schema(Form.LIST, items=schema.items))
    return Wrapper(message, lambda items: {"items": items}, lambda fields: fields.get("items", []))


def _time(*, micro: bool) -> Wrapper:
    def wrap(text: str) -> Object:
        span = parse_time(text) - _EPOCH
        return {"seconds": span.days * 86400 + span.seconds, "nanos": span.microseconds * 1000 if micro else 0}

    def unwrap(fields: Object) -> str | None:
        if not fields:
            return None
        fraction = fields.get("nanos", 0) // 1000 if micro else 0
        return format_time(_EPOCH + timedelta(seconds=fields.get("seconds", 0), microseconds=fraction), micro=micro)

    return Wrapper(_message(pointers=True, seconds=INT64, nanos=INT32), wrap, unwrap)


def _wrap_json(value: Any) -> Object:
    """Spelled as Go spells it: controllers compare a ControllerRevision's bytes with ones that they make."""
    raw = json.encode(value)
    for character, escaped in _GO_ESCAPES:
        raw = raw.replace(character, escaped)
    return {"raw": raw}


def _unwrap_int_or_string(fields: Object) -> Any:
    if fields.get("type", 0) not in (0, 1):
        raise ValueError("a value is neither an integer nor a string")
    return fields.get("text", "") if fields.get("type") else fields.get("number", 0)


@cache
def _wrappers() -> dict[Form, Wrapper]:
    any_json = Wrapper(
        _message(raw=OCTETS), _wrap_json, lambda fields: json.decode(fields["raw"]) if fields.get("raw") else None
    )
    return {
        Form.QUANTITY: Wrapper(
            _message(pointers=True, text=STRING), lambda text: {"text": text}, lambda fields: fields.get("text", "0")
        ),
        Form.INT_OR_STRING: Wrapper(
            _message(type=INT64, number=INT32, text=STRING),
            lambda value: {"type": 1, "text": value} if type(value) is str else {"number": value},
            _unwrap_int_or_string,
        ),
        Form.TIME: _time(micro=False),
        Form.MICRO_TIME: _time(micro=True),
        Form.DURATION: Wrapper(
            _message(nanos=INT64),
            lambda text: {"nanos": go_duration_nanos(text)},
            lambda fields: f"{fields.get('nanos', 0)}ns",
        ),
        **dict.fromkeys((Form.JSON, Form.RAW, Form.FIELDS), any_json),
    }


@cache
def _schema_unions() -> dict[Form, Wrapper]:
    one = schema_named("apiextensions.v1.JSONSchemaProps")

    def or_list(items: Schema) -> Wrapper:
        return Wrapper(
            _message(pointers=True, one=one, many=Schema(Form.LIST, items=items)),
            lambda value: {"one" if type(value) is dict else "many": value},
            lambda fields: fields.get("many") or fields.get("one"),
        )

    return {
        Form.SCHEMA_OR_ARRAY: or_list(one),
        Form.SCHEMA_OR_STRINGS: or_list(STRING),
        Form.SCHEMA_OR_BOOL: Wrapper(
            _message(pointers=True, allows=BOOLEAN, one=one),
            lambda value: {"allows": True, "one": value} if type(value) is dict else {"allows": value},
            lambda fields: fields.get("one", fields.get("allows", False)),
        ),
    }
