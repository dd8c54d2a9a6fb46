"""Which group versions extension servers have taken over, and what they serve."""

from collections.abc import Iterator

import msgspec

from apiserver.aggregation.extensions import Extensions
from apiserver.apis.apiregistration.initial import API_SERVICES, CUSTOM_PRIORITIES, PRIORITIES
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.conditions import is_true
from apiserver.metrics import Sample

_OWN_GROUP = "apiregistration.k8s.io"
_METRICS_GROUP = "metrics.k8s.io"


class Offer(msgspec.Struct, frozen=True):
    """What an extension server serves, according to its latest discovery check."""

    # As aggregated discovery lists them. None if its document cannot be read.
    resources: list[Object] | None
    # The path and query of its OpenAPI v3 document, if it has one.
    openapi_url: str


class Aggregator:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._informer = context.informers.informer(API_SERVICES)
        self.extensions = Extensions(context)
        self._remote: dict[str, Object] = {}
        self._offers: dict[str, Offer] = {}
        # Rises whenever discovery may have changed.
        self.generation = 0
        self._informer.subscribe(self._on_change)

    @property
    def has_remotes(self) -> bool:
        return bool(self._remote)

    def naming_a_service(self) -> list[Object]:
        return list(self._remote.values())

    def remote(self, group: str, version: str) -> Object | None:
        """The APIService to whose extension server this group version's requests go."""
        api_service = self._remote.get(f"{version}.{group}")
        return None if api_service is None or self._is_simulated(api_service) else api_service

    def remotes(self) -> list[Object]:
        return [api_service for api_service in self._remote.values() if not self._is_simulated(api_service)]

    def offer(self, api_service: Object) -> Offer | None:
        return self._offers.get(api_service["metadata"]["name"])

    def note_offer(self, name: str, offer: Offer | None) -> None:
        if offer == self._offers.get(name):
            return
        self.generation += 1
        if offer:
            self._offers[name] = offer
        else:
            del self._offers[name]

    def priorities(self, group: str, version: str) -> tuple[int, int]:
        """Returns the APIService's `groupPriorityMinimum` and `versionPriority`."""
        name = f"{version}.{group}"
        if group == _OWN_GROUP:
            return 1_000_000, 1  # It has no APIService, and always comes first.
        if stored := self._informer.get(name):
            return stored["spec"]["groupPriorityMinimum"], stored["spec"]["versionPriority"]
        return PRIORITIES.get(name, CUSTOM_PRIORITIES)

    def metrics(self) -> Iterator[Sample]:
        for name, api_service in self._remote.items():
            is_down = not is_available(api_service)
            yield Sample("aggregator_unavailable_apiservice", "1 while it is not available.", {"name": name}, is_down)

    def _on_change(self, old: Object | None, new: Object | None) -> None:
        self.generation += 1
        if old:
            self._remote.pop(old["metadata"]["name"], None)
        # The core group and apiregistration.k8s.io are never proxied, or a wrong APIService could not be removed.
        if new and "service" in new["spec"] and new["spec"].get("group", "") not in ("", _OWN_GROUP):
            self._remote[new["metadata"]["name"]] = new

    def _is_simulated(self, api_service: Object) -> bool:
        """metrics-server's pod never really runs on simulated nodes, so the built-in metrics API keeps answering."""
        spec = api_service["spec"]
        if spec["group"] != _METRICS_GROUP or is_available(api_service):
            return False
        return any(each.api_version == f"{_METRICS_GROUP}/{spec['version']}" for each in self._context.client.catalog)


def is_available(api_service: Object) -> bool:
    return is_true(api_service, "Available")
