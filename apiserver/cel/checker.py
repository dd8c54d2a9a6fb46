"""Parses and type-checks expressions. This is the one place that imports the CEL library."""

import json
import re
import threading
from collections.abc import Mapping
from functools import cache
from typing import Any

from apiserver.cel import CompileError
from apiserver.cel.descriptors import Descriptors
from apiserver.cel.library import DECLARED
from apiserver.cel.shapes import Shape
from apiserver.cel.tree import OPAQUE_PACKAGE, Node, read_tree

try:
    from cel_expr_python import cel
except ImportError:
    cel = None  # type: ignore[assignment, unused-ignore]

_EXTENSIONS = [{"name": "optional"}, {"name": "two-var-comprehensions"}]
_LIBRARY_NOISE = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
# Servers in several threads share the checkers, and the library does not guard what it builds on first use.
_checking = threading.Lock()


class Checker:
    def __init__(self, variables: Mapping[str, Shape], *, bindings: bool) -> None:
        if cel is None:
            raise CompileError("CEL needs the package cel-expr-python, which is not available on this platform")
        descriptors = Descriptors()
        declared = [{"name": name, **descriptors.declare(shape)} for name, shape in variables.items()]
        extensions = [*_EXTENSIONS, {"name": "bindings"}] if bindings else _EXTENSIONS
        config = cel.NewEnvConfigFromYaml(json.dumps({"extensions": extensions, "variables": declared}))
        try:
            pool = descriptors.pool()
        except TypeError as error:
            raise CompileError(f"the schema's fields cannot be given types: {error}") from None
        with _checking:
            self._environment = cel.NewEnv(pool, config=config, extensions=[_library()])

    def check(self, source: str) -> Node:
        try:
            with _checking:
                serialized = self._environment.compile(source).serialize()
        except (RuntimeError, UnicodeError) as error:
            raise CompileError(f"compilation failed: {_LIBRARY_NOISE.sub('', str(error))}") from None
        return read_tree(serialized)


@cache
def _library() -> Any:
    functions = [
        cel.FunctionDecl(
            name,
            [
                cel.Overload(f"{name}/{index}", _type(each.result), list(map(_type, each.parameters)), each.is_member)
                for index, each in enumerate(signatures)
            ],
        )
        for name, signatures in DECLARED.items()
    ]
    return cel.CelExtension("kubernetes", functions)


def _type(spelling: str) -> Any:
    # Abstract types all look alike to the library, so Kubernetes' own are declared as messages with no fields.
    spelling = re.sub(r"[A-Z]\w+", rf"{OPAQUE_PACKAGE}.\g<0>", "list<dyn>" if spelling == "list" else spelling)
    return cel.Type(spelling.replace("optional<", "optional_type<").replace("map<", "map<string,"))
