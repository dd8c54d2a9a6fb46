"""Label and field selectors: parsing their text, and matching."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from apiserver.meta import Object
from apiserver.meta.checks import each, fields
from apiserver.meta.errors import ApiError, bad_request
from apiserver.meta.memo import remembered
from apiserver.meta.names import label_value, labels, qualified_name
from apiserver.meta.problems import Problems, forbidden, invalid, missing, quote

LONGEST_SELECTOR = 128 * 1024
MOST_FIELD_TERMS = 200
_LONGEST_REMEMBERED = 256
_MOST_MATCHED_IN_TURN = 16
_WORD = r"[^\s=!(),<>]"
# Every quantifier is possessive, so that no input makes the search go back over it.
_LABEL_TERM = re.compile(
    rf"""\s*+(?:
        !\s*+(?P<absent>{_WORD}++)
      | (?P<key>{_WORD}++)\s*+(?:
            (?P<set_operator>in|notin)\s*+\((?P<values>[^()]*+)\)
          | (?P<operator>==|!=|=|<|>)\s*+(?P<value>{_WORD}*+)
        )?
    )\s*+(?P<end>,|\Z)""",
    re.VERBOSE | re.ASCII,
)
_OPERATORS = {"in": "In", "=": "In", "==": "In", "notin": "NotIn", "!=": "NotIn", ">": "Gt", "<": "Lt"}
_is_integer = re.compile(r"[+-]?\d{1,19}", re.ASCII).fullmatch
_FIELD_TERM = re.compile(r"(?:\\.|[^,])++", re.DOTALL)
_FIELD_PARTS = re.compile(r"(.*?)(!=|==|=)((?:\\[\\,=]|[^\\,=])*+)", re.DOTALL)


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def matches(self, found: Mapping[str, str]) -> bool:
        value = found.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        bound = next(iter(self.values), "")
        if value is None or not _is_integer(value) or not _is_integer(bound):
            return False
        return int(value) > int(bound) if self.operator == "Gt" else int(value) < int(bound)


class Exclusions(NamedTuple):
    """Many NotIn and DoesNotExist requirements as one, which is checked by the object's few labels."""

    # For each key, the values that it may not have, or None if it may have none at all.
    by_key: Mapping[str, set[str] | None]
    # As a requirement has them.
    key: str = ""
    operator: str = "Excludes"
    values: frozenset[str] = frozenset()

    def __hash__(self) -> int:
        return len(self.by_key)

    def matches(self, found: Mapping[str, str]) -> bool:
        for key, value in found.items():
            excluded = self.by_key.get(key, ())
            if excluded is None or value in excluded:
                return False
        return True


class FieldTerm(NamedTuple):
    field: str
    value: str
    equal: bool = True


LabelSelector = tuple[Requirement | Exclusions, ...]
FieldSelector = tuple[FieldTerm, ...]


def matches_labels(selector: LabelSelector, found: Mapping[str, str] | None) -> bool:
    found = found or {}
    for requirement in selector:  # noqa: SIM110 (all() takes twice as long)
        if not requirement.matches(found):
            return False
    return True


def _condensed(requirements: list[Requirement]) -> LabelSelector:
    """The same selector in a form that costs no more to match than the object has labels, however long it is."""
    if len(requirements) <= _MOST_MATCHED_IN_TURN:
        return tuple(requirements)
    excluded: dict[str, set[str] | None] = {}
    # Each of these needs its label, so an object fails at the first key that it lacks.
    needed: dict[tuple[str, str], Requirement] = {}
    for requirement in requirements:
        key, operator, values = requirement
        if operator == "DoesNotExist":
            excluded[key] = None
        elif operator == "NotIn":
            so_far = excluded.setdefault(key, set())
            if so_far is not None:
                so_far.update(values)
        else:
            needed[key, operator] = _both(needed.get((key, operator), requirement), requirement)
    return (*needed.values(), Exclusions(excluded))


def _both(one: Requirement, other: Requirement) -> Requirement:
    """Two requirements of the same key and operator, as one."""
    if one.operator not in ("Gt", "Lt"):
        return one._replace(values=one.values & other.values)
    # If its bound meets the other requirement, then so does every value beyond that bound.
    is_stricter = other.matches({one.key: next(iter(one.values), "")})
    return one if is_stricter else other


