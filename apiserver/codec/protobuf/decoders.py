"""Compiles a schema to a function that reads its message. Unknown fields are passed over, as in Go."""

import math
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from apiserver.catalog.schema import Field, Form, Schema
from apiserver.codec import DEEPEST_NESTING, TOO_DEEP, json
from apiserver.codec.protobuf.layout import layout
from apiserver.codec.protobuf.wire import DELIMITED, FIXED32, FIXED64, VARINT, read_varint
from apiserver.codec.protobuf.wrappers import OCTETS, REMEMBERED, map_entry, to_base64, wrapper_of
from apiserver.meta import Object

# Takes the data, where the content starts and ends, and its depth. Raises IndexError, ValueError or OverflowError.
Decoder = Callable[[bytes, int, int, int], Any]
# What to do with a field's value. Plain numbers, since the loop compares them for each field of a request.
_TEXT, _SET, _APPEND, _ENTRY, _INLINE, _EXTEND, _SKIP = range(7)
# A field's name, what to do with its value, how to read that, and whether its zero is the same as no value.
_Plan = tuple[str, int, Any, bool]
_UNKNOWN: _Plan = ("", _SKIP, None, True)
_FIXED_SIZES = {FIXED64: 8, FIXED32: 4}
_LONGEST_REMEMBERED = 32
_INTEGERS: dict[Form, Callable[[int], Any]] = {
    Form.BOOLEAN: bool,
    Form.INT32: lambda number: (number + 2**31) % 2**32 - 2**31,
    Form.INT64: lambda number: number - 2**64 if number >= 2**63 else number,
}
_WIRE_TYPES = {**dict.fromkeys(_INTEGERS, VARINT), Form.DOUBLE: FIXED64}


def decoder(schema: Schema) -> Decoder:
    decode: Decoder | None = schema.compiled.get("protobuf reader")
    if decode is None:
        decode = _compile(schema)
        schema.compiled["protobuf reader"] = decode
    return decode


def _compile(schema: Schema) -> Decoder:
    if schema.form is Form.STRUCT:
        return _struct_decoder(schema)
    if schema.form is Form.STRING:
        return lambda raw, start, end, _: raw[start:end].decode("utf-8", "replace")
    if schema.form is Form.BYTES:
        if schema is OCTETS:
            return lambda raw, start, end, _: raw[start:end]
        return lambda raw, start, end, _: to_base64(raw[start:end])
    if schema.form is Form.DOUBLE:
        return _double
    if schema.form in (Form.JSON, Form.RAW, Form.FIELDS):
        return _json_decoder(schema)
    if schema.form in REMEMBERED:
        return _remembering(_wrapped_decoder(schema))
    return _wrapped_decoder(schema)


def _wrapped_decoder(schema: Schema) -> Decoder:
    message, _, unwrap = wrapper_of(schema)
    decode = decoder(message)

    def decode_wrapped(raw: bytes, start: int, end: int, depth: int) -> Any:
        # Depth is counted as in JSON, where the wrapper is no level of its own.
        return unwrap(decode(raw, start, end, depth - 1))

    return decode_wrapped


def _json_decoder(schema: Schema) -> Decoder:
    decode = _wrapped_decoder(schema)

    def decode_json(raw: bytes, start: int, end: int, depth: int) -> Any:
        value = decode(raw, start, end, depth)
        levels_left = DEEPEST_NESTING - depth + 1
        if raw.count(b"{", start, end) + raw.count(b"[", start, end) > levels_left:
            json.check_nesting(value, levels_left)
        return value

    return decode_json


def _remembering(decode: Decoder) -> Decoder:
    @lru_cache(maxsize=256)
    def decode_short(content: bytes) -> Any:
        return decode(content, 0, len(content), 0)

    def decode_remembered(raw: bytes, start: int, end: int, depth: int) -> Any:
        if end - start > _LONGEST_REMEMBERED:
            return decode(raw, start, end, depth)
        return decode_short(raw[start:end])

    return decode_remembered


def _double(raw: bytes, start: int, end: int, depth: int) -> float:
    number: float = struct.unpack_from("<d", raw, start)[0]
    if not math.isfinite(number):
        raise ValueError(f"{number} is not a finite number")
    return number


def _packed(convert: Callable[[int], Any]) -> Decoder:
    def decode_packed(raw: bytes, start: int, end: int, depth: int) -> list[Any]:
        content = raw[start:end]
        position = 0
        numbers = []
        while position < len(content):
            number, position = read_varint(content, position)
            numbers.append(convert(number))
        return numbers

    return decode_packed


