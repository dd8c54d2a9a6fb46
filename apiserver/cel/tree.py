"""A checked expression as a tree, read from the `cel.expr.CheckedExpr` message that the checker gives."""

import struct
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from apiserver.cel import CompileError
from apiserver.cel.shapes import UNKNOWN, Shape
from apiserver.cel.values import UInt

OPAQUE_PACKAGE = "kubernetes"
_Message = defaultdict[int, list[Any]]
_PRIMITIVES = {1: "bool", 2: "int", 3: "uint", 4: "double", 5: "string", 6: "bytes"}
_WELL_KNOWN = {2: "timestamp", 3: "duration"}
_OTHER_TYPES = {2: "null", 6: "list", 7: "map", 9: "object", 11: "type", 14: "opaque"}


@dataclass(slots=True)
class Node:
    """What `children` holds, by form:

    select, has: the operand.  call: the arguments, a receiver first.  list: the items.  map: keys and values in turn.
    loop: the range, the accumulator's start, the condition, the step and the result.
    """

    form: Literal["constant", "name", "select", "has", "call", "list", "map", "loop"]
    # The outermost part of the type that the checker found.
    type: str
    # Of a variable, a field, a function, or a loop's accumulator.
    name: str = ""
    children: list["Node"] = field(default_factory=list)
    value: Any = None
    loop_variables: tuple[str, ...] = ()
    # The positions of items or entries that are written with `?`.
    optional: frozenset[int] = frozenset()
    # What the schema says of the value. The cost estimate fills it in.
    shape: Shape = UNKNOWN


def read_tree(serialized: bytes) -> Node:
    checked = _message(_message(serialized)[2][0])
    types = {_first(entry, 1, 0): _type(_part(entry, 2)) for entry in map(_message, checked[3])}
    return _node(checked[4][0], types)


def _node(raw: bytes, types: dict[int, str]) -> Node:
    expression = _message(raw)
    kind = types.get(_first(expression, 2, 0), "dyn")
    number = next(number for number in range(3, 10) if expression[number])
    part = _part(expression, number)

    def children(*numbers: int) -> list[Node]:
        return [_node(child, types) for number in numbers for child in part[number]]

    match number:
        case 3:
            return Node("constant", kind, value=_constant(part))
        case 4:
            return Node("name", kind, _text(part, 1).removeprefix("."))
        case 5:
            return Node("has" if part[3] else "select", kind, _text(part, 2), children(1))
        case 6:
            return Node("call", kind, _text(part, 2), children(1, 3))
        case 7:
            return Node("list", kind, children=children(1), optional=frozenset(_packed(_first(part, 2, b""))))
        case 8:
            if part[1]:
                raise CompileError("objects cannot be constructed in an expression")
            entries = list(map(_message, part[2]))
            pairs = [_node(entry[side][0], types) for entry in entries for side in (3, 4)]
            return Node("map", kind, children=pairs, optional=frozenset(n for n, e in enumerate(entries) if e[5]))
    variables = tuple(filter(None, (_text(part, 1), _text(part, 8))))
    return Node("loop", kind, _text(part, 3), children(2, 4, 5, 6, 7), loop_variables=variables)


def _constant(constant: _Message) -> Any:
    ((number, (value,)),) = constant.items()
    match number:
        case 1:
            return None
        case 2:
            return bool(value)
        case 3:
            return value - 2**64 if value >= 2**63 else value
        case 4:
            return UInt(value)
        case 5:
            return struct.unpack("<d", value)[0]
    return value.decode(errors="replace") if number == 6 else value


def _type(message: _Message) -> str:
    for number, (value, *_) in message.items():
        if number in (3, 5):
            return (_PRIMITIVES if number == 3 else _WELL_KNOWN).get(value, "dyn")
        if number == 9 and value.startswith(OPAQUE_PACKAGE.encode()):
            return "opaque"
        return _OTHER_TYPES.get(number, "dyn")
    return "dyn"


def _first(message: _Message, number: int, absent: Any) -> Any:
    return message[number][0] if message[number] else absent


def _part(message: _Message, number: int) -> _Message:
    return _message(_first(message, number, b""))


def _text(message: _Message, number: int) -> str:
    return str(_first(message, number, b""), "utf-8")


def _message(raw: bytes) -> _Message:
    fields: _Message = defaultdict(list)
    position = 0
    while position < len(raw):
        tag, position = _varint(raw, position)
        number, position = (8, position) if tag & 7 == 1 else _varint(raw, position)
        if tag & 7:
            fields[tag >> 3].append(raw[position : position + number])
            position += number
        else:
            fields[tag >> 3].append(number)
    return fields


def _packed(raw: bytes) -> list[int]:
    numbers, position = [], 0
    while position < len(raw):
        number, position = _varint(raw, position)
        numbers.append(number)
    return numbers


def _varint(raw: bytes, position: int) -> tuple[int, int]:
    number = shift = 0
    while raw[position] & 0x80:
        number, shift, position = number | (raw[position] & 0x7F) << shift, shift + 7, position + 1
    return number | raw[position] << shift, position + 1
