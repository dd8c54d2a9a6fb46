"""Sets of completion indexes. They are kept as intervals, since a Job may have two billion."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from apiserver.apis.batch.indexes import parse_indexes

_MOST_COMPLETIONS = 2**31


class IndexSet:
    def __init__(self, intervals: Iterable[range] = ()) -> None:
        # In order, with a gap between each two.
        self._intervals: list[range] = []
        for interval in sorted(filter(None, intervals), key=lambda each: each.start):
            if self._intervals and interval.start <= self._intervals[-1].stop:
                last = self._intervals[-1]
                self._intervals[-1] = range(last.start, max(last.stop, interval.stop))
            else:
                self._intervals.append(interval)

    @classmethod
    def parse(cls, text: str, completions: int) -> "IndexSet":
        """Leaves out the indexes that a Job has lost by scaling down."""
        intervals = parse_indexes(text, _MOST_COMPLETIONS)
        return cls(range(each.start, min(each.stop, completions)) for each in intervals)

    def __str__(self) -> str:
        return ",".join(map(_spelled, self._intervals))

    def __len__(self) -> int:
        return sum(map(len, self._intervals))

    def __contains__(self, index: int) -> bool:
        following = bisect_right(self._intervals, index, key=lambda each: each.start)
        return following > 0 and index in self._intervals[following - 1]

    def __or__(self, other: "IndexSet") -> "IndexSet":
        return IndexSet([*self._intervals, *other._intervals])

    def plus(self, indexes: Iterable[int]) -> "IndexSet":
        return IndexSet([*self._intervals, *(range(index, index + 1) for index in indexes)])

    def count_shared(self, other: "IndexSet") -> int:
        return len(self) + len(other) - len(self | other)

    def gaps(self, completions: int) -> Iterator[range]:
        start = 0
        for interval in self._intervals:
            yield range(start, interval.start)
            start = interval.stop
        yield range(start, completions)


def _spelled(interval: range) -> str:
    if len(interval) <= 2:
        return ",".join(map(str, interval))
    return f"{interval[0]}-{interval[-1]}"
