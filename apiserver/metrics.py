"""Counts requests. Counting is a few additions; Prometheus' library is imported only when someone scrapes."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

# Upstream's buckets, after two finer ones, since most requests here take less than its first.
BUCKETS = (0.0005, 0.001, 0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5, 2, 3, 4, 5, 6, 8, 10, 15, 30, 60)
LABELS = ("verb", "group", "version", "resource", "subresource", "scope")


class Sample(NamedTuple):
    """One value of a gauge or, where the name ends in `_total`, of a counter."""

    name: str
    description: str
    labels: dict[str, str]
    value: float


class _Series:
    __slots__ = ("buckets", "codes", "seconds")

    def __init__(self) -> None:
        self.buckets, self.seconds = [0] * (len(BUCKETS) + 1), 0.0
        self.codes: dict[int, int] = {}


class Metrics:
    def __init__(self) -> None:
        self._series: dict[tuple[str, ...], _Series] = {}

    def count_request(self, labels: tuple[str, ...], code: int, seconds: float) -> None:
        """`labels` are the values of LABELS, and must come from a bounded set."""
        series = self._series.get(labels) or self._series.setdefault(labels, _Series())
        series.codes[code] = series.codes.get(code, 0) + 1
        series.buckets[bisect_left(BUCKETS, seconds)] += 1
        series.seconds += seconds

    def exposition(self, samples: Iterable[Sample]) -> bytes:
        from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

        families = [*self._request_families(), *_families(samples)]

        class Collected:
            def collect(self) -> list[Any]:
                return families

        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(Collected())
        return generate_latest(registry)

    def _request_families(self) -> Iterator[Any]:
        from itertools import accumulate

        from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

        totals = CounterMetricFamily("apiserver_request_total", "Requests answered.", labels=[*LABELS, "code"])
        durations = HistogramMetricFamily(
            "apiserver_request_duration_seconds", "Time until the answer began.", labels=LABELS
        )
        bounds = [*map(str, BUCKETS), "+Inf"]
        for labels, series in self._series.items():
            for code, count in series.codes.items():
                totals.add_metric([*labels, str(code)], count)
            durations.add_metric(labels, list(zip(bounds, accumulate(series.buckets), strict=True)), series.seconds)
        yield from (totals, durations)


def _families(samples: Iterable[Sample]) -> Iterable[Any]:
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
    for name, description, labels, value in samples:
        if name not in families:
            family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            families[name] = family(name, description, labels=list(labels))
        families[name].add_metric(list(labels.values()), value)
    return families.values()
