"""Gives each node of a tree its type, and each call the overloads that it may mean."""

from collections.abc import Mapping
from dataclasses import replace

from apiserver.cel import ExpressionError
from apiserver.cel.library import OVERLOADS, TYPE_NAMES
from apiserver.cel.library.table import Overload
from apiserver.cel.structs import ESCAPE_KEY, field_type, is_struct
from apiserver.cel.tree import Node, walk
from apiserver.cel.types import BOOL, DYN, INT, Type, Unifier, more_general, new_variable, optional_of, type_of
from apiserver.cel.values import UInt

Scope = Mapping[str, Type]
_CONSTANT_TYPES = {
    bool: BOOL,
    int: INT,
    UInt: Type("uint"),
    float: Type("double"),
    str: Type("string"),
    bytes: Type("bytes"),
    type(None): Type("null"),
}
# As in google.protobuf.Duration.
_MOST_NAME_PARTS = 3


def check(tree: Node, variables: Scope, *, has_patch_types: bool = False) -> list[ExpressionError]:
    """Returns what is wrong. A node with an error counts as dyn, so the tree can be run all the same."""
    checker = _Checker(has_patch_types)
    checker.visit(tree, variables)
    for node in walk(tree):
        node.type = checker.unifier.resolved(node.type, unbound=DYN)
    return checker.errors


def _dotted_name(node: Node) -> str:
    """`a.b.c`, if that is all that the node is."""
    parts: list[str] = []
    while node.form == "select" and len(parts) < _MOST_NAME_PARTS:
        parts.append(node.name)
        node = node.children[0]
    return ".".join([node.name, *reversed(parts)]) if node.form == "name" else ""


