"""Turns a checked tree into closures. Each takes the variables, and returns a value or raises one of FAILURES."""

from collections.abc import Callable, Iterable
from typing import Any

from apiserver.cel import EvaluationError
from apiserver.cel.budget import current, spend
from apiserver.cel.library import TYPE_NAMES, dispatcher
from apiserver.cel.shapes import Shape
from apiserver.cel.tree import Node
from apiserver.cel.values import ABSENT, NONE, Lazy, Optional, TypeName, UInt, equal

Scope = dict[str, Any]
Run = Callable[[Scope], Any]
# The library's functions leave it to Python to refuse a bad index, number or date.
FAILURES = (EvaluationError, ValueError, ArithmeticError, LookupError, TypeError, AttributeError)
_KEY_TYPES = (str, int, bool, UInt)


def build(node: Node, variables: frozenset[str]) -> Run:
    if node.form == "loop":
        return _loop(node, variables)
    parts = [build(child, variables) for child in node.children]
    name, value = node.name, node.value
    match node.form:
        case "constant":
            return lambda _: value
        case "name" if name in variables or name not in TYPE_NAMES:
            return lambda scope: scope[name]
        case "name":
            return lambda _: TypeName(name)
        case "select" | "has":
            return _select(parts[0], node.children[0].shape, name, node.form)
        case "list":
            return _list(node, parts)
        case "map":
            return _map(node, parts)
    return _operator(node, parts) or _call(dispatcher(name), parts)


def _no_overload(what: str) -> EvaluationError:
    return EvaluationError(f"no such overload: {what}")


def _select(operand: Run, shape: Shape, spelling: str, mode: str) -> Run:
    shape = shape.items if shape.type == "optional" and shape.items else shape
    name, child = shape.fields.get(spelling, (spelling, None))
    read = child.reader() if child else None
    # In an object with a schema, a null is as good as no value.
    absent = (ABSENT, None) if child and mode != "select" else (ABSENT, ABSENT)

    def select(scope: Scope) -> Any:
        holder = operand(scope)
        is_optional = mode == "optional"
        if type(holder) is not dict:
            if type(holder) is Optional:
                holder, is_optional = {} if holder.value is ABSENT else holder.value, True
            if type(holder) not in (dict, Lazy):
                if mode == "select" and not is_optional:
                    raise EvaluationError(f"no such key: {name}")
                holder = {}
        value = holder.get(name, ABSENT)
        if value is absent[0] or value is absent[1]:
            if mode == "select" and not is_optional:
                raise EvaluationError(f"no such key: {name}")
            return False if mode == "has" else NONE
        if mode == "has":
            return True
        value = read(value) if read else value
        return Optional(value) if is_optional else value

    return select


def _present(values: Iterable[Any], optional: frozenset[int]) -> Iterable[tuple[int, Any]]:
    for index, value in enumerate(values):
        if (value := value.value if index in optional else value) is not ABSENT:
            yield index, value


def _list(node: Node, items: list[Run]) -> Run:
    if node.optional:
        return lambda scope: [value for _, value in _present([item(scope) for item in items], node.optional)]
    if all(child.form == "constant" for child in node.children):
        constants = [child.value for child in node.children]
        return lambda _: constants.copy()
    return lambda scope: [item(scope) for item in items]


def _map(node: Node, parts: list[Run]) -> Run:
    def make(scope: Scope) -> Any:
        values, result = [part(scope) for part in parts], {}
        for index, value in _present(values[1::2], node.optional):
            if type(key := values[index * 2]) not in _KEY_TYPES:
                raise EvaluationError("unsupported key type")
            result[key] = value
        return result

    return make


def _operator(node: Node, parts: list[Run]) -> Run | None:
    """The calls that do not evaluate all their arguments, or that depend on the schema."""
    if len(parts) < 2:
        return None
    left, right, shape = parts[0], parts[1], node.children[0].shape
    match node.name:
        case "_&&_" | "_||_":
            return _logical(left, right, decisive=node.name == "_||_")
        case "_?_:_":
            otherwise = parts[2]
            return lambda scope: right(scope) if _truth(left(scope)) else otherwise(scope)
        case "_==_" | "_!=_":
            return _equality(node, left, right)
        case "_+_" if shape.list_type in ("set", "map"):
            return lambda scope: shape.join(left(scope), right(scope))
        case "_?._":
            return _select(left, shape, node.children[1].value, "optional")
        case "or":
            return lambda scope: right(scope) if (first := left(scope)).value is ABSENT else first
        case "orValue":
            return lambda scope: right(scope) if (first := left(scope).value) is ABSENT else first
    return None


