"""What the server keeps about the requests that it answers: metrics, a log, and for tests a journal."""

import logging
from collections.abc import Iterator

from apiserver.cacher.states import Source, State
from apiserver.config import Config
from apiserver.endpoints.messages import Request, Response
from apiserver.journal import Exchange, Journal
from apiserver.meta.requests import RequestInfo
from apiserver.metrics import Counter, Histogram, Metric, Sample
from apiserver.registry.registry import Registry

log = logging.getLogger("apiserver.requests")
_LABELS = ("verb", "group", "version", "resource", "subresource", "scope")
_METRIC_VERBS = {"create": "POST", "update": "PUT", "deletecollection": "DELETE"}
_METRIC_VERBS |= {verb: verb.upper() for verb in ("get", "list", "watch", "patch", "delete")}


class Observer:
    def __init__(self, config: Config, journal: Journal | None) -> None:
        self._journal = journal
        self._log_requests = config.log_requests
        self._log_server_errors = config.log_server_errors
        self._totals = Counter("apiserver_request_total", "Requests answered.", *_LABELS, "code")
        self._durations = Histogram("apiserver_request_duration_seconds", "Time until the answer began.", *_LABELS)
        self.in_flight = 0

    def note(self, request: Request, response: Response, seconds: float) -> None:
        info = request.info
        verb = _METRIC_VERBS.get(info.verb, "other")
        # Only what is served becomes a label, or any caller could make the metrics grow.
        if request.call:
            labels = (verb, info.group, info.version, info.resource, info.subresource, _scope(info))
        else:
            labels = (verb, "", "", "", "", "")
        self._totals.increment((*labels, str(response.status)))
        self._durations.observe(labels, seconds)
        is_trouble = response.status >= 500 and self._log_server_errors and request.call is not None
        if self._journal is None and not self._log_requests and not is_trouble:
            return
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
            # A refusal of the client's own making may quote its body, which could be a Secret's.
            shown = exchange if response.status in (503, 504, 507) else exchange._replace(message="")
            fields = {**where, "object": info.name, "seconds": round(seconds, 6)}
            log.log(logging.WARNING if is_trouble else logging.INFO, "%s", shown, extra=fields)

    def metrics(self, registry: Registry) -> Iterator[Metric]:
        feed = registry.feed
        yield self._totals
        yield self._durations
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


def _scope(info: RequestInfo) -> str:
    if info.name:
        return "resource"
    return "namespace" if info.namespace else "cluster"
