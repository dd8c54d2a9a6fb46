"""Resource quantities such as `500m` and `1Gi`: their value, and their canonical spelling."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import Literal, NamedTuple

Notation = Literal["binary", "decimal", "exponent"]

_FORM = re.compile(r"([+-]?)(\d*)(?:\.(\d*))?([KMGTPE]i|[numkMGTPE]?|[eE][+-]?\d+)", re.ASCII)
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_DECIMAL_SUFFIX = {exponent: suffix for suffix, exponent in _DECIMAL.items()}
_BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]
_LARGEST_BINARY = 2**63 - 1
# Exact arithmetic on 1e999999999 would take minutes.
_MOST_DIGITS = 1000
_MALFORMED = "quantities must be a number with an optional suffix, such as 500m, 2 or 1Gi"


class Quantity(NamedTuple):
    value: Fraction
    notation: Notation = "decimal"

    def __str__(self) -> str:
        value = self.value
        if not value:
            return "0"
        if self.notation == "binary" and value.denominator == 1 and abs(value) >= 1024:
            number, power = int(value), 0
            while number % 1024 == 0 and power < len(_BINARY) - 1:
                number, power = number // 1024, power + 1
            return f"{number}{_BINARY[power]}"
        number, exponent = _round_away(value * 10**9), -9
        while number % 1000 == 0 and (exponent < 18 or self.notation == "exponent"):
            number, exponent = number // 1000, exponent + 3
        if self.notation == "exponent" and exponent:
            return f"{number}e{exponent}"
        return f"{number}{_DECIMAL_SUFFIX[exponent]}"

    def rounded_to_milli(self) -> "Quantity":
        return Quantity(Fraction(_round_away(self.value * 1000), 1000), self.notation)


def _round_away(value: Fraction) -> int:
    return math.ceil(value) if value > 0 else math.floor(value)


def parse_quantity(text: str) -> Quantity:
    """Raises ValueError unless the text is a quantity."""
    if not text or len(text) > _MOST_DIGITS:
        raise ValueError(_MALFORMED)
    return _parse(text)


@lru_cache(maxsize=2048)
def _parse(text: str) -> Quantity:
    if not (form := _FORM.fullmatch(text)):
        raise ValueError(_MALFORMED)
    sign, whole, fraction, suffix = form.groups("")
    value = Fraction(int(f"{sign}0{whole}{fraction}"), 10 ** len(fraction))
    notation: Notation
    if suffix.endswith("i"):
        value *= 1024 ** _BINARY.index(suffix)
        value = Fraction(max(-_LARGEST_BINARY, min(value, _LARGEST_BINARY)))
        notation = "decimal" if 0 < abs(value) < 1 else "binary"
    else:
        exponent = _DECIMAL[suffix] if suffix in _DECIMAL else int(suffix[1:])
        if abs(exponent) > _MOST_DIGITS:
            raise ValueError(f"a quantity's exponent may be at most {_MOST_DIGITS}")
        value *= Fraction(10) ** exponent
        notation = "decimal" if suffix in _DECIMAL else "exponent"
    return Quantity(Fraction(_round_away(value * 10**9), 10**9), notation)


def amount(text: str) -> Fraction:
    return parse_quantity(text).value


@lru_cache(maxsize=2048)
def canonical(text: str) -> str:
    quantity = parse_quantity(text)
    return text if _looks_canonical(text) else str(quantity)


def _looks_canonical(text: str) -> bool:
    """Go keeps such a text as it came, though it would not write `12E6`, `+1` or `1.500` itself."""
    form = _FORM.fullmatch(text)
    assert form
    _, whole, fraction, suffix = form.groups("")
    digits = (whole.lstrip("0") or "0") + fraction
    if suffix.endswith("i"):
        return not fraction and len(digits) + 3 * _BINARY.index(suffix) < 15 and int(digits) % 8 != 0
    scale = (_DECIMAL[suffix] if suffix in _DECIMAL else int(suffix[1:])) - len(fraction)
    return len(digits) <= 18 and scale >= -9 and scale % 3 == 0 and digits[0] != "0" and not digits.endswith("000")


@lru_cache(maxsize=2048)
def round_to_milli(text: str) -> str:
    """Lists of resources keep no finer precision than a thousandth, and round up."""
    rounded = parse_quantity(text).rounded_to_milli()
    return canonical(text) if rounded.value == amount(text) else str(rounded)
