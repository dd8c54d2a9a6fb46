"""Timestamps and durations."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

from apiserver.catalog.custom_formats import instant_nanos
from apiserver.cel import EvaluationError
from apiserver.cel.library.table import Function, define
from apiserver.cel.values import Duration, Timestamp, signed
from apiserver.meta.durations import SECOND, go_duration_nanos
from apiserver.meta.times import parse_time

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The years 1 to 9999.
_SECONDS = range(-62135596800, 253402300800)
_PARTS: dict[str, Callable[[datetime], int]] = {
    "FullYear": lambda moment: moment.year,
    "Month": lambda moment: moment.month - 1,
    "Date": lambda moment: moment.day,
    "DayOfMonth": lambda moment: moment.day - 1,
    "DayOfWeek": lambda moment: moment.isoweekday() % 7,
    "DayOfYear": lambda moment: moment.timetuple().tm_yday - 1,
    "Hours": lambda moment: moment.hour,
    "Minutes": lambda moment: moment.minute,
    "Seconds": lambda moment: moment.second,
    "Milliseconds": lambda moment: moment.microsecond // 1000,
}
_UNITS = {"Hours": 3600 * SECOND, "Minutes": 60 * SECOND, "Seconds": SECOND, "Milliseconds": SECOND // 1000}


def _timestamp(nanos: int) -> Timestamp:
    if nanos // SECOND not in _SECONDS:
        raise EvaluationError("timestamp overflow")
    return Timestamp(nanos)


def _parse_timestamp(text: str) -> Timestamp:
    parse_time(text)
    return _timestamp(instant_nanos(text))


def _moment(timestamp: Timestamp, zone: str = "UTC") -> datetime:
    moment = _EPOCH + timedelta(microseconds=timestamp.nanos // 1000)
    if offset := re.fullmatch(r"([+-]?)([0-9]+):([0-9]+)", zone):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return moment.astimezone(timezone(-span if offset[1] == "-" else span))
    try:
        return moment if zone in ("", "UTC") else moment.astimezone(ZoneInfo(zone))
    except (OSError, LookupError, ValueError):
        raise EvaluationError(f"unknown time zone {zone[:80]}") from None


def _spell_timestamp(timestamp: Timestamp) -> str:
    fraction = f".{timestamp.nanos % SECOND:09d}".rstrip("0").rstrip(".")
    return _moment(timestamp).isoformat(timespec="seconds").removesuffix("+00:00") + fraction + "Z"


def _part(read: Callable[[datetime], int]) -> Function:
    return lambda *arguments: read(_moment(*arguments))


def _whole_units(unit: int) -> Function:
    return lambda duration: abs(duration.nanos) // unit * (-1 if duration.nanos < 0 else 1)


define("timestamp(string): timestamp", _parse_timestamp)
define("timestamp(int): timestamp", lambda seconds: _timestamp(seconds * SECOND))
define("duration(string): duration", lambda text: Duration(go_duration_nanos(text)))
define("int(timestamp): int", lambda timestamp: timestamp.nanos // SECOND)
define("int(duration): int", lambda duration: duration.nanos)
define("string(timestamp): string", _spell_timestamp)
define("string(duration): string", lambda duration: f"{(Decimal(duration.nanos) / SECOND).normalize():f}s")

define("_+_(duration, duration): duration", lambda left, right: Duration(signed(left.nanos + right.nanos)))
define("_+_(timestamp, duration): timestamp", lambda left, right: _timestamp(left.nanos + right.nanos))
define("_+_(duration, timestamp): timestamp", lambda left, right: _timestamp(left.nanos + right.nanos))
define(
    "_-_(T, T): duration",
    lambda left, right: Duration(signed(left.nanos - right.nanos)),
    each=("timestamp", "duration"),
)
define("_-_(timestamp, duration): timestamp", lambda left, right: _timestamp(left.nanos - right.nanos))

for name, read in _PARTS.items():
    define(f"timestamp .get{name}(): int", _part(read))
    define(f"timestamp .get{name}(string): int", _part(read))
for name, unit in _UNITS.items():
    define(f"duration .get{name}(): int", _whole_units(unit))
