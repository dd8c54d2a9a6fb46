"""The most that an expression can cost, given the sizes that a schema allows. The numbers are upstream's.

The same walk notes each node's shape, from which the interpreter learns how to read and compare its value.
"""

from collections.abc import Mapping
from dataclasses import replace

from apiserver.cel.shapes import UNBOUNDED, UNKNOWN, Shape
from apiserver.cel.tree import Node

_LIST_COST, _MAP_COST = 10, 30
_ONE = Shape("dyn", 1)
_SCALAR_TYPES = ("bool", "int", "uint", "double", "timestamp", "duration", "type", "null")
_TEXT_TYPES = ("string", "bytes")
# Upstream gives a map's keys no size, so rules about them pass with no bound on their length.
_KEY = Shape("string", 0)
_FORMAT_PATTERN_COST = 32
_PARSERS = {"ip", "isIP", "cidr", "isCIDR", "quantity", "isQuantity", "semver", "isSemver"}
_SAME_SIZE = {"lowerAscii", "upperAscii", "substring", "trim", "url"}
_URL_PARTS = {"getScheme", "getHost", "getHostname", "getPort", "getEscapedPath"}
_SCANS = {"isSorted", "sum", "min", "max", "indexOf", "lastIndexOf"}
_SET_PASSES = {"sets.contains": 1, "sets.intersects": 1, "sets.equivalent": 2}


def estimate(node: Node, scope: Mapping[str, Shape]) -> int:
    if node.form == "loop":
        cost, shape = _loop(node, scope)
    else:
        costs = [estimate(child, scope) for child in node.children]
        own, shape = _own(node, scope)
        cost = own + (costs[0] + max(costs[1:]) if node.name == "_?_:_" else sum(costs))
    node.shape = _ONE if shape is UNKNOWN and node.type in _SCALAR_TYPES else shape
    return min(cost, UNBOUNDED)


