"""Checks as data, and how each is written out as Python. Kinds build them with the functions of `meta.checks`.

A rule is compiled when it is first run. Each `Fields` becomes one function, with the rules of its fields written
inline, so a valid object costs few calls and no path strings. `fields(port=required(between(1, 65535)))` becomes:

    if 'port' in value and (field := value['port']) is not None:
        if not field and field in ('', []):
            note(found, MISSING, 'port')
        elif not (1 <= field <= 65535):
            note(found, out_of_range(field), 'port')
    else:
        note(found, MISSING, 'port')
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from apiserver.meta.problems import MOST_PROBLEMS, Problem, Problems, invalid
from apiserver.meta.source import Source

Check = Callable[[Any], Problems]
# Expressions for the steps from the compiled function's argument to the value that is being checked.
Steps = tuple[str, ...]
_encode = msgspec.json.Encoder().encode


class _EnoughProblemsError(Exception):
    pass


def _note(found: list[Problem], problem: Problem, *steps: str) -> None:
    for step in reversed(steps):
        problem = problem.under(step)
    found.append(problem)
    if len(found) >= MOST_PROBLEMS:
        raise _EnoughProblemsError


class Rule:
    """A check that can write itself into the function of the object that holds its value."""

    _function: Check | None = None

    def __call__(self, value: Any) -> Problems:
        return (self._function or self.compiled())(value)

    def compiled(self) -> Check:
        if not self._function:
            source = Source("check", "value")
            source.add("found = []")
            with source.block("try"):
                self.write_body(source)
            source.add(f"except {source.constant(_EnoughProblemsError)}: pass", "return found")
            self._function = source.build()
        return self._function

    def write_body(self, source: Source) -> None:
        """Writes the body of this rule's own function."""
        self.write(source, "value", ())

    def write(self, source: Source, value: str, steps: Steps) -> None:
        """Writes lines that add to `found` the problems of the variable named `value`."""
        raise NotImplementedError


def _write(source: Source, checks: Sequence[Check], value: str, steps: Steps) -> None:
    for check in checks:
        if isinstance(check, Rule):
            check.write(source, value, steps)
        else:
            _write_call(source, source.constant(check), value, steps)
    if not checks:
        source.add("pass")


def _write_call(source: Source, function: str, value: str, steps: Steps) -> None:
    source.add(f"for problem in {function}({value}): {_noting(source, 'problem', steps)}")


def _noting(source: Source, problem: str, steps: Steps) -> str:
    return f"{source.constant(_note)}({', '.join(('found', problem, *steps))})"


class Demand(Rule):
    """A condition on one value. It is an expression, in which `{value}` and the constants stand in braces."""

    def __init__(self, condition: str, problem_with: Callable[[Any], Problem], **constants: Any) -> None:
        self._condition = condition
        self._problem_with = problem_with
        self._constants = constants

    def write(self, source: Source, value: str, steps: Steps) -> None:
        constants = {name: source.constant(each) for name, each in self._constants.items()}
        problem = f"{source.constant(self._problem_with)}({value})"
        source.add(f"if not ({self._condition.format(value=value, **constants)}): {_noting(source, problem, steps)}")


class Pattern(Rule):
    """A text matches a regular expression, which is compiled only once a text needs it."""

    def __init__(self, pattern: str, detail: str, longest: int | None) -> None:
        self._pattern = pattern
        self._detail = detail
        self._longest = longest

    def write(self, source: Source, value: str, steps: Steps) -> None:
        match = source.deferred(lambda: re.compile(self._pattern, re.ASCII).fullmatch)
        too_long = "" if self._longest is None else f"len({value}) > {self._longest} or "
        problem = f"{source.constant(self._problem_with)}({value})"
        source.add(f"if {too_long}not {match}({value}): {_noting(source, problem, steps)}")

    def _problem_with(self, text: str) -> Problem:
        if self._longest is not None and len(text) > self._longest:
            return invalid("", text, f"must be no more than {self._longest} characters")
        return invalid("", text, self._detail)


