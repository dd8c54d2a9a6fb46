"""Durations as Go writes them."""

import re
from fractions import Fraction

SECOND = 10**9
LONGEST_DURATION = 1000
_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": SECOND}
_UNITS |= {"m": 60 * SECOND, "h": 3600 * SECOND}
_TERM = r"([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})(ns|us|µs|μs|ms|s|m|h)"


def go_duration_nanos(text: str) -> int:
    """Reads `1h30m`. Raises ValueError."""
    if len(text) > LONGEST_DURATION or not re.fullmatch(rf"[+-]?(?:0|(?:{_TERM})+)", text):
        raise ValueError("not a duration")
    nanos = int(sum(Fraction(number) * _UNITS[unit] for number, unit in re.findall(_TERM, text)))
    if nanos >= 2**63:
        raise ValueError("the duration is too long")
    return -nanos if text[0] == "-" else nanos
