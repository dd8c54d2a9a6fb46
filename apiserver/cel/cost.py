"""The most that an expression can cost, given the sizes that a schema allows.

A definition that upstream refuses as too costly must be refused here, and no other. So the numbers are upstream's,
and so are the places where it loses track of a size: behind `filter()`, `map()`, `orValue()` and most functions.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from apiserver.cel.shapes import UNBOUNDED, Shape, is_reserved
from apiserver.cel.tree import Node
from apiserver.cel.types import Type

_LIST_COST = 10
_MAP_COST = 30
_STRUCT_COST = 40
_PER_BYTE = 0.1
_PER_PATTERN_BYTE = 0.25
_FORMAT_PATTERN_COST = 32
_SCALAR_TYPES = ("bool", "int", "uint", "double", "timestamp", "duration")
_TEXT_TYPES = {"string", "bytes"}
_EQUALITY_COSTS = {"IP": 1, "CIDR": 1, "Quantity": 1, "Semver": 1, "Format": 7}
_PARSERS = ("ip", "isIP", "cidr", "isCIDR", "quantity", "isQuantity", "semver", "isSemver")
_SAME_SIZE = ("lowerAscii", "upperAscii", "substring", "trim", "url")
_SCANS = ("isSorted", "sum", "min", "max", "indexOf", "lastIndexOf")
_LIST_MAKERS = ("lists.range", "slice", "flatten", "reverse", "distinct", "sort", "@sortByAssociatedKeys")
_SET_PASSES = {"sets.contains": 1, "sets.intersects": 1, "sets.equivalent": 2}
# A map's keys have no size, so rules about them pass with no bound on their length.
_KEY = Shape("string", 0)
# The place of a value that the expression computed.
_COMPUTED = Shape("computed")


class _Estimate(NamedTuple):
    cost: int
    # The most items, entries or bytes of the value, if that is known.
    known_size: int | None = None
    # Where in the schema the value is taken to be, or None if the way there was lost.
    place: Shape | None = _COMPUTED
    # The size of its largest item, for a collection that the expression builds.
    item_size: int | None = None

    @property
    def size(self) -> int:
        return UNBOUNDED if self.known_size is None else self.known_size


_Scope = Mapping[str, _Estimate]
# A call's own cost, and the size of its result.
_Price = tuple[int, int | None]


def estimate(tree: Node, variables: Mapping[str, Shape]) -> int:
    """Takes a tree that passed the checker. The first variable is the one whose schema gives the sizes."""
    return _Estimator(next(iter(variables.values()), _KEY)).visit(tree, {}).cost


class _Estimator:
    def __init__(self, root: Shape) -> None:
        self._root = root

    def visit(self, node: Node, scope: _Scope) -> _Estimate:
        found = self._visit(node, scope)
        size = found.known_size
        if size is None and found.place and found.place is not _COMPUTED:
            size = found.place.most
        if size is None and _is_scalar(node.type):
            size = 1
        if size is not None:
            size = min(size, UNBOUNDED)
        return _Estimate(min(found.cost, UNBOUNDED), size, found.place, found.item_size)

    def _visit(self, node: Node, scope: _Scope) -> _Estimate:
        match node.form:
            case "constant":
                return _Estimate(0, len(node.value) if node.type.name in _TEXT_TYPES else 1)
            case "name":
                return scope[node.name]._replace(cost=1) if node.name in scope else _Estimate(1, place=self._root)
            case "bind":
                value = self.visit(node.children[0], scope)
                body = self.visit(node.children[1], {**scope, node.name: value})
                return body._replace(cost=_LIST_COST + value.cost + body.cost, place=_COMPUTED)
            case "loop":
                return self._loop(node, scope)
        parts = [self.visit(child, scope) for child in node.children]
        cost = sum(part.cost for part in parts)
        match node.form:
            case "has":
                return _Estimate(cost)
            case "select":
                is_lookup = node.children[0].type.name in ("object", "map")
                return _Estimate(cost + is_lookup, place=self._step(parts[0].place, node.name))
            case "list":
                return _Estimate(cost + _LIST_COST, len(parts), item_size=_largest(parts))
            case "map":
                return _Estimate(cost + _MAP_COST, len(parts) // 2, item_size=_largest(parts[1::2]))
            case "struct":
                return _Estimate(cost + _STRUCT_COST)
        return self._call(node, parts, cost)

    def _step(self, place: Shape | None, name: str) -> Shape | None:
        """The place of a field, of "@items" or of "@keys"."""
        # Upstream takes the first step of any path for the variable, even where a computed value came before it.
        if place is _COMPUTED:
            return self._root
        if place is None:
            return None
        if name == "@items":
            return place.items
        if name == "@keys":
            return _KEY if place.type == "map" else None
        return place.fields[name][1] if name in place.fields and not is_reserved(name) else None

    def _loop(self, node: Node, scope: _Scope) -> _Estimate:
        over_node, start_node, condition_node, step_node, result_node = node.children
        over = self.visit(over_node, scope)
        start = self.visit(start_node, scope)
        is_list = over_node.type.name == "list"
        steps = ["@indexes" if is_list else "@keys", "@items"]
        if len(node.loop_variables) == 1:
            steps = ["@items" if is_list else "@keys"]
        outer = {**scope, node.name: start}
        inner = dict(outer)
        for name, step_name in zip(node.loop_variables, steps, strict=True):
            inner[name] = _Estimate(0, place=self._step(over.place, step_name))
        step = self.visit(step_node, inner)
        each_turn = self.visit(condition_node, inner).cost + step.cost
        cost = over.cost + start.cost + over.size * each_turn + self.visit(result_node, outer).cost
        if start_node.form == "constant":
            return _Estimate(cost, 1)
        return _Estimate(cost, over.size, item_size=step.item_size)

    def _call(self, node: Node, parts: list[_Estimate], cost: int) -> _Estimate:
        # With a dyn argument several overloads are possible, and the most expensive one counts.
        kinds = {overload.parameters[0].name for overload in node.overloads if overload.parameters}
        match node.name:
            case "_&&_" | "_||_":
                return _Estimate(cost)
            case "_?_:_":
                condition, *branches = parts
                cost = condition.cost + max(branch.cost for branch in branches)
                return _Estimate(cost, _largest(branches), item_size=_largest_item(branches))
            case "dyn":
                return parts[0]._replace(cost=cost + 1, place=_COMPUTED)
            case "_[_]" if kinds & {"list", "map"}:
                return _Estimate(cost + 1, parts[0].item_size, self._step(parts[0].place, "@items"))
            case "_+_" if kinds & {"list", *_TEXT_TYPES}:
                size = min(parts[0].size + parts[1].size, UNBOUNDED)
                own = _scan(size) if kinds & _TEXT_TYPES else 0
                return _Estimate(cost + max(own, "list" in kinds), size, item_size=_largest_item(parts))
        own, size_of_result = _price(node, parts, kinds) if parts else (1, None)
        return _Estimate(cost + own, size_of_result)


def _is_scalar(type_: Type) -> bool:
    return _is_scalar(type_.parameters[0]) if type_.name == "optional" else type_.name in _SCALAR_TYPES


def _largest(parts: list[_Estimate]) -> int:
    return max((part.size for part in parts), default=0)


def _largest_item(parts: list[_Estimate]) -> int | None:
    sizes = [part.item_size for part in parts if part.item_size is not None]
    return max(sizes) if len(sizes) == len(parts) else None


def _scan(size: int, passes: int = 1) -> int:
    return math.ceil(size * (passes * _PER_BYTE))


def _item_size(collection: _Estimate) -> int:
    """As the library's functions see it: only from the schema."""
    place = collection.place
    return place.items.most if place and place.items else UNBOUNDED


