"""The calls that stand for loops and bindings. Their expansions are the ones by which upstream estimates cost."""

from collections.abc import Callable
from functools import partial

from apiserver.cel import ExpressionError
from apiserver.cel.tree import Node, call, constant, variable

# No expression can spell these names.
_TOTAL = "@result"
_OPTIONAL = "@optional"
_UNSORTED = "@unsorted"
# Takes the receiver, the names of the variables, and the other arguments.
_Expansion = Callable[[Node, tuple[str, ...], list[Node]], Node]


def expand(node: Node, *, bindings: bool) -> Node:
    """What a call stands for, or the call itself if it is no macro. Raises ExpressionError."""
    if not node.has_receiver:
        return _has(node.children[0]) if node.name == "has" and len(node.children) == 1 else node
    receiver, *arguments = node.children
    if bindings and (receiver.form, receiver.name, node.name, len(arguments)) == ("name", "cel", "bind", 3):
        return Node("bind", _names(arguments[:1])[0], arguments[1:])
    if (node.name, len(arguments)) not in _MACROS:
        return node
    variables, expansion = _MACROS[node.name, len(arguments)]
    return expansion(receiver, _names(arguments[:variables]), arguments[variables:])


def _has(selection: Node) -> Node:
    if selection.form != "select":
        raise ExpressionError(selection.position, "invalid argument to has() macro")
    return Node("has", selection.name, selection.children)


def _names(arguments: list[Node]) -> tuple[str, ...]:
    names: list[str] = []
    for argument in arguments:
        if argument.form != "name":
            raise ExpressionError(argument.position, "argument must be a simple name")
        if argument.name in names or argument.name == "__result__":
            raise ExpressionError(argument.position, f"duplicate variable name: {argument.name}")
        names.append(argument.name)
    return tuple(names)


def _total() -> Node:
    return variable(_TOTAL)


def _loop(over: Node, names: tuple[str, ...], start: Node, step: Node, condition: Node | None = None) -> Node:
    return Node("loop", _TOTAL, [over, start, condition or constant(True), step, _total()], loop_variables=names)


def _only_if(tests: list[Node], step: Node) -> Node:
    """The step, under the macro's filter if it has one."""
    if not tests:
        return step
    guarded = call("_?_:_", tests[0], step, _total())
    guarded.position = tests[0].position
    return guarded


def _all(over: Node, names: tuple[str, ...], arguments: list[Node]) -> Node:
    undecided = call("@not_strictly_false", _total())
    return _loop(over, names, constant(True), call("_&&_", _total(), *arguments), undecided)


def _exists(over: Node, names: tuple[str, ...], arguments: list[Node]) -> Node:
    undecided = call("@not_strictly_false", call("!_", _total()))
    return _loop(over, names, constant(False), call("_||_", _total(), *arguments), undecided)


def _exists_one(over: Node, names: tuple[str, ...], arguments: list[Node]) -> Node:
    loop = _loop(over, names, constant(0), _only_if(arguments, call("_+_", _total(), constant(1))))
    loop.children[-1] = call("_==_", _total(), constant(1))
    return loop


def _map(over: Node, names: tuple[str, ...], arguments: list[Node]) -> Node:
    *tests, item = arguments
    return _loop(over, names, Node("list"), _only_if(tests, call("_+_", _total(), Node("list", children=[item]))))


def _filter(over: Node, names: tuple[str, ...], arguments: list[Node]) -> Node:
    return _map(over, names, [*arguments, variable(names[0])])


def _transform_map(over: Node, names: tuple[str, ...], arguments: list[Node]) -> Node:
    *tests, value = arguments
    return _loop(over, names, Node("map"), _only_if(tests, call("cel.@mapInsert", _total(), variable(names[0]), value)))


def _transform_map_entry(over: Node, names: tuple[str, ...], arguments: list[Node]) -> Node:
    *tests, entries = arguments
    return _loop(over, names, Node("map"), _only_if(tests, call("cel.@mapInsert", _total(), entries)))


def _optional_map(optional: Node, names: tuple[str, ...], arguments: list[Node], *, wraps: bool) -> Node:
    def ask(method: str) -> Node:
        return Node("call", method, [variable(_OPTIONAL)], has_receiver=True, position=optional.position)

    mapped = Node("bind", names[0], [ask("value"), *arguments])
    present = call("optional.of", mapped) if wraps else mapped
    return Node("bind", _OPTIONAL, [optional, call("_?_:_", ask("hasValue"), present, call("optional.none"))])


def _sort_by(over: Node, names: tuple[str, ...], arguments: list[Node]) -> Node:
    keys = _map(variable(_UNSORTED), names, arguments)
    sort = Node("call", "@sortByAssociatedKeys", [variable(_UNSORTED), keys], has_receiver=True, position=over.position)
    return Node("bind", _UNSORTED, [over, sort])


# By name and number of arguments: how many of those are variables, and the expansion.
_MACROS: dict[tuple[str, int], tuple[int, _Expansion]] = {
    ("all", 2): (1, _all),
    ("all", 3): (2, _all),
    ("exists", 2): (1, _exists),
    ("exists", 3): (2, _exists),
    ("exists_one", 2): (1, _exists_one),
    ("exists_one", 3): (2, _exists_one),
    ("existsOne", 3): (2, _exists_one),
    ("filter", 2): (1, _filter),
    ("map", 2): (1, _map),
    ("map", 3): (1, _map),
    ("sortBy", 2): (1, _sort_by),
    ("transformList", 3): (2, _map),
    ("transformList", 4): (2, _map),
    ("transformMap", 3): (2, _transform_map),
    ("transformMap", 4): (2, _transform_map),
    ("transformMapEntry", 3): (2, _transform_map_entry),
    ("transformMapEntry", 4): (2, _transform_map_entry),
    ("optMap", 2): (1, partial(_optional_map, wraps=True)),
    ("optFlatMap", 2): (1, partial(_optional_map, wraps=False)),
}
