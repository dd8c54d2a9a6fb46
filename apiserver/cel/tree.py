"""An expression as a tree. The parser builds it, and the checker fills in its types."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from apiserver.cel.library.table import Overload
from apiserver.cel.types import DYN, Type


@dataclass(slots=True, eq=False)
class Node:
    """What `children` holds, by form:

    - select, has: the operand
    - call: the arguments, a receiver first
    - list: the items
    - map: keys and values in turn
    - struct: the values of the fields, whose names are in `value`
    - bind: the variable's value, and what uses it
    - loop: the range, the accumulator's start, the condition, the step and the result
    """

    form: Literal["constant", "name", "select", "has", "call", "list", "map", "struct", "bind", "loop"]
    # Of a variable, a field, a function, a struct's type, or a loop's accumulator.
    name: str = ""
    children: list["Node"] = field(default_factory=list)
    value: Any = None
    has_receiver: bool = False
    loop_variables: tuple[str, ...] = ()
    # The places of items or entries that are written with `?`.
    optional: frozenset[int] = frozenset()
    # Where it is in the source, and how many levels the source has from here down.
    position: int = 0
    height: int = 0
    type: Type = DYN
    # Of a call: those that its arguments' types allow.
    overloads: tuple[Overload, ...] = ()


def constant(value: Any) -> Node:
    return Node("constant", value=value)


def variable(name: str) -> Node:
    return Node("name", name)


def call(function: str, *arguments: Node) -> Node:
    return Node("call", function, list(arguments))


def walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.children)