def _price(node: Node, parts: list[_Estimate], kinds: set[str]) -> _Price:
    name = node.name
    first = parts[0].size
    last = parts[-1].size
    receiver = node.children[0].type
    if name in _LIST_MAKERS:
        return _list_price(node, parts)
    if name in _SAME_SIZE:
        return _scan(first), first
    if name in _PARSERS and not node.has_receiver:
        return _scan(first), None
    if name in _SET_PASSES:
        return 1 + first * last * _SET_PASSES[name], None
    if name in _SCANS and receiver.parameters:
        has_texts = receiver.parameters[0].name in _TEXT_TYPES
        return first * (1 + (_scan(_item_size(parts[0])) if has_texts else 0)), None
    if name in _SCANS:
        return _scan(first), None
    match name:
        case "_==_" if receiver.name in _EQUALITY_COSTS and receiver == node.children[1].type:
            return _EQUALITY_COSTS[receiver.name], None
        case "_==_" | "_!=_":
            return _scan(min(first, last)), None
        case "_<_" | "_<=_" | "_>_" | "_>=_" if kinds & _TEXT_TYPES:
            return _scan(min(first, last)), None
        case "@in" if node.children[1].type.name != "map":
            return last, None
        case "containsIP" | "containsCIDR":
            parsing = _scan(last) if node.children[1].type.name in ("string", "dyn") else 0
            return parsing + (4 if name == "containsIP" else 7), None
        case "ip.isCanonical":
            return _scan(first, 2), None
        case "validate":
            return _scan(last) * _FORMAT_PATTERN_COST, None
    return _text_price(node, parts, kinds)