class AllOf(Rule):
    def __init__(self, checks: Sequence[Check]) -> None:
        self.checks = checks

    def write(self, source: Source, value: str, steps: Steps) -> None:
        _write(source, self.checks, value, steps)


class UnlessEmpty(AllOf):
    def write(self, source: Source, value: str, steps: Steps) -> None:
        with source.block(f"if {value}"):
            super().write(source, value, steps)


class EvenIfAbsent(AllOf):
    """The rule of a field that is checked as `zero` if it is left out."""

    def __init__(self, checks: Sequence[Check], zero: Any) -> None:
        super().__init__(checks)
        self.zero = zero


class Required(EvenIfAbsent):
    def __init__(self, checks: Sequence[Check], absence: Problem) -> None:
        super().__init__(checks, "")
        self._absence = absence

    def write(self, source: Source, value: str, steps: Steps) -> None:
        absence = _noting(source, source.constant(self._absence), steps)
        source.add(f"if not {value} and {value} in ('', []): {absence}")
        if self.checks:
            with source.block("else"):
                super().write(source, value, steps)


class IfHas(Rule):
    """A check of an object that can find nothing unless the object has one of these fields."""

    def __init__(self, names: Sequence[str], check: Check) -> None:
        self._names = names
        self._check = check

    def write(self, source: Source, value: str, steps: Steps) -> None:
        with source.block("if " + " or ".join(f"{source.constant(name)} in {value}" for name in self._names)):
            _write(source, [self._check], value, steps)


class IfMentions(Rule):
    """As `IfHas`, for a field at any depth. Searching the object's JSON is far quicker than walking the object."""

    def __init__(self, name: str, check: Check) -> None:
        self._name = name
        self._check = check

    def write(self, source: Source, value: str, steps: Steps) -> None:
        source.add(f"text = {source.constant(_encode)}({value})")
        self.write_search(source, value, steps)

    def write_search(self, source: Source, value: str, steps: Steps) -> None:
        with source.block(f"if {source.constant(self._name.encode())} in text"):
            _write(source, [self._check], value, steps)


class Items(Rule):
    def __init__(self, checks: Sequence[Check], *, indexed: bool) -> None:
        self._checks = checks
        self._indexed = indexed

    def write(self, source: Source, value: str, steps: Steps) -> None:
        index, item = f"{value}_index", f"{value}_item"
        with source.block(f"for {index}, {item} in enumerate({value})"):
            _write(source, self._checks, item, (*steps, f"f'[{{{index}}}]'") if self._indexed else steps)


class Entries(Rule):
    def __init__(self, of_key: Check | None, of_item: Check | None, *, keyed: bool) -> None:
        self._of_key = [of_key] if of_key else []
        self._of_item = [of_item] if of_item else []
        self._keyed = keyed

    def write(self, source: Source, value: str, steps: Steps) -> None:
        key, item = f"{value}_key", f"{value}_item"
        inner = (*steps, f"f'[{{{key}}}]'") if self._keyed else steps
        with source.block(f"for {key}, {item} in {value}.items()"):
            _write(source, self._of_key, key, inner)
            _write(source, self._of_item, item, inner)


class Fields(Rule):
    """It keeps a function of its own, so a type that no object uses is never compiled."""

    def __init__(self, whole: Sequence[Check], by_name: Mapping[str, Check]) -> None:
        self._whole = whole
        self._by_name = by_name

    def write(self, source: Source, value: str, steps: Steps) -> None:
        _write_call(source, source.deferred(self.compiled), value, steps)

    def write_body(self, source: Source) -> None:
        for name, check in self._by_name.items():
            key = source.constant(name)
            with source.block(f"if {key} in value and (field := value[{key}]) is not None"):
                _write(source, [check], "field", (key,))
            if isinstance(check, EvenIfAbsent):
                with source.block("else"):
                    _write_call(source, source.constant(check), source.constant(check.zero), (key,))
        _write(source, [check for check in self._whole if not isinstance(check, IfMentions)], "value", ())
        # These share one encoding of the object.
        searches = [check for check in self._whole if isinstance(check, IfMentions)]
        for check in searches:
            (check.write if check is searches[0] else check.write_search)(source, "value", ())
