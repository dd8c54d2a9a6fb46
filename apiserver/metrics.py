"""Tallies, which cost a few additions. Prometheus' library is slow to import, so it only writes them out."""

from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

# Upstream's buckets, after two finer ones, since most requests here take less than its first.
BUCKETS = (0.0005, 0.001, 0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5, 2, 3, 4, 5, 6, 8, 10, 15, 30, 60)
# A value for each of a metric's labels. They must come from a bounded set.
Labels = tuple[str, ...]


class Counter:
    def __init__(self, name: str, description: str, *labels: str) -> None:
        self.name = name
        self.description = description
        self.labels = labels
        self.counts: defaultdict[Labels, int] = defaultdict(int)

    def increment(self, labels: Labels = ()) -> None:
        self.counts[labels] += 1


class Histogram:
    def __init__(self, name: str, description: str, *labels: str) -> None:
        self.name = name
        self.description = description
        self.labels = labels
        # One count for each of BUCKETS, and one for what is longer.
        self.buckets: defaultdict[Labels, list[int]] = defaultdict(lambda: [0] * (len(BUCKETS) + 1))
        self.sums: defaultdict[Labels, float] = defaultdict(float)

    def observe(self, labels: Labels, seconds: float) -> None:
        self.buckets[labels][bisect_left(BUCKETS, seconds)] += 1
        self.sums[labels] += seconds


class Sample(NamedTuple):
    """One value, read when someone scrapes: of a gauge or, where the name ends in `_total`, of a counter."""

    name: str
    description: str
    labels: dict[str, str]
    value: float
    # Seconds since the epoch, if the scraper is to be told.
    moment: float | None = None


Metric = Counter | Histogram | Sample
