"""Turns a checked tree into closures. Each takes the variables, and returns a value or raises one of FAILURES."""

from collections.abc import Callable, Iterator
from typing import Any

from apiserver.cel import EvaluationError
from apiserver.cel.budget import current, spend
from apiserver.cel.library import TYPE_NAMES, dispatcher
from apiserver.cel.shapes import Shape
from apiserver.cel.tree import Node
from apiserver.cel.values import ABSENT, FAILURES, NONE, Lazy, Optional, Struct, TypeName, UInt, equal

Scope = dict[str, Any]
Run = Callable[[Scope], Any]
# Gives the scope for each turn of a loop.
_Turns = Callable[[Scope], Iterator[Scope]]
_KEY_TYPES = (str, int, bool, UInt, float)
_APPEND_COST = 10
_NOT_A_CONDITION = "no such overload: a condition must be a bool"


def build(node: Node, variables: frozenset[str]) -> Run:
    if node.form == "loop":
        return _loop(node, variables)
    if node.form == "bind":
        return _binding(node, variables)
    parts = [build(child, variables) for child in node.children]
    match node.form:
        case "constant":
            return _constant(node.value)
        case "name":
            return _variable(node.name, variables)
        case "select":
            return _selection(parts[0], node.children[0].type.shape, node.name)
        case "has":
            return _presence(parts[0], node.children[0].type.shape, node.name)
        case "list":
            return _list(node, parts)
        case "map":
            return _map(node, parts)
        case "struct":
            return _struct(node, parts)
    return _operator(node, parts) or _call(node, parts)


def weight(node: Node) -> int:
    """The cost of evaluating a node once, without the turns of its loops, which pay for themselves."""
    children = node.children[:2] if node.form == "loop" else node.children
    own = 0 if node.form == "constant" else 1
    return own + len(children) // 8 + sum([weight(child) for child in children])


def _constant(value: Any) -> Run:
    return lambda scope: value


def _variable(name: str, variables: frozenset[str]) -> Run:
    if name in TYPE_NAMES and name not in variables:
        return _constant(TypeName(name))

    def look_up(scope: Scope) -> Any:
        try:
            return scope[name]
        except KeyError:
            raise EvaluationError(f"no such attribute: {name}") from None

    return look_up


class _Field:
    """A field that an expression selects."""

    __slots__ = ("_hides_null", "convert", "name")

    def __init__(self, holder: Shape, spelling: str) -> None:
        if holder.type == "optional" and holder.items:
            holder = holder.items
        self.name, shape = holder.fields.get(spelling, (spelling, None))
        self.convert = shape.reader() if shape else None
        # In an object with a schema, a null is as good as no value.
        self._hides_null = bool(shape and shape.has_schema)

    def read(self, holder: Any) -> Any:
        """The field's value, or ABSENT."""
        if type(holder) is not dict and type(holder) not in (Lazy, Struct):
            if type(holder) is list:
                raise EvaluationError("unsupported index type 'string' in list")
            return ABSENT
        value = holder.get(self.name, ABSENT)
        if value is ABSENT or (value is None and self._hides_null):
            return ABSENT
        return self.convert(value) if self.convert else value


def _selection(operand: Run, shape: Shape, spelling: str) -> Run:
    field = _Field(shape, spelling)
    # The usual case, a field of plain JSON that is there, takes no further call.
    name = None if field.convert else field.name

    def select(scope: Scope) -> Any:
        holder = operand(scope)
        if name and type(holder) is dict and (value := holder.get(name)) is not None:
            return value
        if type(holder) is Optional:
            return Optional(field.read(holder.value))
        value = field.read(holder)
        if value is ABSENT:
            raise EvaluationError(f"no such key: {spelling}")
        return value

    return select


def _optional_selection(operand: Run, shape: Shape, spelling: str) -> Run:
    field = _Field(shape, spelling)

    def select(scope: Scope) -> Any:
        holder = operand(scope)
        value = field.read(holder.value if type(holder) is Optional else holder)
        return NONE if value is ABSENT else Optional(value)

    return select


def _presence(operand: Run, shape: Shape, spelling: str) -> Run:
    field = _Field(shape, spelling)

    def has(scope: Scope) -> bool:
        holder = operand(scope)
        return field.read(holder.value if type(holder) is Optional else holder) is not ABSENT

    return has


def _list(node: Node, items: list[Run]) -> Run:
    optional = node.optional
    if not optional and all(child.form == "constant" for child in node.children):
        constants = [child.value for child in node.children]
        return lambda scope: constants.copy()

    def make(scope: Scope) -> list[Any]:
        made = []
        for place, item in enumerate(items):
            value = item(scope).value if place in optional else item(scope)
            if value is not ABSENT:
                made.append(value)
        return made

    return make


def _map(node: Node, parts: list[Run]) -> Run:
    optional = node.optional
    entries = list(zip(parts[::2], parts[1::2], strict=True))

    def make(scope: Scope) -> dict[Any, Any]:
        made = {}
        for place, (key_of, value_of) in enumerate(entries):
            key = key_of(scope)
            if type(key) not in _KEY_TYPES:
                raise EvaluationError("unsupported key type")
            value = value_of(scope).value if place in optional else value_of(scope)
            if value is not ABSENT:
                made[key] = value
        return made

    return make


def _struct(node: Node, values: list[Run]) -> Run:
    name = node.name
    fields = _map(
        node, [part for field, value in zip(node.value, values, strict=True) for part in (_constant(field), value)]
    )
    return lambda scope: Struct(name, fields(scope))