def _truth(value: Any) -> bool:
    if type(value) is not bool:
        raise _no_overload("a condition must be a bool")
    return value


def _logical(left: Run, right: Run, *, decisive: bool) -> Run:
    """One side with the decisive value settles the result, even if the other fails."""

    def decide(scope: Scope) -> Any:
        try:
            if (first := left(scope)) is decisive:
                return decisive
            if type(first) is not bool:
                raise _no_overload("a condition must be a bool")
        except FAILURES:
            if right(scope) is decisive:
                return decisive
            raise
        return second if type(second := right(scope)) is bool else _truth(second)

    return decide


def _equality(node: Node, left: Run, right: Run) -> Run:
    wanted, shape, other = node.name == "_==_", node.children[0].shape, node.children[1]
    if other.form == "constant" and type(text := other.value) is str:
        return (lambda scope: left(scope) == text) if wanted else (lambda scope: left(scope) != text)
    same = shape.equal if shape.type in ("object", "list", "map") else equal
    return lambda scope: same(left(scope), right(scope)) is wanted


def _call(find: Callable[[tuple[type, ...]], Callable[..., Any]], parts: list[Run]) -> Run:
    if len(parts) == 1:
        (only,) = parts
        return lambda scope: find((type(a := only(scope)),))(a)
    if len(parts) == 2:
        first, second = parts
        return lambda scope: find((type(a := first(scope)), type(b := second(scope))))(a, b)
    return lambda scope: find(tuple(map(type, values := [part(scope) for part in parts])))(*values)


def weight(node: Node) -> int:
    """The cost of evaluating a node once, without the turns of its loops, which pay for themselves."""
    children = node.children[:2] if node.form == "loop" else node.children
    return (node.form != "constant") + len(children) // 8 + sum(map(weight, children))


def _turns(node: Node, variables: frozenset[str]) -> Callable[[Scope], Iterable[Scope]]:
    """Gives the scope for each turn of a loop, and charges for it."""
    over, names, cost = build(node.children[0], variables), node.loop_variables, 2 + weight(node.children[3])
    first, second = names[0], names[-1]

    def turns(scope: Scope) -> Iterable[Scope]:
        collection, meter = over(scope), current.get()
        if type(collection) not in (list, dict):
            raise _no_overload("only a list or a map can be iterated")
        assert meter
        inner = scope.copy()
        if len(names) == 1:
            for inner[first] in collection:
                meter.spend(cost)
                yield inner
        else:
            for inner[first], inner[second] in (
                enumerate(collection) if type(collection) is list else collection.items()
            ):
                meter.spend(cost)
                yield inner

    return turns


def _loop(node: Node, variables: frozenset[str]) -> Run:
    _, start, _, step, result = node.children
    turns, total = _turns(node, variables), node.name
    inside = variables | {total, *node.loop_variables}
    if step.name in ("_&&_", "_||_") and step.children[0].name == total:
        return _quantifier(turns, build(step.children[1], inside), decisive=step.name == "_||_")
    begin, advance, finish = build(start, variables), _step(step, total, inside), build(result, variables | {total})

    def fold(scope: Scope) -> Any:
        so_far = begin(scope)
        for inner in turns(scope):
            inner[total] = so_far
            so_far = advance(inner)
        return finish({**scope, total: so_far})

    return fold


def _step(node: Node, total: str, variables: frozenset[str]) -> Run:
    """As `build`, but a list that is being collected grows in place."""
    if node.name == "_?_:_":
        condition = build(node.children[0], variables)
        then, otherwise = (_step(child, total, variables) for child in node.children[1:])
        return lambda scope: then(scope) if _truth(condition(scope)) else otherwise(scope)
    if node.name != "_+_" or node.children[0].name != total or node.children[1].form != "list":
        return build(node, variables)
    more = build(node.children[1], variables)

    def extend(scope: Scope) -> Any:
        spend(10)
        scope[total] += more(scope)
        return scope[total]

    return extend


def _quantifier(turns: Callable[[Scope], Iterable[Scope]], test: Run, *, decisive: bool) -> Run:
    """`all` and `exists`, which treat failures as `&&` and `||` do."""

    def decide(scope: Scope) -> Any:
        failure: Exception | None = None
        for inner in turns(scope):
            try:
                if (verdict := test(inner)) is decisive:
                    return decisive
                _truth(verdict)
            except FAILURES as error:
                failure = failure or error
        if failure:
            raise failure
        return not decisive

    return decide
