"""Metrics in Prometheus' text format."""

from collections.abc import Iterable
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector

from apiserver.endpoints.messages import Response
from apiserver.metrics import BUCKETS, Counter, Histogram, Metric, Sample

# The version that upstream serves. The library's own default moves with its releases.
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BOUNDS = [*map(str, BUCKETS), "+Inf"]


def expose(metrics: Iterable[Metric]) -> Response:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Collector(metrics))
    return Response(200, generate_latest(registry), _CONTENT_TYPE)


def samples_response(samples: Iterable[Sample]) -> Response:
    """Without the figures of this process."""
    registry = CollectorRegistry()
    registry.register(_Collector(samples))
    return Response(200, generate_latest(registry), _CONTENT_TYPE)


class _Collector(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Family]:
        sampled: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        for metric in self._metrics:
            if isinstance(metric, Counter):
                yield _counter(metric)
            elif isinstance(metric, Histogram):
                yield _histogram(metric)
            else:
                if metric.name not in sampled:
                    family = CounterMetricFamily if metric.name.endswith("_total") else GaugeMetricFamily
                    sampled[metric.name] = family(metric.name, metric.description, labels=list(metric.labels))
                sampled[metric.name].add_metric(list(metric.labels.values()), metric.value, timestamp=metric.moment)
        yield from sampled.values()


def _counter(counter: Counter) -> Family:
    family = CounterMetricFamily(counter.name, counter.description, labels=counter.labels)
    for labels, count in counter.counts.copy().items():
        family.add_metric(labels, count)
    return family


def _histogram(histogram: Histogram) -> Family:
    family = HistogramMetricFamily(histogram.name, histogram.description, labels=histogram.labels)
    for labels, seconds in histogram.sums.copy().items():
        counts = accumulate(histogram.buckets[labels])
        family.add_metric(labels, list(zip(_BOUNDS, counts, strict=True)), seconds)
    return family
