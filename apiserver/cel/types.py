"""The types that the checker works with, and when a value of one can stand for another."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from apiserver.cel import CompileError
from apiserver.cel.shapes import UNKNOWN, Shape

# `x.map(a, {a: a})` doubles the size of a type, and can be repeated.
_LARGEST = 1000
_PLAIN = ("bool", "int", "uint", "double", "string", "bytes", "timestamp", "duration", "null")
_NEVER_NULL = ("bool", "int", "uint", "double", "string", "bytes", "list", "map", "type")


@dataclass(frozen=True)
class Type:
    name: str
    # A list's items, an optional's value, or a map's keys and values.
    parameters: tuple["Type", ...] = ()
    # What tells two variables apart, or two objects: objects are alike only if they come from the same schema.
    identity: object = None
    # What a schema says of the value, if it comes from one.
    declared: Shape | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.parameters and self.size > _LARGEST:
            raise CompileError("compilation failed: the expression's types are too complex")

    @cached_property
    def size(self) -> int:
        return 1 + sum(parameter.size for parameter in self.parameters)

    @cached_property
    def is_generic(self) -> bool:
        return self.name == "variable" or any(parameter.is_generic for parameter in self.parameters)

    @cached_property
    def shape(self) -> Shape:
        if self.declared:
            return self.declared
        return Shape(self.name, items=self.parameters[-1].shape) if self.parameters else UNKNOWN

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})" if self.parameters else self.name

    def substituted(self, values: Mapping[object, "Type"]) -> "Type":
        """With its variables replaced, by their identities."""
        if not self.is_generic:
            return self
        if self.name == "variable":
            return values[self.identity]
        return Type(self.name, tuple(parameter.substituted(values) for parameter in self.parameters))


DYN = Type("dyn")
BOOL = Type("bool")
INT = Type("int")
STRING = Type("string")


def new_variable() -> Type:
    return Type("variable", identity=object())


def optional_of(value: Type) -> Type:
    return Type("optional", (value,))


def type_of(shape: Shape) -> Type:
    if shape.type == "object":
        return Type("object", identity=shape, declared=shape)
    if shape.items is None:
        return Type(shape.type, declared=shape)
    keys = (Type(shape.key_type),) if shape.type == "map" else ()
    return Type(shape.type, (*keys, type_of(shape.items)), declared=shape)


def variable_shape(type_: Type) -> Shape:
    """What a policy's variable keeps of its expression's type. Objects and the libraries' types become dyn."""
    if type_.name == "list":
        return Shape("list", items=variable_shape(type_.parameters[0]))
    if type_.name == "map":
        keys, values = map(variable_shape, type_.parameters)
        return Shape("map", items=values, key_type="dyn" if keys.items else keys.type)
    return Shape(type_.name) if type_.name in _PLAIN else UNKNOWN


def more_general(one: Type, other: Type) -> Type:
    return one if _is_as_general(one, other) else other


def _is_as_general(one: Type, other: Type) -> bool:
    if one.name in ("dyn", "variable"):
        return True
    if (one.name, one.identity) != (other.name, other.identity):
        return False
    return all(map(_is_as_general, one.parameters, other.parameters))


class Unifier:
    """Learns what the type variables of one expression stand for."""

    def __init__(self) -> None:
        self._bound: dict[object, Type] = {}
        # What the attempt under way has bound. It is kept only if the whole attempt succeeds.
        self._tentative: dict[object, Type] = {}

    def unify(self, given: tuple[Type, ...], wanted: tuple[Type, ...]) -> bool:
        fits = all(map(self._fits, given, wanted))
        if fits:
            self._bound.update(self._tentative)
        self._tentative.clear()
        return fits

    def resolved(self, type_: Type, *, unbound: Type | None = None) -> Type:
        """With all that is known of its variables. Those of which nothing is known become `unbound`, if given."""
        if not type_.is_generic:
            return type_
        if type_.name != "variable":
            return Type(type_.name, tuple(self.resolved(each, unbound=unbound) for each in type_.parameters))
        value = self._value(type_)
        if value:
            return self.resolved(value, unbound=unbound)
        return unbound or type_

    def _value(self, variable: Type) -> Type | None:
        return self._tentative.get(variable.identity) or self._bound.get(variable.identity)

    def _fits(self, given: Type, wanted: Type) -> bool:
        if wanted.name == "variable":
            return self._bind(wanted, given)
        if given.name == "variable":
            return self._bind(given, wanted)
        if given.name == "dyn" or wanted.name == "dyn":
            return True
        if given.name == "null" or wanted.name == "null":
            return given.name not in _NEVER_NULL and wanted.name not in _NEVER_NULL
        if given.name != wanted.name or given.identity is not wanted.identity:
            return False
        return given.name == "type" or all(map(self._fits, given.parameters, wanted.parameters))

    def _bind(self, variable: Type, other: Type) -> bool:
        value = self._value(variable)
        other = self.resolved(other)
        if other in (variable, value):
            return True
        if value is None:
            if _mentions(other, variable):
                return False
            self._tentative[variable.identity] = other
            return True
        if not self._fits(other, value):
            return False
        wider = self.resolved(more_general(other, value))
        if not _mentions(wider, variable):
            self._tentative[variable.identity] = wider
        return True


def _mentions(type_: Type, variable: Type) -> bool:
    return type_.is_generic and (type_ == variable or any(_mentions(each, variable) for each in type_.parameters))