def _own(node: Node, scope: Mapping[str, Shape]) -> tuple[int, Shape]:
    shapes = [child.shape for child in node.children]
    match node.form:
        case "constant":
            return 0, Shape(node.type, len(node.value)) if node.type in _TEXT_TYPES else _ONE
        case "name":
            return 1, scope.get(node.name, UNKNOWN)
        case "has":
            return 0, _ONE
        case "select":
            return int(node.children[0].type in ("object", "map")), _field(shapes[0], node.name)
        case "list":
            return _LIST_COST, Shape("list", len(shapes), items=_widest(shapes))
        case "map":
            return _MAP_COST, Shape("map", len(shapes) // 2, items=_widest(shapes[1::2]))
    return _operator(node, shapes) or _function(node, shapes) or (1, UNKNOWN)


def _loop(node: Node, scope: Mapping[str, Shape]) -> tuple[int, Shape]:
    over, start, condition, step, result = node.children
    cost = estimate(over, scope) + estimate(start, scope)
    item, is_map = over.shape.items or UNKNOWN, "map" in (over.type, over.shape.type)
    position = _KEY if is_map else _ONE
    variables = (position, item) if len(node.loop_variables) == 2 else (position if is_map else item,)
    inner = {**scope, node.name: start.shape, **dict(zip(node.loop_variables, variables, strict=True))}
    cost += over.shape.most * (estimate(condition, inner) + estimate(step, inner))
    cost += estimate(result, {**scope, node.name: start.shape})
    if result.form == "name" and start.form in ("list", "map"):
        return cost, Shape(start.form, over.shape.most, items=step.shape.items)
    return cost, result.shape


def _field(shape: Shape, name: str) -> Shape:
    if shape.type == "optional":
        return _optional(_field(shape.items or UNKNOWN, name))
    return shape.fields[name][1] if name in shape.fields else shape.items or UNKNOWN


def _optional(shape: Shape) -> Shape:
    return shape if shape.type == "optional" else Shape("optional", shape.most, items=shape)


def _widest(shapes: list[Shape]) -> Shape | None:
    # An object has no size, but it is the one that knows its fields.
    return max(shapes, key=lambda shape: (bool(shape.fields), shape.most), default=None)


def _scan(size: int, passes: int = 1) -> int:
    return -(-size * passes // 10)


def _operator(node: Node, shapes: list[Shape]) -> tuple[int, Shape] | None:
    sizes, types = [shape.most for shape in shapes], {child.type for child in node.children}
    may_be_text = types <= {*_TEXT_TYPES, "dyn"}
    match node.name:
        case "_&&_" | "_||_":
            return 0, _ONE
        case "_?_:_":
            return 0, _widest(shapes[1:]) or UNKNOWN
        case "_==_" | "_!=_":
            return 1 if types == {"opaque"} else _scan(min(sizes)), _ONE
        case "_<_" | "_<=_" | "_>_" | "_>=_" if may_be_text:
            return _scan(min(sizes)), _ONE
        case "@in" if node.children[1].type != "map":
            return sizes[1], _ONE
        case "_+_" if "list" in types:
            items = _widest([shape.items for shape in shapes if shape.items])
            return 1, replace(shapes[0], type="list", most=sum(sizes), items=items)
        case "_+_" if may_be_text:
            return _scan(sum(sizes)), Shape(node.type, sum(sizes))
        case "_[_]" | "_[?_]":
            item = _field(shapes[0], "")
            return 1, item if node.name == "_[_]" else _optional(item)
        case "_?._":
            return 1, _optional(_field(shapes[0], node.children[1].value))
        case "value" | "orValue":
            return 1, shapes[0].items or UNKNOWN
        case "or" | "dyn":
            return 1, shapes[0]
        case "optional.of" | "optional.ofNonZeroValue":
            return 1, _optional(shapes[0])
    return None


def _function(node: Node, shapes: list[Shape]) -> tuple[int, Shape] | None:
    if not shapes:
        return None
    name, receiver, size, last = node.name, node.children[0].type, shapes[0].most, shapes[-1].most
    item = shapes[0].items or UNKNOWN
    if name in _SAME_SIZE:
        return _scan(size), Shape("string", size)
    if name in _URL_PARTS:
        return 1, Shape("string", size)
    if name in _PARSERS and receiver != "opaque":
        return _scan(size), UNKNOWN
    if name in _SCANS:
        each = 1 + (_scan(item.most) if item.type in _TEXT_TYPES else 0)
        return size * each if receiver == "list" else _scan(size), UNKNOWN
    if name in _SET_PASSES:
        return 1 + size * last * _SET_PASSES[name], _ONE
    match name:
        case "startsWith" | "endsWith":
            return _scan(last), _ONE
        case "contains":
            return _scan(size) * _scan(last), _ONE
        case "matches" | "find" | "findAll":
            return _scan(size + 1) * -(-shapes[1].most // 4), _ONE if name == "matches" else Shape("dyn", size)
        case "bytes" if receiver != "bytes":
            return _scan(size), Shape("bytes", size * 4)
        case "string" if receiver in ("bytes", "dyn"):
            return _scan(size), Shape("string", size)
        case "format":
            return _scan(size), UNKNOWN
        case "strings.quote":
            return _scan(size), Shape("string", size * 2 + 2)
        case "split":
            limit = node.children[-1].value
            parts = limit if type(limit) is int and limit >= 0 else size
            return _scan(size, 2), Shape("list", parts, items=Shape("string", size))
        case "join":
            joined = size * item.most + (max(size - 1, 0) * last if len(shapes) > 1 else 0)
            return _scan(joined), Shape("string", joined)
        case "replace":
            return _scan(size, 2), Shape("string", _replaced_size(size, node.children[1], shapes[2].most))
        case "ip.isCanonical":
            return _scan(size, 2), _ONE
        case "containsIP" | "containsCIDR":
            return (4 if name == "containsIP" else 7) + (_scan(last) if node.children[1].type == "string" else 0), _ONE
        case "validate":
            return _scan(last) * _FORMAT_PATTERN_COST, UNKNOWN
    return None


def _replaced_size(size: int, old: Node, new_size: int) -> int:
    shortest = old.shape.most if old.form == "constant" else 0
    if not shortest:
        return size + (size + 1) * new_size
    return size if new_size <= shortest else -(-size // shortest) * new_size
