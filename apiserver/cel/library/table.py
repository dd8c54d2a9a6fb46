"""The table of functions. One signature both declares a function to the checker and finds it at run time.

A signature reads `receiver .name(parameters): result`. `a|b` stands for either type, `T` for each of `each`, and
`A` and `B` for any type that is the same throughout.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product
from typing import Any, TypeVar

from apiserver.cel import EvaluationError
from apiserver.cel.types import Type
from apiserver.cel.values import Duration, Optional, Timestamp, TypeName, UInt

Function = Callable[..., Any]
Class = TypeVar("Class", bound=type)


@dataclass(frozen=True, eq=False, slots=True)
class Overload:
    parameters: tuple[Type, ...]
    result: Type
    has_receiver: bool
    # The identities of the type variables in it.
    variables: frozenset[object]
    # None for one that the interpreter itself carries out.
    function: Function | None
    # Whether only a dyn argument can reach it, so that the checker passes it over.
    is_dynamic: bool = False

    def takes(self, classes: tuple[type, ...]) -> bool:
        if len(classes) != len(self.parameters):
            return False
        pairs = zip(self.parameters, classes, strict=True)
        return all(wanted.name in ("dyn", "variable") or CLASSES[wanted.name] is given for wanted, given in pairs)


OVERLOADS: dict[str, list[Overload]] = {}
# By the name of a type, the class of its values.
CLASSES: dict[str, type] = {
    "bool": bool,
    "int": int,
    "uint": UInt,
    "double": float,
    "string": str,
    "bytes": bytes,
    "list": list,
    "map": dict,
    "null": type(None),
    "type": TypeName,
    "timestamp": Timestamp,
    "duration": Duration,
    "optional": Optional,
}
_FULL_NAMES = {
    "null": "null_type",
    "timestamp": "google.protobuf.Timestamp",
    "duration": "google.protobuf.Duration",
    "optional": "optional_type",
    "IP": "net.IP",
    "CIDR": "net.CIDR",
    "URL": "kubernetes.URL",
    "Quantity": "kubernetes.Quantity",
    "Semver": "kubernetes.Semver",
}
# The types that an expression can name.
TYPE_NAMES = {_FULL_NAMES.get(name, name): Type(name) for name in (*CLASSES, "IP", "CIDR")}
_SIGNATURE = re.compile(r"(?:(?P<receiver>\S+) \.)?(?P<name>\S+)\((?P<parameters>.*)\): (?P<result>.+)")


def opaque(cls: Class) -> Class:
    """Makes a class a type that signatures can name."""
    CLASSES[cls.__name__] = cls
    return cls


def define(signature: str, function: Function | None, *, each: Iterable[str] = ("",), is_dynamic: bool = False) -> None:
    variables = frozenset(re.findall(r"\b[AB]\b", signature))
    for variant in each:
        parsed = _SIGNATURE.fullmatch(re.sub(r"\bT\b", variant, signature))
        assert parsed, signature
        listed = filter(None, (parsed["receiver"], *parsed["parameters"].split(", ")))
        for spellings in product(*(alternatives.split("|") for alternatives in listed)):
            parameters = tuple(map(_type, spellings))
            result = _type(parsed["result"])
            overload = Overload(parameters, result, bool(parsed["receiver"]), variables, function, is_dynamic)
            OVERLOADS.setdefault(parsed["name"], []).append(overload)


@cache
def _type(spelling: str) -> Type:
    name, _, inner = spelling.removesuffix(">").partition("<")
    if name in ("A", "B"):
        return Type("variable", identity=name)
    if name == "map":
        return Type(name, tuple(map(_type, inner.split(",", 1))))
    return Type(name, (_type(inner),) if inner else ())


def type_name(kind: type) -> str:
    name = next((name for name, cls in CLASSES.items() if cls is kind), "map")
    return _FULL_NAMES.get(name, name)


@lru_cache(maxsize=1024)
def dispatcher(name: str, *preferred: Overload) -> Callable[[tuple[type, ...]], Function]:
    """Finds a function's overload by the classes of its arguments.

    Those do not tell a list of durations from one of numbers, so the overload that the checker chose comes first.
    """

    @lru_cache(maxsize=256)
    def find(given: tuple[type, ...]) -> Function:
        for overload in (*preferred, *OVERLOADS.get(name, ())):
            if overload.function and overload.takes(given):
                return overload.function
        raise EvaluationError(f"no such overload: {name.strip('_@')}({', '.join(map(type_name, given))})")

    return find


def succeeds(parse: Function) -> Function:
    """The test that goes with a parser, as `isIP` goes with `ip`."""

    def test(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return test
