"""The variables that the expressions of policies and match conditions can use, and their types."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from apiserver.cel import CompileError
from apiserver.meta import Object
from apiserver.meta.checks import Check
from apiserver.meta.problems import Problems, invalid, missing

# Most webhooks have no match condition, and never need the compiler.
if TYPE_CHECKING:
    from apiserver.cel.programs import Environment, Program
    from apiserver.cel.types import Type

_WORD = re.compile(r"\w+", re.ASCII)
_Typed = tuple[tuple[str, "Type"], ...]


class _Extras(NamedTuple):
    """What only some expressions can use."""

    has_params: bool
    has_authorizer: bool
    has_patch_types: bool


def _object(texts: str = "", **others: Object) -> Object:
    return {"type": "object", "properties": {**dict.fromkeys(texts.split(), _TEXT), **others}}


_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_TEXT_MAP = {"type": "object", "additionalProperties": _TEXT}
_INTEGER = {"type": "integer"}
_TIME = {"type": "string", "format": "date-time"}
_KIND = _object("group version kind")
_RESOURCE = _object("group version resource")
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
def _environment(extras: _Extras, variables: _Typed) -> "Environment":
    from apiserver.cel.programs import Environment
    from apiserver.cel.shapes import UNKNOWN, Shape, shape_of
    from apiserver.cel.types import variable_shape

    shapes = dict.fromkeys(("object", "oldObject"), UNKNOWN)
    if extras.has_params:
        shapes["params"] = UNKNOWN
    shapes["request"] = shape_of(_REQUEST) or UNKNOWN
    shapes["namespaceObject"] = shape_of(_NAMESPACE) or UNKNOWN
    if extras.has_authorizer:
        shapes["authorizer"] = Shape("Authorizer")
        shapes["authorizer.requestResource"] = Shape("ResourceCheck")
    fields = {name: (name, variable_shape(type_)) for name, type_ in variables}
    shapes["variables"] = Shape("object", fields=fields)
    return Environment(shapes, has_patch_types=extras.has_patch_types)


@lru_cache(maxsize=4096)
def _compiled(source: str, extras: _Extras, variables: _Typed) -> "Program | str":
    try:
        return _environment(extras, variables).compile(source)
    except CompileError as error:
        return str(error)


class Scope:
    """What one webhook's or one policy's expressions can see."""

    def __init__(self, *, has_params: bool = False, variables: Iterable[Object] = ()) -> None:
        self._has_params = has_params
        self._programs: dict[str, Program] = {}
        # Each variable can use those before it. One that does not compile has the error in place of its program.
        self.variables: list[tuple[str, Program | str]] = []
        for variable in variables:
            program = self.compile(variable["expression"])
            self.variables.append((variable["name"], program))
            # A broken variable is reported once, and not again by each expression that uses it.
            usable = self.compile("dyn(null)") if isinstance(program, str) else program
            assert not isinstance(usable, str)
            self._programs[variable["name"]] = usable

    def compile(self, source: str, *, has_authorizer: bool = True, has_patch_types: bool = False) -> "Program | str":
        """The program, or why there is none."""
        # Declaring only the variables that the text mentions lets expressions share environments.
        words = set(_WORD.findall(source)) if "variables" in source else set()
        declared = tuple((name, self._programs[name].type) for name in sorted(words & self._programs.keys()))
        return _compiled(source, _Extras(self._has_params, has_authorizer, has_patch_types), declared)

    def expression_check(self, *types: str, has_authorizer: bool = True, has_patch_types: bool = False) -> Check:
        """Returns a check that an expression compiles in this scope, and has one of these types."""

        def check_expression(source: str) -> Problems:
            if not source.strip():
                yield missing("")
                return
            program = self.compile(source, has_authorizer=has_authorizer, has_patch_types=has_patch_types)
            if why := refusal(program, *types):
                yield invalid("", source, why)

        return check_expression


def refusal(program: "Program | str", *types: str) -> str:
    """Why a new expression is not accepted, if it is not."""
    if isinstance(program, str):
        return program
    try:
        program.vet_for_version(*types)
    except CompileError as error:
        return str(error)
    return ""
