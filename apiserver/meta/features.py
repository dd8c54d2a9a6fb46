"""A version of Kubernetes with its feature gates, as validation sees it.

Parts that have a Context ask `context.release`. Checks and warnings are plain functions of a value, which all servers
of a process share. So the write pipeline puts its server's features in force while it runs them and sets defaults.
"""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar, TypeVarTuple

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


class Features:
    def __init__(self, minor: int, gates: Mapping[str, bool]) -> None:
        # 34 for Kubernetes 1.34.
        self.minor = minor
        self._gates = gates

    def has(self, gate: str) -> bool:
        """False before a gate exists. After its removal, it keeps its last value. Raises KeyError for a misspelling."""
        return self._gates[gate]

    def run(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Calls a function with these features in force."""
        token = IN_FORCE.set(self)
        try:
            return function(*arguments)
        finally:
            IN_FORCE.reset(token)


# It has no default, so that a check which is run without a server fails, and does not guess a version.
IN_FORCE: ContextVar[Features] = ContextVar("features")


def feature_is_on(gate: str) -> bool:
    """For checks and warnings. A function that calls it must not cache its results."""
    return IN_FORCE.get().has(gate)


def minor_version() -> int:
    """As `feature_is_on`, for a rule that changed without a gate."""
    return IN_FORCE.get().minor


def by_gate(gate: str, *, on: Callable[[Any], Result], off: Callable[[Any], Result]) -> Callable[[Any], Result]:
    """A check that is one of two."""
    return lambda value: on(value) if feature_is_on(gate) else off(value)


def with_gate(gate: str, check: Callable[[Any], Iterable[Result]]) -> Callable[[Any], Iterable[Result]]:
    """A check that finds nothing while the gate is off."""
    return lambda value: check(value) if feature_is_on(gate) else ()


def since_minor(minor: int, check: Callable[[Any], Iterable[Result]]) -> Callable[[Any], Iterable[Result]]:
    """A check that earlier versions do not make."""
    return lambda value: check(value) if minor_version() >= minor else ()
