"""What Kubernetes refuses beyond the type check: mixed collections, and literals that can only fail."""

from collections.abc import Iterator

from apiserver.cel import ExpressionError
from apiserver.cel.library import dispatcher
from apiserver.cel.library.formatting import clause_problems
from apiserver.cel.patterns import pattern
from apiserver.cel.tree import Node
from apiserver.cel.values import FAILURES

_CONVERSIONS = ("bool", "int", "uint", "double", "string", "duration", "timestamp")


def literal_errors(tree: Node) -> Iterator[ExpressionError]:
    # Each with whether it lies in a call of `format`, whose arguments may be of any types.
    pending = [(tree, False)]
    while pending:
        node, may_mix = pending.pop()
        if node.form == "call":
            yield from _call_errors(node)
            may_mix = may_mix or node.name == "format"
        elif node.form == "list" and not may_mix:
            yield from _mixed(node.children, node.optional)
        elif node.form == "map" and not may_mix:
            yield from _mixed(node.children[::2], frozenset())
            yield from _mixed(node.children[1::2], node.optional)
        pending += [(child, may_mix) for child in reversed(node.children)]


def _mixed(items: list[Node], optional: frozenset[int]) -> Iterator[ExpressionError]:
    first = None
    for place, item in enumerate(items):
        found = item.type.parameters[0] if place in optional and item.type.parameters else item.type
        first = first or found
        if found != first:
            yield ExpressionError(item.position, f"expected type '{first}' but found '{found}'")


def _call_errors(node: Node) -> Iterator[ExpressionError]:
    forms = [child.form for child in node.children]
    values = [child.value for child in node.children]
    try:
        if node.name in ("matches", "find", "findAll") and forms[1:2] == ["constant"]:
            pattern(values[1])
        elif node.name in _CONVERSIONS and forms == ["constant"]:
            dispatcher(node.name)((type(values[0]),))(values[0])
    except FAILURES as error:
        yield ExpressionError(node.position, f"invalid {node.name} argument: {error}")
    if node.name == "format" and forms == ["constant", "list"]:
        for why in clause_problems(values[0], [item.type.name for item in node.children[1].children]):
            yield ExpressionError(node.position, why)
