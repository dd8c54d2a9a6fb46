"""Compiles expressions, and evaluates them on plain JSON values."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from apiserver.cel import CompileError, EvaluationError, ExpressionError
from apiserver.cel.budget import PER_EXPRESSION, Meter, current, foresee, within
from apiserver.cel.checker import check
from apiserver.cel.cost import estimate
from apiserver.cel.interpreter import build, weight
from apiserver.cel.literals import literal_errors
from apiserver.cel.parser import parse
from apiserver.cel.shapes import Shape
from apiserver.cel.tree import Node, walk
from apiserver.cel.types import type_of
from apiserver.cel.values import FAILURES
from apiserver.cel.versions import newest_part
from apiserver.meta.features import minor_version

_LONGEST_REASON = 300
# What compiling costs, in the same units as evaluation.
_COST_PER_CHARACTER = 10


class Program:
    """A compiled expression. It holds no state, so threads and servers may share it."""

    def __init__(self, tree: Node, variables: Mapping[str, Shape], flaw: str) -> None:
        self._flaw = flaw
        self.type = tree.type
        # "bool", "string", "null", "list" and so on, or "dyn" where only evaluating can tell.
        self.result_type = tree.type.name
        # The most that one evaluation can cost, as far as the variables' shapes tell.
        self.cost = 0 if flaw else estimate(tree, variables)
        # The variables that it mentions.
        self.uses = {node.name for node in walk(tree) if node.form == "name"} & variables.keys()
        self._newest_part = newest_part(tree)
        self._run = build(tree, frozenset(variables))
        self._weight = weight(tree)

    def vet(self, *result_types: str) -> None:
        """Raises CompileError unless the expression may be accepted, with one of these types if any are given.

        An expression that is stored already runs without this, so a check that has grown stricter does not break it.
        """
        if self._flaw:
            raise CompileError(self._flaw)
        if result_types and self.result_type not in result_types and str(self.type) not in result_types:
            raise CompileError(f"must evaluate to {' or '.join(result_types)} but got {self.type}")

    def vet_for_version(self, *result_types: str) -> None:
        """As `vet`, for an expression in an object. It may use only the libraries of the version in force."""
        since, name = self._newest_part
        if since and minor_version() < since:
            raise CompileError(f"compilation failed: undeclared reference to '{name}': it needs Kubernetes 1.{since}")
        self.vet(*result_types)

    def evaluate(self, variables: dict[str, Any]) -> Any:
        """Raises EvaluationError or OverBudgetError. Inside `budget.metered`, it draws on that budget."""
        meter = current.get()
        if meter is None:
            return within(Meter(PER_EXPRESSION), partial(self.evaluate, variables))
        floor = meter.floor
        if meter.left - PER_EXPRESSION > floor:
            meter.floor = meter.left - PER_EXPRESSION
        try:
            meter.spend(self._weight)
            return self._run(variables)
        except EvaluationError:
            raise
        except (*FAILURES, RecursionError) as error:
            raise EvaluationError(str(error)[:_LONGEST_REASON]) from None
        finally:
            meter.floor = floor


class Environment:
    """The variables that expressions may use."""

    def __init__(
        self, variables: Mapping[str, Shape], *, bindings: bool = False, has_patch_types: bool = False
    ) -> None:
        """`bindings` allows cel.bind, which Kubernetes has only in device selectors. The patch types are `structs`."""
        self._has_patch_types = has_patch_types
        self._variables = variables
        self._types = {name: type_of(shape) for name, shape in variables.items()}
        self._bindings = bindings

    def compile(self, source: str) -> Program:
        """Raises CompileError if the text cannot be parsed. `Program.vet` tells what else is wrong with it."""
        foresee(len(source) * _COST_PER_CHARACTER)
        try:
            tree = parse(source, bindings=self._bindings)
            errors = check(tree, self._types, has_patch_types=self._has_patch_types)
            flaw = errors[0] if errors else next(literal_errors(tree), None)
            return Program(tree, self._variables, _describe(flaw, source) if flaw else "")
        except ExpressionError as error:
            raise CompileError(_describe(error, source)) from None
        except RecursionError:
            raise CompileError("compilation failed: the expression nests too deeply") from None


def _describe(error: ExpressionError, source: str) -> str:
    line = source.count("\n", 0, error.position) + 1
    column = error.position - source.rfind("\n", 0, error.position)
    return f"compilation failed: ERROR: <input>:{line}:{column}: {str(error)[:_LONGEST_REASON]}"