def _list_price(node: Node, parts: list[_Estimate]) -> _Price:
    """For the functions that make a new list."""
    numbers = [max(child.value, 0) if type(child.value) is int else None for child in node.children]
    size = parts[0].size
    factor: float = 1
    match node.name:
        case "lists.range":
            size = UNBOUNDED if numbers[0] is None else numbers[0]
        case "slice":
            size = max((size if numbers[2] is None else numbers[2]) - (numbers[1] or 0), 0)
        case "flatten" if len(parts) > 1:
            factor = UNBOUNDED if numbers[1] is None else numbers[1]
        case "distinct" | "sort" | "@sortByAssociatedKeys":
            items = node.children[-1].type.parameters
            size = parts[-1].size ** 2
            factor = 2 + _PER_BYTE if node.name != "distinct" and items and items[0].name in _TEXT_TYPES else 2
    return math.ceil(size * factor) + _LIST_COST + 1, size


def _text_price(node: Node, parts: list[_Estimate], kinds: set[str]) -> _Price:
    first = parts[0].size
    last = parts[-1].size
    match node.name:
        case "startsWith" | "endsWith":
            return _scan(last), None
        case "contains":
            return _scan(first) * _scan(last), None
        case "matches" | "find" | "findAll" if node.has_receiver:
            cost = _scan(first + 1) * math.ceil(parts[1].size * _PER_PATTERN_BYTE)
            return cost, None if node.name == "matches" else first
        case "bytes" if "string" in kinds:
            return _scan(first), first * 4
        case "string" if "bytes" in kinds:
            return _scan(first), first
        case "format":
            return _scan(first), None
        case "strings.quote":
            return _scan(first), first * 2 + 2
        case "split":
            limit = node.children[-1].value
            return _scan(first, 2), limit % 2**64 if type(limit) is int else first
        case "join":
            size = first * _item_size(parts[0]) if node.children[0].type.parameters else 0
            if len(parts) > 1:
                size += max(first - 1, 0) * last
            return _scan(min(size, UNBOUNDED)), size
        case "replace":
            return _scan(first, 2), _replaced_size(first, node.children[1], parts[2].size)
    return 1, None


def _replaced_size(size: int, old: Node, new_size: int) -> int:
    shortest = len(old.value) if old.form == "constant" else 0
    if not shortest:
        return size + (size + 1) * new_size
    return size if new_size <= shortest else math.ceil(size / shortest) * new_size
