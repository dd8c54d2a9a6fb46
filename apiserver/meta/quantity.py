"""Resource quantities such as `500m` and `1Gi`: their value, and their canonical spelling."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import Literal, NamedTuple

Notation = Literal["binary", "decimal", "exponent"]

_FORM = re.compile(r"([+-]?)(\d*)(?:\.(\d*))?([KMGTPE]i|[numkMGTPE]?|[eE][+-]?\d+)", re.ASCII)
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_DECIMAL_SUFFIX = {exponent: suffix for suffix, exponent in _DECIMAL.items()}
_BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]
_NANOS = 10**9
_LARGEST_BINARY = 2**63 - 1
# Exact arithmetic on 1e999999999 would take minutes.
_MOST_DIGITS = 2000
_MOST_NANOS = (10**_MOST_DIGITS - 1) * _NANOS
# For a text and for its exponent. With room to spare, so that the canonical spelling of any value can be read again.
_LONGEST = _MOST_DIGITS + 100
_TOO_LARGE = f"a quantity may have at most {_MOST_DIGITS} digits"
_MALFORMED = "quantities must be a number with an optional suffix, such as 500m, 2 or 1Gi"


class Quantity(NamedTuple):
    value: Fraction
    notation: Notation = "decimal"

    def __str__(self) -> str:
        value = self.value
        if not value:
            return "0"
        if self.notation == "binary" and value.denominator == 1 and abs(value.numerator) >= 1024:
            return _spell_binary(value.numerator)
        digits = str(_divide_away(value.numerator * _NANOS, value.denominator))
        zeros = len(digits) - len(digits.rstrip("0"))
        exponent = zeros // 3 * 3 - 9
        if self.notation != "exponent":
            exponent = min(exponent, max(_DECIMAL_SUFFIX))
        digits = digits[: len(digits) - exponent - 9]
        if self.notation == "exponent" and exponent:
            return f"{digits}e{exponent}"
        return digits + _DECIMAL_SUFFIX[exponent]

    def rounded_to_milli(self) -> "Quantity":
        millis = _divide_away(self.value.numerator * 1000, self.value.denominator)
        return Quantity(Fraction(millis, 1000), self.notation)


def _spell_binary(number: int) -> str:
    power = 0
    while number % 1024 == 0 and power < len(_BINARY) - 1:
        number //= 1024
        power += 1
    return f"{number}{_BINARY[power]}"


def _divide_away(number: int, divisor: int) -> int:
    """Rounds away from zero, so that asking for a little never gives nothing."""
    return -(-number // divisor) if number > 0 else number // divisor


def parse_quantity(text: str) -> Quantity:
    """Raises ValueError unless the text is a quantity."""
    if not text or len(text) > _LONGEST:
        raise ValueError(_MALFORMED)
    return _parse(text)


@lru_cache(maxsize=2048)
def _parse(text: str) -> Quantity:
    form = _FORM.fullmatch(text)
    if not form:
        raise ValueError(_MALFORMED)
    sign, whole, fraction, suffix = form.groups("")
    nanos = int(f"{sign}0{whole}{fraction}") * _NANOS
    divisor = 10 ** len(fraction)
    notation: Notation
    if suffix.endswith("i"):
        nanos *= 1024 ** _BINARY.index(suffix)
        largest = _LARGEST_BINARY * _NANOS * divisor
        nanos = max(-largest, min(nanos, largest))
        notation = "decimal" if 0 < abs(nanos) < _NANOS * divisor else "binary"
    else:
        exponent = _exponent(suffix)
        if abs(exponent) > _LONGEST:
            raise ValueError(_TOO_LARGE)
        nanos *= 10 ** max(exponent, 0)
        divisor *= 10 ** max(-exponent, 0)
        notation = "decimal" if suffix in _DECIMAL else "exponent"
    nanos = _divide_away(nanos, divisor)
    if abs(nanos) > _MOST_NANOS:
        raise ValueError(_TOO_LARGE)
    return Quantity(Fraction(nanos, _NANOS), notation)


def _exponent(suffix: str) -> int:
    return _DECIMAL[suffix] if suffix in _DECIMAL else int(suffix[1:])


def amount(text: str) -> Fraction:
    return parse_quantity(text).value


@lru_cache(maxsize=2048)
def nanos(text: str) -> int:
    """A valid quantity in billionths, which is exact. Integers compare and add far quicker than fractions."""
    return int(amount(text) * _NANOS)


def is_whole(text: str) -> bool:
    return nanos(text) % _NANOS == 0


@lru_cache(maxsize=2048)
def canonical(text: str) -> str:
    quantity = parse_quantity(text)
    return text if _looks_canonical(text) else str(quantity)


def _parts(text: str) -> tuple[str, str, str]:
    """A valid quantity's significant digits, those of them that follow the point, and its suffix."""
    form = _FORM.fullmatch(text)
    assert form
    _, whole, fraction, suffix = form.groups("")
    return (whole.lstrip("0") or "0") + fraction, fraction, suffix


def machine_scale(text: str) -> int | None:
    """Go holds a valid quantity as a 64-bit integer times ten to this power, or for None as a big decimal."""
    digits, fraction, suffix = _parts(text)
    if suffix.endswith("i"):
        fits = not fraction and len(digits) + 3 * _BINARY.index(suffix) < 15
        return 0 if fits else None
    scale = _exponent(suffix) - len(fraction)
    return scale if len(digits) <= 18 and scale >= -9 else None


def _looks_canonical(text: str) -> bool:
    """Go keeps such a text as it came, though it would not write `12E6`, `+1` or `1.500` itself."""
    scale = machine_scale(text)
    if scale is None:
        return False
    digits, _, suffix = _parts(text)
    if suffix.endswith("i"):
        return int(digits) % 8 != 0
    return scale % 3 == 0 and digits[0] != "0" and not digits.endswith("000")


@lru_cache(maxsize=2048)
def round_to_milli(text: str) -> str:
    """Lists of resources keep no finer precision than a thousandth, and round up."""
    quantity = parse_quantity(text)
    is_rounded = 1000 % quantity.value.denominator == 0
    return canonical(text) if is_rounded else str(quantity.rounded_to_milli())
