"""What the server keeps about the requests that it answers: metrics, a log, and for tests a journal."""

import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from operator import add

from apiserver.cacher.states import Source, State
from apiserver.config import Config
from apiserver.endpoints.messages import Request, Response
from apiserver.journal import Exchange, Journal
from apiserver.metrics import BUCKETS, Counter, Histogram, Metric, Sample
from apiserver.registry.registry import Registry

log = logging.getLogger("apiserver.requests")
_LABELS = ("verb", "group", "version", "resource", "subresource", "scope")
_METRIC_VERBS = {"create": "POST", "update": "PUT", "deletecollection": "DELETE"}
_METRIC_VERBS |= {verb: verb.upper() for verb in ("get", "list", "watch", "patch", "delete")}
# A verb, a group, a version, a resource, a subresource, a scope and a status.
_Series = tuple[str, str, str, str, str, str, int]


class _Tally:
    """The requests of one series. Both metrics are made from it when someone scrapes."""

    def __init__(self) -> None:
        self.buckets = [0] * (len(BUCKETS) + 1)
        self.seconds = 0.0


class Observer:
    def __init__(self, config: Config, journal: Journal | None) -> None:
        self._journal = journal
        self._log_requests = config.log_requests
        self._log_server_errors = config.log_server_errors
        self._tallies: defaultdict[_Series, _Tally] = defaultdict(_Tally)
        self.in_flight = 0

    def note(self, request: Request, response: Response, seconds: float) -> None:
        info = request.info
        status = response.status
        # Only what is served becomes a label, or any caller could make the metrics grow.
        if request.call:
            scope = "resource" if info.name else "namespace" if info.namespace else "cluster"
            tally = self._tallies[info.verb, info.group, info.version, info.resource, info.subresource, scope, status]
        else:
            tally = self._tallies[info.verb if info.verb in _METRIC_VERBS else "", "", "", "", "", "", status]
        tally.buckets[0 if seconds <= BUCKETS[0] else bisect_left(BUCKETS, seconds)] += 1
        tally.seconds += seconds
        if self._journal is not None or self._log_requests or status >= 500:
            self._record(request, response, seconds)

    def _record(self, request: Request, response: Response, seconds: float) -> None:
        info = request.info
        is_trouble = response.status >= 500 and self._log_server_errors and request.call is not None
        where = {"resource": info.resource, "subresource": info.subresource, "namespace": info.namespace}
        exchange = Exchange(
            request.method,
            request.target,
            info.verb,
            **where,
            name=info.name,
            user=request.user.name,
            status=response.status,
            message=response.refusal,
        )
        if self._journal is not None:
            self._journal.note_request(exchange)
        if self._log_requests or is_trouble:
            # The message of an error that the client caused may quote its body, which could be a Secret.
            shown = exchange if response.status in (503, 504, 507) else exchange._replace(message="")
            fields = {**where, "object": info.name, "seconds": round(seconds, 6)}
            log.log(logging.WARNING if is_trouble else logging.INFO, "%s", shown, extra=fields)

    def metrics(self, registry: Registry) -> Iterator[Metric]:
        feed = registry.feed
        yield from self._request_metrics()
        yield Sample("apiserver_current_inflight_requests", "Requests being answered.", {}, self.in_flight)
        yield Sample("apiserver_feed_up", "1 while the feed follows storage.", {}, not feed.trouble)
        for cacher in registry.cachers.values():
            resource, _, group = cacher.name.partition(".")
            of = {"group": group, "resource": resource}
            yield Sample("apiserver_resource_objects", "Objects in the cache.", of, len(cacher.contents.records))
            yield Sample(
                "apiserver_longrunning_requests", "Open watches.", {**of, "verb": "WATCH"}, len(cacher.watchers)
            )
            yield Sample("apiserver_watch_cache_resource_version", "The cache's revision.", of, cacher.revision)
            lag = max(0, feed.revision - cacher.revision)
            yield Sample("apiserver_watch_cache_lag_revisions", "How far the cache is behind the feed.", of, lag)
            for state in State:
                labels = {**of, "state": state.value}
                yield Sample("apiserver_watch_cache_state", "1 for the present state.", labels, cacher.state is state)
            for source in Source:
                labels = {**of, "source": source.value}
                yield Sample(
                    "apiserver_watch_cache_reads_total", "Reads, by who answered.", labels, cacher.served[source]
                )

    def _request_metrics(self) -> tuple[Counter, Histogram]:
        totals = Counter("apiserver_request_total", "Requests answered.", *_LABELS, "code")
        durations = Histogram("apiserver_request_duration_seconds", "Time until the answer began.", *_LABELS)
        for series, tally in self._tallies.items():
            labels = (_METRIC_VERBS.get(series[0], "other"), *series[1:6])
            totals.counts[*labels, str(series[6])] += sum(tally.buckets)
            durations.buckets[labels] = list(map(add, durations.buckets[labels], tally.buckets))
            durations.sums[labels] += tally.seconds
        return totals, durations
