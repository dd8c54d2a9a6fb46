"""Compiles a schema to a function that writes its message.

Go writes every field that is not a pointer, set or not. Each message therefore starts as a copy of its
encoded zero fields, and the work done for an object depends only on the fields that it has.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from apiserver.catalog.scalars import ZEROS
from apiserver.catalog.schema import Field, Form, Schema
from apiserver.codec.protobuf.layout import layout
from apiserver.codec.protobuf.wire import FIXED64, SHORT, VARINT, delimited, head, heads, tag, varint
from apiserver.codec.protobuf.wrappers import OCTETS, REMEMBERED, from_base64, wrapper_of
from apiserver.meta import Object

Encoder = Callable[[Any], bytes]
# A field's place in its message, its short heads if it is a string, and what writes it whole.
_Plan = tuple[int, tuple[bytes, ...] | None, Encoder]


def encoder(schema: Schema) -> Encoder:
    """Gives a value's content, without a tag or a length."""
    encode: Encoder | None = schema.compiled.get("protobuf writer")
    if encode is None:
        encode = _compile(schema)
        schema.compiled["protobuf writer"] = encode
    return encode


def _compile(schema: Schema) -> Encoder:
    if schema.form is Form.STRUCT:
        return _struct_encoder(schema)
    if schema.form is Form.STRING:
        return str.encode
    if schema.form is Form.BYTES:
        return bytes if schema is OCTETS else from_base64
    message, wrap, _ = wrapper_of(schema)
    encode = encoder(message)

    def encode_wrapped(value: Any) -> bytes:
        return b"" if value is None else encode(wrap(value))

    if schema.form not in REMEMBERED:
        return encode_wrapped
    remembered = lru_cache(maxsize=256)(encode_wrapped)

    def encode_remembered(value: Any) -> bytes:
        is_long = type(value) is str and len(value) > SHORT
        return encode_wrapped(value) if is_long else remembered(value)

    return encode_remembered


def _struct_encoder(schema: Schema) -> Encoder:
    places = list(layout(schema).items())
    zeros = [_zero(number, place) if isinstance(place, Field) else b"" for number, place in places]
    embedded = [(slot, _writer(n, place)) for slot, (n, place) in enumerate(places) if isinstance(place, Schema)]
    slots = {place.name: slot for slot, (_, place) in enumerate(places) if isinstance(place, Field)}
    # A field is compiled when an object first has it: most never are, and a type may contain itself.
    plans: dict[str, _Plan] = {}
    join = b"".join

    def plan(name: str) -> _Plan:
        field = schema.fields[name]
        short = heads(field.proto[0]) if field.schema.form is Form.STRING else None
        return slots[name], short, _writer(field.proto[0], field.schema)

    def encode_struct(obj: Object) -> bytes:
        parts = zeros.copy()
        for name, value in obj.items():
            if name not in plans:
                if name not in slots:
                    continue
                plans[name] = plan(name)
            if value is None:
                continue
            slot, short, write = plans[name]
            if short:
                content = value.encode()
                if len(content) < SHORT:
                    parts[slot] = short[len(content)] + content
                    continue
            parts[slot] = write(value)
        for slot, write in embedded:
            parts[slot] = write(obj)
        return join(parts)

    return encode_struct


def _zero(number: int, field: Field) -> bytes:
    form = field.schema.form
    if field.pointer or form in (Form.MAP, Form.BYTES) or (form is Form.LIST and not field.schema.wrapped):
        return b""
    return _writer(number, field.schema)({} if form is Form.STRUCT else ZEROS.get(form))


def _writer(number: int, schema: Schema) -> Encoder:
    """Gives a whole field: its tag, its length and its content, repeated for a list or a map."""
    form = schema.form
    if form in (Form.BOOLEAN, Form.INT32, Form.INT64):
        opening = tag(number, VARINT)
        return lambda value: opening + varint(value)
    if form is Form.DOUBLE:
        return lambda value: tag(number, FIXED64) + struct.pack("<d", value)
    if form is Form.MAP:
        assert schema.items
        return _map_writer(number, schema.items)
    if form is Form.LIST and not schema.wrapped:
        assert schema.items
        write_item = _writer(number, schema.items)
        return lambda items: b"".join(map(write_item, items))
    encode = encoder(schema)
    short = heads(number)

    def write(value: Any) -> bytes:
        content = encode(value)
        size = len(content)
        return (short[size] if size < SHORT else head(number, size)) + content

    return write


def _map_writer(number: int, values: Schema) -> Encoder:
    write_value = _writer(2, values)
    short = heads(number)
    short_key = heads(1)

    def write_map(mapping: Object) -> bytes:
        parts = []
        for key in sorted(mapping):
            name = key.encode()
            value = mapping[key]
            entry = short_key[len(name)] + name if len(name) < SHORT else delimited(1, name)
            if value is not None or values.form is Form.TIME:
                entry += write_value(value)
            parts.append(short[len(entry)] + entry if len(entry) < SHORT else delimited(number, entry))
        return b"".join(parts)

    return write_map
