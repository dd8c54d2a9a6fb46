"""Builds a Python function from lines of source, for the walks that are compiled from a schema or from checks.

A walk that is written out for one type makes no call and no look-up for a field that needs none.
The source lives only in memory. Values enter it through `Source.constant`, so a user's text is never read as code.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

_LONGEST_KEPT = 2048


class Source:
    """The body of one function, and the values that it names."""

    def __init__(self, name: str, *parameters: str) -> None:
        self._name = name
        self._lines = [f"def function({', '.join(parameters)}):"]
        self._indent = " "
        self._values: dict[str, Any] = {"__builtins__": __builtins__}

    def constant(self, value: Any) -> str:
        """An expression for this value."""
        if value is None or type(value) in (str, int, bool):
            return repr(value)
        name = f"_{len(self._values)}"
        self._values[name] = value
        return name

    def deferred(self, build: Callable[[], Callable[..., Any]]) -> str:
        """An expression for the function that `build` returns, which is built only when it is first called.

        Most fields of a type are never used, and a type may contain itself.
        """

        def first_call(*arguments: Any) -> Any:
            function = self._values[name] = build()
            return function(*arguments)

        name = self.constant(first_call)
        return name

    def add(self, *lines: str) -> None:
        self._lines += [self._indent + line for line in lines]

    @contextmanager
    def block(self, heading: str) -> Iterator[None]:
        """Indents what is added meanwhile under a heading such as `if value`."""
        self.add(f"{heading}:")
        self._indent += " "
        yield
        self._indent = self._indent[:-1]

    def build(self) -> Callable[..., Any]:
        text = "\n".join(self._lines)
        self._lines = []
        code = (_compiled if len(text) <= _LONGEST_KEPT else _compiled.__wrapped__)(self._name, text)
        # Each function gets a copy, since Python adapts code to the globals that it runs with.
        return FunctionType(code.replace(), self._values)


# Many short functions differ only in their constants.
@lru_cache(maxsize=256)
def _compiled(name: str, text: str) -> CodeType:
    # The name stands for the file in tracebacks and profiles.
    module = compile(text, f"<{name}>", "exec")
    return next(each for each in module.co_consts if isinstance(each, CodeType))
