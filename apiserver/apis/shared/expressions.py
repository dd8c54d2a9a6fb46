"""The variables that the expressions of policies and match conditions can use, and their types."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from apiserver.cel import CompileError
from apiserver.meta import Object
from apiserver.meta.checks import Check
from apiserver.meta.problems import Problems, invalid, missing

# Most webhooks have no match condition, and never need the compiler.
if TYPE_CHECKING:
    from apiserver.cel.programs import Environment, Program

# A variable of another type counts as dyn.
_KEPT_TYPES = ("bool", "int", "double", "string", "dyn")
_WORD = re.compile(r"\w+", re.ASCII)
_Typed = tuple[tuple[str, str], ...]


def _object(texts: str = "", **others: Object) -> Object:
    return {"type": "object", "properties": {**dict.fromkeys(texts.split(), _TEXT), **others}}


_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_TEXT_MAP = {"type": "object", "additionalProperties": _TEXT}
_INTEGER = {"type": "integer"}
_TIME = {"type": "string", "format": "date-time"}
_KIND, _RESOURCE = _object("group version kind"), _object("group version resource")
_REQUEST = _object(
    "subResource requestSubResource name namespace operation",
    kind=_KIND,
    requestKind=_KIND,
    resource=_RESOURCE,
    requestResource=_RESOURCE,
    userInfo=_object("username uid", groups=_TEXTS, extra={"type": "object", "additionalProperties": _TEXTS}),
    dryRun={"type": "boolean"},
    options={"x-kubernetes-int-or-string": True},
)
_NAMESPACE = _object(
    metadata=_object(
        "name generateName namespace UID resourceVersion",
        labels=_TEXT_MAP,
        annotations=_TEXT_MAP,
        creationTimestamp=_TIME,
        deletionTimestamp=_TIME,
        deletionGracePeriodSeconds=_INTEGER,
        generation=_INTEGER,
        finalizers=_TEXTS,
    ),
    spec=_object(finalizers=_TEXTS),
    status=_object(
        "phase", conditions={"type": "array", "items": _object("status type message reason", lastTransitionTime=_TIME)}
    ),
)


@lru_cache(maxsize=64)
def _environment(has_params: bool, has_authorizer: bool, variables: _Typed) -> "Environment":
    from apiserver.cel.programs import Environment
    from apiserver.cel.shapes import UNKNOWN, Shape, shape_of
    from apiserver.cel.tree import OPAQUE_PACKAGE

    shapes = dict.fromkeys(("object", "oldObject", *["params"] * has_params), UNKNOWN)
    shapes["request"], shapes["namespaceObject"] = shape_of(_REQUEST) or UNKNOWN, shape_of(_NAMESPACE) or UNKNOWN
    if has_authorizer:
        shapes["authorizer"] = shapes["authorizer.requestResource"] = Shape(f"{OPAQUE_PACKAGE}.Authorizer")
    if variables:
        shapes["variables"] = Shape("object", fields={name: (name, Shape(kind)) for name, kind in variables})
    return Environment(shapes)


@lru_cache(maxsize=4096)
def _compiled(source: str, has_params: bool, has_authorizer: bool, variables: _Typed) -> "Program | str":
    try:
        return _environment(has_params, has_authorizer, variables).compile(source)
    except CompileError as error:
        return str(error)


class Scope:
    """What one webhook's or one policy's expressions can see."""

    def __init__(self, *, has_params: bool = False, variables: Iterable[Object] = ()) -> None:
        self._has_params = has_params
        self._types: dict[str, str] = {}
        # Each sees those before it. One that does not compile has the reason in place of its program.
        self.variables: list[tuple[str, Program | str]] = []
        for variable in variables:
            name, program = variable["name"], self.compile(variable["expression"])
            self.variables.append((name, program))
            self._types[name] = "dyn" if isinstance(program, str) else program.result_type

    def compile(self, source: str, *, has_authorizer: bool = True) -> "Program | str":
        """The program, or why there is none."""
        # Declaring only the variables that the text mentions lets expressions share environments.
        declared = tuple((name, kind if kind in _KEPT_TYPES else "dyn") for name, kind in self._mentioned(source))
        return _compiled(source, self._has_params, has_authorizer, declared)

    def _mentioned(self, source: str) -> _Typed:
        words = set(_WORD.findall(source)) if "variables" in source else set()
        return tuple((name, self._types[name]) for name in sorted(words & self._types.keys()))

    def _may_yield(self, source: str, found: str, wanted: Iterable[str]) -> bool:
        """Where a variable has lost its type, what comes of it gets the benefit of the doubt."""
        lost = (kind for _, kind in self._mentioned(source) if kind not in _KEPT_TYPES)
        return found in wanted or (found == "dyn" and any(lost))

    def yields(self, *types: str, has_authorizer: bool = True) -> Check:
        def check_expression(source: str) -> Problems:
            if not source.strip():
                yield missing("")
            elif isinstance(program := self.compile(source, has_authorizer=has_authorizer), str):
                yield invalid("", source, program)
            elif not self._may_yield(source, program.result_type, types):
                yield invalid("", source, f"must evaluate to {' or '.join(types)} but got {program.result_type}")

        return check_expression
