"""The CEL expressions by which classes and claims select devices."""

import re
from functools import cache, lru_cache
from typing import Any

from apiserver.cel import EvaluationError
from apiserver.cel.programs import Environment, Program
from apiserver.cel.shapes import Shape
from apiserver.meta import Object

_LONGEST_DOMAIN = 63
_LONGEST_VALUE = 64
_MOST_ATTRIBUTES = 32
_DOMAIN_LOOKUP = re.compile(r"""\b(attributes|capacity)\s*(?:\[\s*["']|\.)([\w.-]+)""")


@cache
def _environment(has_sharing: bool) -> Environment:
    def by_domain_and_name(value: Shape) -> Shape:
        return Shape("map", _MOST_ATTRIBUTES, items=Shape("map", _MOST_ATTRIBUTES, items=value))

    fields = {
        "driver": Shape("string", _LONGEST_DOMAIN),
        "attributes": by_domain_and_name(Shape("dyn", _LONGEST_VALUE)),
        "capacity": by_domain_and_name(Shape("Quantity", 0)),
    }
    if has_sharing:
        fields["allowMultipleAllocations"] = Shape("bool")
    device = Shape("object", fields={name: (name, shape) for name, shape in fields.items()})
    return Environment({"device": device}, bindings=True)


@lru_cache(maxsize=256)
def compile_selector(source: str, *, has_sharing: bool = True) -> Program:
    """Raises CompileError. A new expression may read `allowMultipleAllocations` only while its gate is on."""
    return _environment(has_sharing).compile(source)


def selects(source: str, driver: str, device: Object) -> bool:
    """For a device of a ResourceSlice. Raises CompileError, EvaluationError and OverBudgetError."""
    program = compile_selector(source)
    variable = _as_variable(driver, device)
    try:
        verdict = program.evaluate({"device": variable})
    except EvaluationError:
        # A domain that the device lacks reads as empty, though `in` does not find it.
        for field, domain in _DOMAIN_LOOKUP.findall(source):
            variable[field].setdefault(domain, {})
        verdict = program.evaluate({"device": variable})
    if not isinstance(verdict, bool):
        raise EvaluationError("the result is not a bool")
    return verdict


def _as_variable(driver: str, device: Object) -> Object:
    variable: Object = {"driver": driver, "attributes": {}, "capacity": {}}
    variable["allowMultipleAllocations"] = device.get("allowMultipleAllocations", False)
    for field in ("attributes", "capacity"):
        for qualified_name, typed in device.get(field, {}).items():
            domain, _, name = qualified_name.rpartition("/")
            variable[field].setdefault(domain or driver, {})[name] = _as_value(typed)
    return variable


def _as_value(typed: Object) -> Any:
    if "value" in typed:
        return _parser("quantity").evaluate({"text": typed["value"]})
    if "version" in typed:
        return _parser("semver").evaluate({"text": typed["version"]})
    return next(iter(typed.values()))


@cache
def _parser(function: str) -> Program:
    return Environment({"text": Shape("string")}).compile(f"{function}(text)")
