"""Arithmetic, comparisons, and conversions between the basic types."""

import math
import operator
import re
from decimal import Decimal
from itertools import permutations
from typing import Any

from apiserver.cel import EvaluationError
from apiserver.cel.budget import spend
from apiserver.cel.library.table import Function, define, type_name
from apiserver.cel.values import TypeName, signed, unsigned

ORDERED = ("int", "uint", "double", "bool", "string", "bytes", "timestamp", "duration")
_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "TRUE", "True"), True),
    **dict.fromkeys(("0", "f", "F", "false", "FALSE", "False"), False),
}


def _quotient(left: int, right: int) -> int:
    """Rounds towards zero, where Python rounds down."""
    if not right:
        raise EvaluationError("division by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _divide_doubles(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _concatenate(left: Any, right: Any) -> Any:
    spend((len(left) + len(right)) // 10)
    return left + right


def _whole(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]+", text):
        raise EvaluationError("type conversion error from 'string' to an integer")
    return int(text)


def _double(text: str) -> float:
    if text != text.strip() or "_" in text or not text.isascii():
        raise EvaluationError("type conversion error from 'string' to 'double'")
    number = float.fromhex(text) if "x" in text.lower() and "p" in text.lower() else float(text)
    if math.isinf(number) and "inf" not in text.lower():
        raise EvaluationError("type conversion error from 'string' to 'double'")
    return number


def _truncate(number: float) -> int:
    if not -(2**63) < number < 2**63:
        raise EvaluationError("integer overflow")
    return int(number)


def _remainder(left: int, right: int) -> int:
    if (left, right) == (-(2**63), -1):
        raise EvaluationError("integer overflow")
    return left - right * _quotient(left, right)


def _boolean(text: str) -> bool:
    if text not in _BOOLEANS:
        raise EvaluationError("type conversion error from 'string' to 'bool'")
    return _BOOLEANS[text]


def spell_double(number: float) -> str:
    """As Go's `%g`."""
    if not math.isfinite(number):
        return {"inf": "+Inf", "-inf": "-Inf"}.get(str(number), "NaN")
    exact = Decimal(repr(number)).normalize()
    if -4 <= exact.adjusted() < 6 or not number:
        return f"{exact:f}"
    return f"{exact.scaleb(-exact.adjusted()):f}e{exact.adjusted():+03d}"


def _bounded(calculate: Function, bound: Function) -> Function:
    return lambda left, right: bound(calculate(left, right))


def _measured(convert: Function) -> Function:
    def call(text: Any) -> Any:
        spend(len(text) // 10)
        return convert(text)

    return call


_ARITHMETIC: dict[str, Function] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": _remainder,
}
for sign, calculate in _ARITHMETIC.items():
    define(f"_{sign}_(int, int): int", _bounded(calculate, signed))
    define(f"_{sign}_(uint, uint): uint", _bounded(calculate, unsigned))
    if sign != "%":
        define(f"_{sign}_(double, double): double", _divide_doubles if sign == "/" else calculate)
define("_+_(T, T): T", _concatenate, each=("string", "bytes"))
define("_+_(list<A>, list<A>): list<A>", _concatenate)
define("-_(int): int", lambda number: signed(-number))
define("-_(double): double", operator.neg)
define("!_(bool): bool", operator.not_)
define("@not_strictly_false(bool): bool", None)
define("_?_:_(bool, A, A): A", None)

define("_==_(A, A): bool", None)
define("_!=_(A, A): bool", None)
for sign, compare in {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}.items():
    define(f"_{sign}_(T, T): bool", compare, each=ORDERED)
    for one, other in permutations(("int", "uint", "double"), 2):
        define(f"_{sign}_({one}, {other}): bool", compare)

define("dyn(A): dyn", lambda value: value)
define("type(A): type<A>", lambda value: TypeName(type_name(type(value))))
define("T(T): T", lambda value: value, each=ORDERED)
define("int(uint|double): int", _truncate)
define("int(string): int", _measured(lambda text: signed(_whole(text))))
define("uint(int|double): uint", lambda number: unsigned(-1 if number < 0 else int(number)))
define("uint(string): uint", _measured(lambda text: unsigned(_whole(text))))
define("double(int|uint): double", float)
define("double(string): double", _measured(_double))
define("bool(string): bool", _boolean)
define("bytes(string): bytes", _measured(str.encode))
define("string(bytes): string", _measured(bytes.decode))
define("string(int|uint): string", str)
define("string(double): string", spell_double)
define("string(bool): string", lambda truth: str(truth).lower())