def parse_labels(text: str) -> LabelSelector:
    return _parse_labels(text) if len(text) <= _LONGEST_REMEMBERED else _parse_labels.__wrapped__(text)


# Controllers ask with the same few selectors again and again.
@lru_cache(maxsize=512)
def _parse_labels(text: str) -> LabelSelector:
    return _condensed(label_requirements(text))


def label_requirements(text: str) -> list[Requirement]:
    """Each as it was written. Raises 400."""
    _check_length(text)
    requirements = []
    position = 0
    has_more = bool(text.strip())
    while has_more:
        term = _LABEL_TERM.match(text, position)
        if not term:
            raise _bad_requirement(f"expected a key, with an optional operator and value, at {quote(text[position:])}")
        requirements.append(_requirement(term))
        position = term.end()
        has_more = term["end"] == ","
    return requirements


def _requirement(term: re.Match[str]) -> Requirement:
    key = term["absent"] or term["key"]
    symbol = term["set_operator"] or term["operator"]
    if symbol:
        operator = _OPERATORS[symbol]
        values = [value.strip() for value in (term["values"] or term["value"] or "").split(",")]
    else:
        operator = "DoesNotExist" if term["absent"] else "Exists"
        values = []
    for problem in (*qualified_name(key), *(problem for value in values for problem in label_value(value))):
        raise _bad_requirement(problem.message)
    if operator in ("Gt", "Lt") and not _is_integer(values[0]):
        raise _bad_requirement(f"{quote(values[0])}: for 'Gt', 'Lt' operators, the value must be an integer")
    return Requirement(key, operator, frozenset(values))


def _bad_requirement(why: str) -> ApiError:
    return bad_request(f"unable to parse requirement: {why}")


def _check_length(text: str) -> None:
    if len(text) > LONGEST_SELECTOR:
        raise bad_request(f"a selector may be at most {LONGEST_SELECTOR} characters long")


def parse_fields(text: str) -> FieldSelector:
    _check_length(text)
    terms = []
    for term in _FIELD_TERM.findall(text):
        parts = _FIELD_PARTS.match(term) if "=" in term else None
        if not parts or parts.end() < len(term):
            why = r"each term is FIELD=VALUE or FIELD!=VALUE, with \, \= and \\ escaped"
            raise bad_request(f"invalid field selector: {quote(term)}: {why}")
        if parts[1] or parts[3]:
            terms.append(FieldTerm(parts[1], re.sub(r"\\(.)", r"\1", parts[3]), parts[2] != "!="))
    distinct = tuple(dict.fromkeys(terms))
    if len(distinct) > MOST_FIELD_TERMS:
        raise bad_request(f"a field selector may have at most {MOST_FIELD_TERMS} terms")
    return distinct


@remembered
def from_object(selector: Object) -> LabelSelector:
    """The requirements of a `matchLabels` and `matchExpressions` object."""
    requirements = [
        Requirement(key, "In", frozenset([value])) for key, value in selector.get("matchLabels", {}).items()
    ]
    for term in selector.get("matchExpressions", ()):
        requirements.append(Requirement(term["key"], term["operator"], frozenset(term.get("values", ()))))
    return _condensed(requirements)


def selector_text(selector: Object) -> str:
    """A selector object as one would type it, in order of keys."""
    terms = [(key, f"{key}={value}") for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", ()):
        key = term["key"]
        values = ",".join(sorted(term.get("values", ())))
        forms = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "DoesNotExist": f"!{key}"}
        terms.append((key, forms.get(term["operator"], key)))
    return ",".join(text for _, text in sorted(terms, key=lambda term: term[0]))


def _operator_fits_values(term: Object) -> Problems:
    operator = term["operator"]
    if operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
        yield invalid("operator", operator, "not a valid selector operator")
    elif operator in ("In", "NotIn") and not term.get("values"):
        yield missing("values", "must be specified when `operator` is 'In' or 'NotIn'")
    elif operator in ("Exists", "DoesNotExist") and term.get("values"):
        yield forbidden("values", "may not be specified when `operator` is 'Exists' or 'DoesNotExist'")


label_requirement = fields(_operator_fits_values, key=qualified_name, values=each(label_value))
label_selector = fields(matchLabels=labels, matchExpressions=each(label_requirement))