def _call(node: Node, parts: list[Run]) -> Run:
    find = dispatcher(node.name, *node.overloads[:1])
    match parts:
        case [only]:
            return lambda scope: find((type(value := only(scope)),))(value)
        case [left, _] if node.children[1].form == "constant":
            constant = node.children[1].value
            kind = type(constant)
            return lambda scope: find((type(value := left(scope)), kind))(value, constant)
        case [left, right]:
            return lambda scope: find((type(one := left(scope)), type(other := right(scope))))(one, other)

    def call(scope: Scope) -> Any:
        arguments = [part(scope) for part in parts]
        return find(tuple(map(type, arguments)))(*arguments)

    return call


def _operator(node: Node, parts: list[Run]) -> Run | None:
    """The calls that do not evaluate all their arguments, or that depend on the schema."""
    if len(parts) < 2:
        return None
    left, right = parts[:2]
    shape = node.children[0].type.shape
    match node.name:
        case "_&&_" | "_||_":
            return _logical(left, right, decisive=node.name == "_||_")
        case "_?_:_":
            return _conditional(left, right, parts[2])
        case "_==_" | "_!=_":
            return _equality(node, left, right)
        case "_+_" if shape.list_type in ("set", "map"):
            return lambda scope: shape.join(left(scope), right(scope))
        case "_?._":
            return _optional_selection(left, shape, node.children[1].value)
        case "or" | "orValue":
            return _fallback(left, right, unwraps=node.name == "orValue")
    return None


def _truth(value: Any) -> bool:
    if type(value) is not bool:
        raise EvaluationError(_NOT_A_CONDITION)
    return value


def _conditional(condition: Run, then: Run, otherwise: Run) -> Run:
    return lambda scope: then(scope) if _truth(condition(scope)) else otherwise(scope)


def _fallback(first: Run, second: Run, *, unwraps: bool) -> Run:
    def choose(scope: Scope) -> Any:
        optional = first(scope)
        if type(optional) is not Optional:
            raise EvaluationError("no such overload: the value is not an optional")
        if optional.value is ABSENT:
            return second(scope)
        return optional.value if unwraps else optional

    return choose


def _logical(left: Run, right: Run, *, decisive: bool) -> Run:
    """One side with the decisive value settles the result, even if the other fails."""

    def decide(scope: Scope) -> bool:
        try:
            first: object = left(scope)
            if first is decisive:
                return decisive
            if type(first) is not bool:
                raise EvaluationError(_NOT_A_CONDITION)
        except FAILURES:
            second = right(scope)
            if type(second) is bool and second == decisive:
                return decisive
            raise
        return _truth(right(scope))

    return decide


def _equality(node: Node, left: Run, right: Run) -> Run:
    wanted = node.name == "_==_"
    shape = node.children[0].type.shape
    text = node.children[1].value
    if type(text) is str:
        return lambda scope: (left(scope) == text) is wanted
    same = shape.equal if shape.type in ("object", "list", "map") else equal
    return lambda scope: same(left(scope), right(scope)) is wanted


def _binding(node: Node, variables: frozenset[str]) -> Run:
    name = node.name
    value = build(node.children[0], variables)
    body = build(node.children[1], variables | {name})
    return lambda scope: body({**scope, name: value(scope)})


def _loop(node: Node, variables: frozenset[str]) -> Run:
    _, start, _, step, result = node.children
    total = node.name
    turns = _turns(node, variables)
    inside = variables | {total, *node.loop_variables}
    if step.name in ("_&&_", "_||_"):
        return _quantifier(turns, build(step.children[1], inside), decisive=step.name == "_||_")
    begin = build(start, variables)
    advance = _step(step, total, inside)
    finish = build(result, variables | {total})

    def fold(scope: Scope) -> Any:
        so_far = begin(scope)
        for inner in turns(scope):
            inner[total] = so_far
            so_far = advance(inner)
        return finish({**scope, total: so_far})

    return fold


def _turns(node: Node, variables: frozenset[str]) -> _Turns:
    over = build(node.children[0], variables)
    names = node.loop_variables
    cost = 2 + weight(node.children[3])

    def turns(scope: Scope) -> Iterator[Scope]:
        collection = over(scope)
        if type(collection) not in (list, dict):
            raise EvaluationError("no such overload: only a list or a map can be iterated")
        meter = current.get()
        assert meter
        inner = scope.copy()
        if len(names) == 1:
            for item in collection:
                meter.spend(cost)
                inner[names[0]] = item
                yield inner
            return
        entries = enumerate(collection) if type(collection) is list else collection.items()
        for key, item in entries:
            meter.spend(cost)
            inner[names[0]] = key
            inner[names[1]] = item
            yield inner

    return turns


def _step(node: Node, total: str, variables: frozenset[str]) -> Run:
    """As `build`, but a list that is being collected grows in place."""
    if node.name == "_?_:_":
        condition, then, otherwise = node.children
        return _conditional(build(condition, variables), _step(then, total, variables), build(otherwise, variables))
    if node.name != "_+_" or node.children[1].form != "list":
        return build(node, variables)
    more = build(node.children[1], variables)

    def extend(scope: Scope) -> Any:
        spend(_APPEND_COST)
        scope[total] += more(scope)
        return scope[total]

    return extend


def _quantifier(turns: _Turns, test: Run, *, decisive: bool) -> Run:
    """`all` and `exists`, which treat failures as `&&` and `||` do."""

    def decide(scope: Scope) -> bool:
        failure: Exception | None = None
        for inner in turns(scope):
            try:
                if _truth(test(inner)) is decisive:
                    return decisive
            except FAILURES as error:
                failure = failure or error
        if failure:
            raise failure
        return not decisive

    return decide
