"""The Common Expression Language, as Kubernetes uses it. `programs` is the way in.

An expression passes `tokens`, `parser` and `macros`, gets its types from `checker` and its price from `cost`, and
runs as the closures of `interpreter`. No library does this for us: cel-expr-python refuses more than 32 terms, and
its evaluator can be neither metered nor stopped.
"""


class CompileError(Exception):
    """An expression is refused. The message is meant for its author."""


class EvaluationError(Exception):
    """An expression has no value for these inputs."""


class OverBudgetError(Exception):
    """The work was cut off. Unlike an EvaluationError, no `||` or `exists` can absorb it."""


class ExpressionError(Exception):
    """What is wrong at one position of an expression. `programs` turns it into a CompileError."""

    def __init__(self, position: int, why: str) -> None:
        super().__init__(why)
        self.position = position
