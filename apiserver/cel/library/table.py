"""The table of functions. One signature both declares a function to the checker and finds it at run time.

A signature reads `receiver .name(parameters): result`. `a|b` stands for either type, and `T` for each of `each`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from itertools import product
from typing import Any, NamedTuple, TypeVar

from apiserver.cel import EvaluationError
from apiserver.cel.values import Duration, Optional, Timestamp, TypeName, UInt

Function = Callable[..., Any]
Class = TypeVar("Class", bound=type)


class Signature(NamedTuple):
    parameters: tuple[str, ...]
    result: str
    is_member: bool


# What the checker does not already know.
DECLARED: defaultdict[str, list[Signature]] = defaultdict(list)
TYPES: dict[str, type] = {
    "bool": bool,
    "int": int,
    "uint": UInt,
    "double": float,
    "string": str,
    "bytes": bytes,
    "list": list,
    "map": dict,
    "null_type": type(None),
    "type": TypeName,
    "timestamp": Timestamp,
    "duration": Duration,
    "optional": Optional,
}
_FULL_NAMES = {
    "timestamp": "google.protobuf.Timestamp",
    "duration": "google.protobuf.Duration",
    "optional": "optional_type",
}
TYPE_NAMES = frozenset(_FULL_NAMES.get(name, name) for name in TYPES)
_SIGNATURE = re.compile(r"(?:(?P<receiver>\S+) \.)?(?P<name>\S+)\((?P<parameters>.*)\)(?:: (?P<result>.+))?")
_implemented: defaultdict[str, list[tuple[list[type], Function]]] = defaultdict(list)


def opaque(cls: Class) -> Class:
    """Makes a class a type that signatures can name."""
    TYPES[cls.__name__] = cls
    return cls


def define(signature: str, function: Function, *, each: Iterable[str] = ("",)) -> None:
    """A signature with no result is one that the checker has already."""
    for variant in each:
        parsed = _SIGNATURE.fullmatch(re.sub(r"\bT\b", variant, signature))
        assert parsed, signature
        listed = filter(None, (parsed["receiver"], *parsed["parameters"].split(", ")))
        for parameters in product(*(spelling.split("|") for spelling in listed)):
            classes = [object if name == "dyn" else TYPES[name.partition("<")[0]] for name in parameters]
            _implemented[parsed["name"]].append((classes, function))
            if parsed["result"]:
                DECLARED[parsed["name"]].append(Signature(parameters, parsed["result"], bool(parsed["receiver"])))


def type_name(kind: type) -> str:
    name = next((name for name, cls in TYPES.items() if cls is kind), "map")
    return _FULL_NAMES.get(name, name)


@cache
def dispatcher(name: str) -> Callable[[tuple[type, ...]], Function]:
    """Finds a function's overload by the classes of its arguments."""

    @lru_cache(maxsize=256)
    def find(given: tuple[type, ...]) -> Function:
        for wanted, function in _implemented.get(name, ()):
            if len(wanted) == len(given) and all(a in (b, object) for a, b in zip(wanted, given, strict=True)):
                return function
        raise EvaluationError(f"no such overload: {name.strip('_@')}({', '.join(map(type_name, given))})")

    return find


def succeeds(parse: Function) -> Function:
    """The test that goes with a parser, as `isURL` goes with `url`."""

    def test(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return test