def _plan(place: Field | Schema, wire_type: int) -> _Plan:
    if isinstance(place, Schema):
        if wire_type != DELIMITED:
            raise ValueError("an embedded struct has the wrong wire type")
        return "", _INLINE, decoder(place), True
    schema = place.schema
    action = _SET
    if schema.items and not schema.wrapped:
        action = _ENTRY if schema.form is Form.MAP else _APPEND
        schema = map_entry(schema.items) if action == _ENTRY else schema.items
    convert = _INTEGERS.get(schema.form)
    if convert and action == _APPEND and wire_type == DELIMITED:
        return place.name, _EXTEND, _packed(convert), True
    if wire_type != _WIRE_TYPES.get(schema.form, DELIMITED):
        raise ValueError(f"the field {place.name} has the wrong wire type")
    drops_zero = action == _SET and not place.pointer and (bool(convert) or schema.form is Form.STRING)
    if action == _SET and schema.form is Form.STRING:
        action = _TEXT
    return place.name, action, convert or decoder(schema), drops_zero


def _struct_decoder(schema: Schema) -> Decoder:
    places = layout(schema)
    # By tag. A field is compiled when a message first has it: most never do, and a type may contain itself.
    plans: dict[int, _Plan] = {}
    texts: dict[int, str] = {}
    droppable: set[int] = set()

    def plan(tag: int) -> _Plan:
        number = tag >> 3
        wire_type = tag & 7
        if not number or wire_type not in (VARINT, DELIMITED, FIXED64, FIXED32):
            raise ValueError(f"{tag} is not a field's tag")
        if number not in places:
            return _UNKNOWN
        plans[tag] = _plan(places[number], wire_type)
        name, action, _, drops_zero = plans[tag]
        if action == _TEXT:
            texts[tag] = name
        if drops_zero:
            droppable.add(tag)
        return plans[tag]

    # One loop with no calls for the common cases: Go sends every unset field too, and most of the time goes here.
    def decode_struct(raw: bytes, position: int, end: int, depth: int) -> Object:
        if depth > DEEPEST_NESTING:
            raise ValueError(TOO_DEEP)
        result: Object = {}
        while position < end:
            # Most tags and sizes are one byte each. For a varint, `size` is the value itself.
            tag = raw[position]
            size = raw[position + 1]
            position += 2
            if tag >= 0x80:
                if size < 0x80:
                    tag = tag & 0x7F | size << 7
                else:
                    tag, position = read_varint(raw, position - 2)
                size = raw[position]
                position += 1
            if not size and tag in droppable:
                continue
            if size < 0x80 and tag in texts:
                result[texts[tag]] = raw[position : position + size].decode("utf-8", "replace")
                position += size
                continue
            name, action, read, drops_zero = plans[tag] if tag in plans else plan(tag)
            wire_type = tag & 7
            if wire_type in _FIXED_SIZES:
                position -= 1
                size = _FIXED_SIZES[wire_type]
            elif not size and drops_zero:
                continue
            elif size >= 0x80:
                size, position = read_varint(raw, position - 1)
            if wire_type == VARINT:
                if action == _SET:
                    result[name] = read(size)
                elif action == _APPEND:
                    result.setdefault(name, []).append(read(size))
                continue
            start = position
            position += size
            if position > end:
                break
            if action == _TEXT:
                result[name] = raw[start:position].decode("utf-8", "replace")
            elif action == _SET:
                value = read(raw, start, position, depth + 1)
                if value is not None:
                    result[name] = value
            elif action == _APPEND:
                result.setdefault(name, []).append(read(raw, start, position, depth + 2))
            elif action == _ENTRY:
                entry = read(raw, start, position, depth + 1)
                value = entry["value"] if "value" in entry else _absent_value(schema, name)
                result.setdefault(name, {})[entry.get("key", "")] = value
            elif action == _INLINE:
                result.update(read(raw, start, position, depth))
            elif action == _EXTEND:
                result.setdefault(name, []).extend(read(raw, start, position, depth))
        if position > end:
            raise IndexError
        return result

    return decode_struct


def _absent_value(schema: Schema, name: str) -> str | None:
    values = schema.fields[name].schema.items
    return "" if values and values.form in (Form.STRING, Form.BYTES) else None
