"""Timestamps as the API writes them, and ages as tables show them."""

import re
from datetime import UTC, datetime
from functools import lru_cache

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:\d\d)", re.ASCII)
MINUTE = 60
HOUR = 3600
DAY = 86400
YEAR = 365 * 86400
_UNITS = {1: "s", MINUTE: "m", HOUR: "h", DAY: "d", YEAR: "y"}
# Below each bound an age is shown in one unit, with the remainder in a second unit where there is one.
_PRECISION = [
    (2 * MINUTE, 1, 0),
    (10 * MINUTE, MINUTE, 1),
    (3 * HOUR, MINUTE, 0),
    (8 * HOUR, HOUR, MINUTE),
    (2 * DAY, HOUR, 0),
    (8 * DAY, DAY, HOUR),
    (2 * YEAR, DAY, 0),
    (8 * YEAR, YEAR, DAY),
    (float("inf"), YEAR, 0),
]


def parse_time(text: str) -> datetime:
    """Raises ValueError unless the text is RFC 3339."""
    if not _RFC_3339.fullmatch(text):
        raise ValueError(f"cannot parse {text[:80]!r} as an RFC 3339 time")
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except OverflowError:
        raise ValueError(f"the time {text[:80]!r} is out of range") from None


def format_time(moment: datetime, *, micro: bool = False) -> str:
    return moment.isoformat(timespec="microseconds" if micro else "seconds").removesuffix("+00:00") + "Z"


def epoch_seconds(text: str) -> float:
    return parse_time(text).timestamp()


def timestamp(seconds: float) -> str:
    return _whole_timestamp(int(seconds))


@lru_cache(maxsize=16)
def _whole_timestamp(seconds: int) -> str:
    last = 253402300799  # The end of the year 9999, which a grace period can overshoot.
    return format_time(datetime.fromtimestamp(min(seconds, last), UTC))


def micro_timestamp(seconds: float) -> str:
    return format_time(datetime.fromtimestamp(seconds, UTC), micro=True)


def human_duration(span: float) -> str:
    seconds = int(span)
    if seconds < 0:
        return "0s" if seconds == -1 else "<invalid>"
    major, minor = next((major, minor) for bound, major, minor in _PRECISION if seconds < bound)
    remainder = seconds % major // minor if minor else 0
    return f"{seconds // major}{_UNITS[major]}" + (f"{remainder}{_UNITS[minor]}" if remainder else "")


def age(since: str | None, now: float) -> str:
    return human_duration(now - epoch_seconds(since)) if since else "<unknown>"
