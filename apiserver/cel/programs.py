"""Compiles expressions, and evaluates them on plain JSON values."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from apiserver.cel import CompileError, EvaluationError
from apiserver.cel.budget import PER_EXPRESSION, Meter, current, within
from apiserver.cel.checker import Checker
from apiserver.cel.cost import estimate
from apiserver.cel.interpreter import FAILURES, build, weight
from apiserver.cel.library import dispatcher
from apiserver.cel.patterns import pattern
from apiserver.cel.shapes import UNKNOWN, Shape
from apiserver.cel.tree import Node


class Program:
    """A compiled expression. It holds no state, so threads and servers may share it."""

    def __init__(self, tree: Node, variables: Mapping[str, Shape]) -> None:
        # The most that one evaluation can cost, as far as the variables' shapes tell.
        self.cost = estimate(tree, variables)
        # "bool", "string", "null", "list" and so on, or "dyn" where only evaluating can tell.
        self.result_type = tree.shape.type if tree.type == "dyn" and tree.form in ("name", "select") else tree.type
        nodes = list(_walk(tree))
        # The variables that it mentions, and as "variable.field" what it selects straight from them.
        self.uses = {node.name for node in nodes if node.form == "name"} & variables.keys()
        selections = [(node.children[0].name, node.name) for node in nodes if _is_selection_from_name(node)]
        self.uses |= {f"{variable}.{name}" for variable, name in selections if variable in variables}
        _check_literals(tree)
        self._run, self._weight = build(tree, frozenset(variables)), weight(tree)

    def evaluate(self, variables: dict[str, Any]) -> Any:
        """Raises EvaluationError or OverBudgetError. Inside `budget.metered`, it draws on that budget."""
        meter = current.get()
        if meter is None:
            return within(Meter(PER_EXPRESSION), lambda: self.evaluate(variables))
        floor = meter.floor
        meter.floor = max(floor, meter.left - PER_EXPRESSION)
        try:
            meter.spend(self._weight)
            return self._run(variables)
        except EvaluationError:
            raise
        except (*FAILURES, RecursionError) as error:
            raise EvaluationError(str(error)[:200]) from None
        finally:
            meter.floor = floor


class Environment:
    """The variables that expressions may use. Both it and `compile` raise CompileError."""

    def __init__(self, variables: Mapping[str, Shape], *, bindings: bool = False) -> None:
        """`bindings` allows cel.bind, which Kubernetes has only in device selectors."""
        self._variables, self._checker = variables, Checker(variables, bindings=bindings)

    def compile(self, source: str) -> Program:
        try:
            return Program(self._checker.check(source), self._variables)
        except RecursionError:
            raise CompileError("the expression nests too deeply") from None


@lru_cache(maxsize=16)
def _untyped(variables: tuple[str, ...]) -> Environment:
    return Environment(dict.fromkeys(variables, UNKNOWN))


@lru_cache(maxsize=1024)
def compile_expression(source: str, variables: tuple[str, ...]) -> Program:
    """For variables of any type. Raises CompileError."""
    return _untyped(variables).compile(source)


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from _walk(child)


def _is_selection_from_name(node: Node) -> bool:
    return node.form in ("select", "has") and node.children[0].form == "name"


def _check_literals(node: Node, *, may_mix: bool = False) -> None:
    """Refuses what Kubernetes does beyond the type check: mixed collections, and literals that cannot be parsed."""
    children = node.children
    if node.form in ("list", "map") and not node.optional and not may_mix:
        groups: Iterable[list[Node]] = [children] if node.form == "list" else [children[::2], children[1::2]]
        if any(len({child.type for child in group} - {"dyn"}) > 1 for group in groups):
            raise CompileError(f"compilation failed: the items of a {node.form} must all have the same type")
    try:
        if node.name in ("matches", "find", "findAll") and len(children) > 1 and type(children[1].value) is str:
            pattern(children[1].value)
        elif node.form == "call" and node.name in ("duration", "timestamp") and type(children[0].value) is str:
            dispatcher(node.name)((str,))(children[0].value)
    except FAILURES as error:
        raise CompileError(f"compilation failed: invalid {node.name} argument: {error}") from None
    for child in children:
        _check_literals(child, may_mix=may_mix or (node.form, node.name) == ("call", "format"))
