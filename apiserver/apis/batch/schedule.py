"""Cron schedules, in the dialect that CronJobs use: five fields, or a name such as @daily."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from apiserver.meta.durations import go_duration_nanos

_NAMED = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
# Each field's lowest and highest value, and the names of its values from the lowest on.
_FIELDS = ((0, 59, ()), (0, 23, ()), (1, 31, ()), (1, 12, _MONTHS), (0, 6, _WEEKDAYS))
# A date that does not come up in this many days, such as 30 February, never does.
_HORIZON_DAYS = 8 * 366
# A schedule that lists every value of every field takes under 400.
_LONGEST_SCHEDULE = 4096


class Interval(NamedTuple):
    seconds: int

    def next_after(self, moment: float, zone: tzinfo) -> float | None:
        return int(moment) + self.seconds


class Calendar(NamedTuple):
    minutes: set[int]
    hours: set[int]
    days: set[int]
    months: set[int]
    weekdays: set[int]
    # With both the day of the month and the day of the week restricted, either one is enough.
    either_day: bool

    def next_after(self, moment: float, zone: tzinfo) -> float | None:
        start = datetime.fromtimestamp(moment, zone)
        for offset in range(_HORIZON_DAYS):
            day = start.date() + timedelta(days=offset)
            fits = (day.day in self.days, day.isoweekday() % 7 in self.weekdays)
            if day.month in self.months and (any(fits) if self.either_day else all(fits)):
                for hour in sorted(hour for hour in self.hours if offset or hour >= start.hour):
                    if later := [due for due in self._moments_in(day, hour, zone) if due > moment]:
                        return min(later)
        return None

    def _moments_in(self, day: date, hour: int, zone: tzinfo) -> Iterator[float]:
        """When the clocks change, a time that is skipped does not come, and one that is repeated comes twice."""
        for minute in self.minutes:
            first = datetime.combine(day, time(hour, minute), zone).timestamp()
            second = datetime.combine(day, time(hour, minute, fold=1), zone).timestamp()
            if first <= second:
                yield from (first, second)


def parse_schedule(text: str) -> Interval | Calendar:
    """Raises ValueError."""
    if len(text) > _LONGEST_SCHEDULE:
        raise ValueError(f"may be at most {_LONGEST_SCHEDULE} characters long")
    if text.startswith("@every "):
        return Interval(max(1, go_duration_nanos(text.removeprefix("@every ")) // 10**9))
    parts = _NAMED.get(text, text).split()
    if len(parts) != len(_FIELDS):
        raise ValueError("must be five fields, or a name such as @daily")
    minutes, hours, days, months, weekdays = (_values(part, *field) for part, field in zip(parts, _FIELDS, strict=True))
    is_free = any(re.fullmatch(r"[*?](/1)?", term) for part in (parts[2], parts[4]) for term in part.split(","))
    return Calendar(minutes, hours, days, months, weekdays, not is_free)


def _values(field: str, lowest: int, highest: int, names: tuple[str, ...]) -> set[int]:
    def value(word: str) -> int:
        return lowest + names.index(word.lower()) if word.lower() in names else _number(word)

    found: set[int] = set()
    for term in filter(None, field.split(",")):
        span, slash, step_text = term.partition("/")
        start, dash, end = span.partition("-")
        first = lowest
        last = highest
        if start not in ("*", "?"):
            first = value(start)
            if dash:
                last = value(end)
            elif not slash:
                last = first
        step = _number(step_text) if slash else 1
        if not (lowest <= first <= last <= highest and step):
            raise ValueError(f"{term[:40]} is not a range within {lowest}-{highest}")
        found.update(range(first, last + 1, step))
    return found


def _number(word: str) -> int:
    if not re.fullmatch(r"\+?\d{1,18}", word, re.ASCII):
        raise ValueError(f"expected a number, not {word[:40]!r}")
    return int(word)