class _Checker:
    def __init__(self, has_patch_types: bool) -> None:
        self._has_patch_types = has_patch_types
        self.unifier = Unifier()
        self.errors: list[ExpressionError] = []

    def visit(self, node: Node, scope: Scope) -> Type:
        match node.form:
            case "constant":
                found = _CONSTANT_TYPES[type(node.value)]
            case "name":
                found = self._name(node, scope)
            case "select" | "has":
                found = self._selection(node, scope)
            case "call":
                found = self._call(node, scope)
            case "list":
                found = Type("list", (self._common_type(node.children, node.optional, scope),))
            case "map":
                keys = self._common_type(node.children[::2], frozenset(), scope)
                found = Type("map", (keys, self._common_type(node.children[1::2], node.optional, scope)))
            case "struct":
                found = self._struct(node, scope)
            case "bind":
                value, body = node.children
                found = self.visit(body, {**scope, node.name: self.visit(value, scope)})
            case "loop":
                found = self._loop(node, scope)
        node.type = self.unifier.resolved(found)
        return node.type

    def _wrong(self, node: Node, why: str) -> Type:
        self.errors.append(ExpressionError(node.position, why))
        return DYN

    def _expect(self, node: Node, wanted: Type) -> None:
        if not self.unifier.unify((node.type,), (wanted,)):
            self._wrong(node, f"expected type '{wanted}' but found '{node.type}'")

    def _name(self, node: Node, scope: Scope) -> Type:
        if node.name in scope:
            return scope[node.name]
        if node.name in TYPE_NAMES:
            return Type("type", (TYPE_NAMES[node.name],))
        return self._wrong(node, f"undeclared reference to '{node.name}'")

    def _struct(self, node: Node, scope: Scope) -> Type:
        if not (self._has_patch_types and is_struct(node.name)):
            return self._wrong(node, f"undeclared reference to '{node.name}'")
        for place, (name, value) in enumerate(zip(node.value, node.children, strict=True)):
            self.visit(value, scope)
            wanted = self._field(value, Type(node.name), name)
            self._expect(value, optional_of(wanted) if place in node.optional else wanted)
        return Type(node.name)

    def _selection(self, node: Node, scope: Scope) -> Type:
        name = _dotted_name(node)
        if name in scope or name in TYPE_NAMES:
            node.form = "name"
            node.name = name
            node.children = []
            return self._name(node, scope)
        found = self._field(node, self.visit(node.children[0], scope), node.name)
        return BOOL if node.form == "has" else found

    def _field(self, node: Node, holder: Type, name: str) -> Type:
        fields = holder.shape.fields
        match holder.name:
            case "optional":
                return optional_of(self._field(node, holder.parameters[0], name))
            case "map":
                return holder.parameters[1]
            case "object" if name in fields:
                return type_of(fields[name][1])
            case "object":
                return self._wrong(node, f"undefined field '{name}'")
            case struct if is_struct(struct):
                return field_type(struct, name) or self._wrong(node, f"undefined field '{name}'")
            case "dyn" | "variable":
                self.unifier.unify((holder,), (DYN,))
                return replace(DYN, declared=fields[name][1] if name in fields else holder.shape.items)
        return self._wrong(node, f"type '{holder}' does not support field selection")

    def _call(self, node: Node, scope: Scope) -> Type:
        if node.has_receiver:
            # In `sets.contains(a, b)`, `sets` is part of the function's name.
            qualified = f"{_dotted_name(node.children[0])}.{node.name}"
            if qualified in OVERLOADS and (self._has_patch_types or qualified != ESCAPE_KEY):
                node.name = qualified
                node.has_receiver = False
                del node.children[0]
        given = tuple([self.visit(child, scope) for child in node.children])
        if node.name == "_?._":
            found = self._field(node, given[0], node.children[1].value)
            return found if given[0].name == "optional" else optional_of(found)
        if node.name in ("_&&_", "_||_"):
            for operand in node.children:
                self._expect(operand, BOOL)
            return BOOL
        if node.name not in OVERLOADS:
            return self._wrong(node, f"undeclared reference to '{node.name}'")
        result = self._resolve(node, given)
        # The value still behaves as its schema says: a set stays a set, and a time is still read as one.
        if node.name == "dyn" and given:
            return replace(result, declared=given[0].shape)
        if node.name == "_+_" and result.name == "list" and given[0].shape.list_type:
            return replace(result, declared=given[0].shape)
        return result

    def _resolve(self, node: Node, given: tuple[Type, ...]) -> Type:
        fitting = {}
        for overload in OVERLOADS[node.name]:
            is_alike = overload.has_receiver == node.has_receiver and len(overload.parameters) == len(given)
            if is_alike and not overload.is_dynamic:
                result = self._result(overload, given)
                if result:
                    fitting[overload] = result
        if not fitting:
            shown = [str(self.unifier.resolved(each, unbound=DYN)) for each in given]
            receiver = f"{shown.pop(0)}." if node.has_receiver else ""
            applied = f"{receiver}({', '.join(shown)})"
            return self._wrong(node, f"found no matching overload for '{node.name}' applied to '{applied}'")
        node.overloads = tuple(fitting)
        first, *others = fitting.values()
        return first if all(other == first for other in others) else DYN

    def _result(self, overload: Overload, given: tuple[Type, ...]) -> Type | None:
        wanted = overload.parameters
        result = overload.result
        if overload.variables:
            fresh = {name: new_variable() for name in overload.variables}
            wanted = tuple(parameter.substituted(fresh) for parameter in wanted)
            result = result.substituted(fresh)
        return self.unifier.resolved(result) if self.unifier.unify(given, wanted) else None

    def _common_type(self, items: list[Node], optional: frozenset[int], scope: Scope) -> Type:
        common = None
        for place, item in enumerate(items):
            found = self.visit(item, scope)
            if place in optional:
                if found.name not in ("optional", "dyn"):
                    self._expect(item, optional_of(found))
                found = found.parameters[0] if found.name == "optional" else DYN
            if common is None:
                common = found
            elif self.unifier.unify((common,), (found,)):
                common = more_general(common, found)
            else:
                common = DYN
        return common or new_variable()

    def _loop(self, node: Node, scope: Scope) -> Type:
        over, start, condition, step, result = node.children
        self.visit(over, scope)
        outer = {**scope, node.name: self.visit(start, scope)}
        inner = outer | dict(zip(node.loop_variables, self._loop_types(over, len(node.loop_variables)), strict=True))
        self.visit(condition, inner)
        self.visit(step, inner)
        self._expect(step, start.type)
        return self.visit(result, outer)

    def _loop_types(self, over: Node, count: int) -> tuple[Type, ...]:
        collection = over.type
        if collection.name == "list":
            return (INT, *collection.parameters)[-count:]
        if collection.name == "map":
            return collection.parameters[:count]
        if collection.name in ("dyn", "variable"):
            self.unifier.unify((collection,), (DYN,))
        else:
            self._wrong(over, f"expression of type '{collection}' cannot be range of a comprehension")
        return (DYN,) * count
