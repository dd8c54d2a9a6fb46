"""What text without quotes stands for, in Go's dialect of YAML."""

import math
import re
from typing import Any

_WORDS: dict[str, Any] = {
    **dict.fromkeys(["y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"], True),
    **dict.fromkeys(["n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"], False),
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
}
_NUMBER_STARTS = "+-.0123456789"
_OLD_OCTAL = re.compile(r"[-+]?0[0-7]+")
_INTEGER = re.compile(r"[-+]?(?:0[xX][\da-fA-F]+|0[bB][01]+|0[oO][0-7]+|0|[1-9]\d{0,19})", re.ASCII)
_FLOAT = re.compile(r"[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:[eE][-+]?\d+)?", re.ASCII)
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_64_BITS = range(-(2**63), 2**64)
# Text to Kubernetes, but to other readers a date, a number in base 60 or one too large for Go.
_SPECIAL_ELSEWHERE = re.compile(
    r"[-+]?(?:[\d_]++(?::[0-5]?\d)++(?:\.[\d_]*+)?|0[xXbBoO][\da-fA-F_]*+|[\d_]*+\.?[\d_]*+(?:[eE][-+]?\d++)?)"
    r"|\d{4}-\d\d?-\d\d?(?:[Tt \t].*)?",
    re.ASCII,
)


def value_of(text: str) -> Any:
    """Raises ValueError for a number that JSON cannot hold."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in _NUMBER_STARTS:
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"JSON has no way to say {text}")
    number = _number(text.replace("_", ""))
    return text if number is None else number


def needs_quotes(text: str) -> bool:
    """Whether some reader would take the bare text for anything but itself."""
    if text in _WORDS or text in ("<<", "="):
        return True
    if text[0] not in _NUMBER_STARTS:
        return False
    if _NOT_FINITE.fullmatch(text) or _SPECIAL_ELSEWHERE.fullmatch(text):
        return True
    return _number(text.replace("_", "")) is not None


def _number(digits: str) -> int | float | None:
    whole = _integer(digits)
    if whole is not None and whole in _64_BITS:
        return whole
    if not _FLOAT.fullmatch(digits):
        return None
    number = float(digits)
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


def _integer(digits: str) -> int | None:
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _OLD_OCTAL.fullmatch(digits):
        return int(digits, 8)
    return None
