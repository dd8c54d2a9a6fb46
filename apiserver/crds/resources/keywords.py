"""OpenAPI's validation keywords, compiled to checks.

Given an old value, a check ratchets: it lets pass what the update did not change, even if the schema now refuses it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from apiserver.catalog.custom import INT_OR_STRING, part
from apiserver.catalog.custom_formats import format_test
from apiserver.catalog.custom_lists import identity
from apiserver.cel.budget import spend
from apiserver.cel.patterns import pattern
from apiserver.crds.resources.correlation import UNPAIRED, is_unchanged, old_field, old_items
from apiserver.crds.resources.extensions import distinct_check
from apiserver.meta import Object
from apiserver.meta.checks import Check
from apiserver.meta.problems import (
    MOST_PROBLEMS,
    Problem,
    Problems,
    invalid,
    missing,
    quote,
    too_long,
    too_many,
    under,
    unsupported,
    wrong_type,
)

_CLASSES: dict[str, set[type]] = {
    "object": {dict},
    "array": {list},
    "string": {str},
    "boolean": {bool},
    "integer": {int},
    "number": {int, float},
}
# A list of names that is too short to be worth charging for.
_FEW = 16
# Clients match on "PATH in body should ...". `naming_its_field` adds the path, once that is known.
IN_BODY = "in body"
_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}


def naming_its_field(problem: Problem) -> Problem:
    if not problem.detail.startswith(IN_BODY):
        return problem
    return problem._replace(detail=f"{problem.field} {problem.detail}".lstrip())


# Sets and keyed lists, each with its check for repeats.
Lists = list[tuple[Check, Any]]


class Keywords:
    """One node of a schema. Its checks are chosen when it first meets a value of each type."""

    def __init__(self, schema: Object) -> None:
        self._schema = schema
        self._checks: dict[type, list[Check]] = {}
        # The scalar types that have turned out to need no check. Most fields are such, and are passed without a call.
        self._unchecked: tuple[type, ...] = ()
        self._distinct: Check | None = None
        self._fields: dict[str, Keywords] = {}
        self._values: Keywords | None = None
        self._items: Keywords | None = None
        self._required: Sequence[str] = ()

    def problems(self, value: Any, old: Any = UNPAIRED, lists: Lists | None = None) -> list[Problem]:
        """Unless it finds problems, it adds to `lists` each set or keyed list that the write has changed."""
        if old is not UNPAIRED and value == old and is_unchanged(self._schema, value, old):
            return []
        kind = type(value)
        checks = self._checks.get(kind)
        if checks is None:
            checks = self._prepare(kind)
        found: list[Problem] = []
        for check in checks:
            found += check(value)
        if kind is dict:
            self._check_fields(value, old, lists, found)
        elif kind is list:
            self._check_items(value, old, lists, found)
        return [] if found and is_unchanged(self._schema, value, old) else found

    def reach(self, value: Any) -> int:
        """How much of a value this node has something to say about."""
        if type(value) not in self._checks:
            self._prepare(type(value))
        reached = 2 + ("format" in self._schema)
        if type(value) is dict:
            return reached + sum(self._fields[name].reach(item) for name, item in value.items() if name in self._fields)
        return reached + (sum(map(self._items.reach, value)) if type(value) is list and self._items else 0)

    def _prepare(self, kind: type) -> list[Check]:
        schema = self._schema
        checks = list(_checks(schema, kind))
        if kind is dict:
            self._fields = {name: Keywords(inner) for name, inner in schema.get("properties", {}).items()}
            self._values = Keywords(inner) if (inner := part(schema, "additionalProperties")) else None
            self._required = schema.get("required", ())
        elif kind is list:
            self._distinct = distinct_check(schema)
            self._items = Keywords(inner) if (inner := part(schema, "items")) else None
        elif not checks:
            self._unchecked = (*self._unchecked, kind)
        # Last, because another thread takes this as the sign that the rest is there.
        self._checks[kind] = checks
        return checks

    def _check_fields(self, value: Object, old: Any, lists: Lists | None, found: list[Problem]) -> None:
        fields = self._fields
        values = self._values
        if values:
            spend(len(value))
        for name, item in value.items():
            node = fields.get(name, values)
            if node is None or type(item) in node._unchecked:
                continue
            if inner := node.problems(item, old if old is UNPAIRED else old_field(old, name), lists):
                found += under(name, inner)
                if len(found) >= MOST_PROBLEMS:
                    return
        if len(self._required) > _FEW:
            spend(len(self._required))
        for name in self._required:
            if name not in value:
                found.append(missing(name))

    def _check_items(self, items: list[Any], old: Any, lists: Lists | None, found: list[Problem]) -> None:
        if self._distinct and lists is not None:
            lists.append((self._distinct, items))
        if not (node := self._items):
            return
        spend(len(items))
        olds = old_items(self._schema, items, old)
        for index, item in enumerate(items):
            if type(item) not in node._unchecked and (inner := node.problems(item, olds[index], lists)):
                found += under(f"[{index}]", inner)
                if len(found) >= MOST_PROBLEMS:
                    return


def _checks(schema: Object, kind: type) -> Iterator[Check]:
    wanted = "integer,string" if schema.get(INT_OR_STRING) else schema.get("type", "")
    fits = any(kind in _CLASSES.get(name, ()) for name in wanted.split(","))
    if wanted and not fits and not (kind is type(None) and schema.get("nullable")):
        problem = wrong_type(
            "", _NAMES.get(kind, "null"), f"{IN_BODY} must be of type {wanted}: {quote(_NAMES.get(kind, 'null'))}"
        )
        yield lambda _: [problem]
    if "enum" in schema:
        allowed = {identity(int(word) if type(word) is float and word % 1 == 0 else word) for word in schema["enum"]}
        allowed.discard(identity(None))
        refusal = unsupported("", None, schema["enum"])
        yield lambda value: () if identity(value) in allowed else [refusal._replace(value=value)]
    if kind is not type(None):
        yield from _BY_TYPE[kind](schema) if kind in _BY_TYPE else ()
        yield from _junctors(schema)


def _text(schema: Object) -> Iterator[Check]:
    shortest = schema.get("minLength", 0)
    longest = schema.get("maxLength")
    source = schema.get("pattern")
    compiled = pattern(source) if source else None

    def check_text(text: str) -> Problems:
        if longest is not None and len(text) > longest:
            return [too_long("", longest)]
        if len(text) < shortest:
            return [invalid("", text, f"{IN_BODY} should be at least {shortest} chars long")]
        return (
            [invalid("", text, f"{IN_BODY} should match '{source}'")]
            if compiled and not compiled.occurs_in(text)
            else ()
        )

    if shortest or longest is not None or source:
        yield check_text
    if test := format_test(schema.get("format", "")):
        yield partial(_check_format, schema["format"], test)


def _check_format(name: str, test: Callable[[str], object], text: str) -> Problems:
    if test(text):
        return ()
    return [wrong_type("", text, f"{IN_BODY} must be of type {name}: {quote(text)}")]


def _holds(predicate: Callable[[Any], object], detail: str) -> Check:
    """Not that of `meta.checks`, which is compiled. A schema may have thousands, and compiling blocks every request."""
    return lambda value: () if predicate(value) else [invalid("", value, detail)]


def _number(schema: Object) -> Iterator[Check]:
    low = schema.get("minimum")
    high = schema.get("maximum")
    factor = schema.get("multipleOf")
    if low is not None and schema.get("exclusiveMinimum"):
        yield _holds(lambda number: number > low, f"{IN_BODY} should be greater than {low}")
    elif low is not None:
        yield _holds(lambda number: number >= low, f"{IN_BODY} should be greater than or equal to {low}")
    if high is not None and schema.get("exclusiveMaximum"):
        yield _holds(lambda number: number < high, f"{IN_BODY} should be less than {high}")
    elif high is not None:
        yield _holds(lambda number: number <= high, f"{IN_BODY} should be less than or equal to {high}")
    if factor is not None:
        yield _holds(
            lambda number: factor > 0 and _is_multiple(number, factor), f"{IN_BODY} should be a multiple of {factor}"
        )


def _is_multiple(number: float, factor: float) -> bool:
    if type(number) is int and type(factor) is int:
        return number % factor == 0
    # In binary, 0.3 is not quite three times 0.1.
    times = abs(number / factor)
    return times < 2**53 and abs(times - round(times)) <= times * 1e-9


def _sizes(schema: Object, least: str, most: str) -> Iterator[Check]:
    if least in schema:
        fewest = schema[least]
        detail = f"{IN_BODY} should have at least {fewest} {'items' if least == 'minItems' else 'properties'}"
        yield lambda value: [invalid("", len(value), detail)] if len(value) < fewest else ()
    if most in schema:
        limit = schema[most]
        yield lambda value: [too_many("", len(value), limit)] if len(value) > limit else ()


def _object(schema: Object) -> Iterator[Check]:
    yield from _sizes(schema, "minProperties", "maxProperties")
    if schema.get("additionalProperties") is False:
        yield partial(_check_known, schema.get("properties", {}))


def _check_known(properties: Object, value: Object) -> Problems:
    return [invalid("", name, "is a forbidden property") for name in value if name not in properties]


def _junctors(schema: Object) -> Iterator[Check]:
    if every := list(map(Keywords, schema.get("allOf", ()))):
        yield partial(_all_branches, every)
    if "anyOf" in schema:
        yield _alternatives(schema["anyOf"], "at least one schema (anyOf)", len(schema["anyOf"]))
    if "oneOf" in schema:
        yield _alternatives(schema["oneOf"], "one and only one schema (oneOf)", 1)
    if "not" in schema:
        negated = Keywords(schema["not"])
        yield _holds(negated.problems, "must not validate the schema (not)")


def _all_branches(branches: list[Keywords], value: Any) -> Problems:
    spend(len(branches))
    return list(islice(chain.from_iterable(branch.problems(value) for branch in branches), MOST_PROBLEMS))


def _alternatives(schemas: list[Object], demand: str, most: int) -> Check:
    branches = list(map(Keywords, schemas))

    def check_branches(value: Any) -> Problems:
        spend(len(branches))
        results = [branch.problems(value) for branch in branches]
        if 0 < (valid := results.count([])) <= most:
            return ()
        nearest = [] if valid else max(zip(branches, results, strict=True), key=lambda pair: pair[0].reach(value))[1]
        return [invalid("", value, f"must validate {demand}"), *nearest]

    return check_branches


_BY_TYPE: dict[type, Callable[[Object], Iterator[Check] | tuple[()]]] = {
    str: _text,
    int: _number,
    float: _number,
    list: lambda schema: _sizes(schema, "minItems", "maxItems"),
    dict: _object,
}
