"""CEL's values. JSON's own types stand for themselves, and the rest are the classes here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from apiserver.cel import EvaluationError
from apiserver.cel.budget import spend

ABSENT: Any = object()
# The library's functions leave it to Python to refuse a bad index, number or date.
FAILURES = (EvaluationError, ValueError, ArithmeticError, LookupError, TypeError, AttributeError)


class UInt(int):
    __slots__ = ()


@dataclass(frozen=True, order=True, slots=True)
class Timestamp:
    nanos: int


@dataclass(frozen=True, order=True, slots=True)
class Duration:
    nanos: int


@dataclass(frozen=True, slots=True)
class Optional:
    value: Any = ABSENT


@dataclass(frozen=True, slots=True)
class TypeName:
    name: str


@dataclass(frozen=True, slots=True)
class Struct:
    """What `Object.spec{replicas: 1}` makes."""

    name: str
    fields: dict[str, Any]

    def get(self, name: str, default: Any) -> Any:
        return self.fields.get(name, default)


class Lazy:
    """An object whose fields are computed when an expression first reads them."""

    def __init__(self, makers: Mapping[str, Callable[[], Any]]) -> None:
        self._makers = makers
        self._made: dict[str, Any] = {}

    def get(self, name: str, default: Any) -> Any:
        if name not in self._made:
            if name not in self._makers:
                return default
            self._made[name] = EvaluationError(f"{name} depends on itself")
            try:
                self._made[name] = self._makers[name]()
            except EvaluationError as error:
                self._made[name] = error
            except Exception:
                del self._made[name]
                raise
        made = self._made[name]
        if isinstance(made, EvaluationError):
            raise made
        return made


NONE = Optional()
NUMBERS = frozenset({int, UInt, float})


def equal(left: Any, right: Any) -> bool:
    """Unlike Python's `==`, it tells `true` from `1`."""
    kind = type(left)
    if kind is not type(right):
        return kind in NUMBERS and type(right) in NUMBERS and left == right
    if kind is list:
        spend(len(left))
        return len(left) == len(right) and all(map(equal, left, right))
    if kind is dict:
        spend(len(left))
        return len(left) == len(right) and all(equal(item, right.get(key, ABSENT)) for key, item in left.items())
    if kind is Optional:
        return equal(left.value, right.value)
    if kind is Struct:
        return left.name == right.name and equal(left.fields, right.fields)
    return bool(left == right)


def holds(items: list[Any], wanted: Any) -> bool:
    spend(len(items))
    return wanted in items if type(wanted) is str else any(equal(item, wanted) for item in items)


def signed(number: int) -> int:
    if not -(2**63) <= number < 2**63:
        raise EvaluationError("integer overflow")
    return number


def unsigned(number: int) -> UInt:
    if not 0 <= number < 2**64:
        raise EvaluationError("unsigned integer overflow")
    return UInt(number)
