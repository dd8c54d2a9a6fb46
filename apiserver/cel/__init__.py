"""The Common Expression Language, as Kubernetes uses it. `programs` is the way in.

cel-expr-python parses and type-checks an expression. The checked tree then runs as Python closures, because the
library's own evaluator can be neither metered nor stopped, and copies every value that it is given.
"""


class CompileError(Exception):
    """An expression is refused. The message is meant for its author."""


class EvaluationError(Exception):
    """An expression has no value for these inputs."""


class OverBudgetError(Exception):
    """The work was cut off. Unlike an EvaluationError, no `||` or `exists` can absorb it."""
