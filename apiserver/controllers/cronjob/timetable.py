"""When a CronJob was last due, and when it is next. The cost does not grow with the starts that it has missed."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from apiserver.apis.batch.schedule import Interval, parse_schedule
from apiserver.meta import Object
from apiserver.meta.times import epoch_seconds

# The year 9990. A status may name any time, and a schedule cannot be followed to the very end of the calendar.
_LATEST_SECONDS = 253_086_768_000


class Timetable:
    """The moments of a schedule that have not been acted on, and are not past the starting deadline."""

    def __init__(self, cron_job: Object, now: float) -> None:
        """Raises ValueError for a schedule that it cannot read, and LookupError for an unknown time zone."""
        spec = cron_job["spec"]
        self._zone = ZoneInfo(spec["timeZone"]) if "timeZone" in spec else UTC
        self._schedule = parse_schedule(spec["schedule"])
        self._now = now
        last = cron_job["status"].get("lastScheduleTime") or cron_job["metadata"]["creationTimestamp"]
        self._since = min(max(epoch_seconds(last), 0), _LATEST_SECONDS)
        if "startingDeadlineSeconds" in spec:
            self._since = max(self._since, now - spec["startingDeadlineSeconds"])

    def latest_due(self) -> float | None:
        """Only this one is made up for."""
        if self._due_after(self._since) is None:
            return None
        if isinstance(self._schedule, Interval):
            return int(self._now) - (int(self._now) - int(self._since)) % self._schedule.seconds
        # Something is due after `low`, and nothing after `high`. Moments are at least a minute apart.
        low = self._since
        high = self._now
        while high - low > 1:
            middle = (low + high) / 2
            if self._due_after(middle) is None:
                high = middle
            else:
                low = middle
        return self._due_after(low)

    def upcoming(self) -> float | None:
        """None for a date that never comes."""
        return self._schedule.next_after(self.latest_due() or self._since, self._zone)

    def has_more_due_than(self, count: int) -> bool:
        moment: float | None = self._since
        for _ in range(count + 1):
            if moment is not None:
                moment = self._due_after(moment)
        return moment is not None

    def local_time(self, moment: float) -> str:
        return datetime.fromtimestamp(moment, self._zone).isoformat(timespec="seconds").replace("+00:00", "Z")

    def _due_after(self, moment: float) -> float | None:
        following = self._schedule.next_after(moment, self._zone)
        return following if following is not None and following <= self._now else None
