"""Keeps the Endpoints of each Service that has a selector."""

from apiserver.client.objects import is_deleting, key_of, labels_of
from apiserver.client.protocols import Key
from apiserver.client.writes import remove
from apiserver.context import Context
from apiserver.controllers.endpoints import services
from apiserver.meta import Object
from apiserver.meta.addresses import family, parse_ip
from apiserver.meta.errors import ApiError

_ENDPOINTS = "endpoints"
_MANAGED = {"endpoints.kubernetes.io/managed-by": "endpoint-controller"}
_OVER_CAPACITY = "endpoints.kubernetes.io/over-capacity"
_MOST_ADDRESSES = 1000


class EndpointController(services.ServiceController):
    component = "endpoint-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._endpoints = self.watch(_ENDPOINTS, self._on_endpoints_change)

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if new is None or services.selects_pods(new):
            super().on_change(old, new)

    def _on_endpoints_change(self, old: Object | None, new: Object | None) -> None:
        if old and new is None:
            self.queue.add(key_of(old))
        elif new and old is None and _MANAGED.items() <= labels_of(new).items():
            # Its Service may have gone while no controller ran.
            self.queue.add(key_of(new))

    async def forget(self, key: Key) -> None:
        await super().forget(key)
        namespace, name = key
        left = self._endpoints.get(name, namespace)
        if left and _MANAGED.items() <= labels_of(left).items():
            await remove(self.client, _ENDPOINTS, left)

    async def reconcile(self, obj: Object) -> None:
        if not services.selects_pods(obj) or is_deleting(obj):
            return
        namespace, name = key_of(obj)
        pods = [pod async for pod in self.pods_of(obj)]
        subsets, is_truncated = _subsets(obj, pods)
        labels = {**services.inherited_labels(obj), **_MANAGED}
        existing = self._endpoints.get(name, namespace)
        if existing and (existing.get("subsets", []), labels_of(existing)) == (subsets, labels):
            return
        metadata: Object = existing["metadata"] if existing else {"namespace": namespace, "name": name}
        annotations = dict(metadata.get("annotations", {}))
        annotations.pop(services.TRIGGER_TIME, None)
        annotations.pop(_OVER_CAPACITY, None)
        annotations |= self.trigger_time(obj, pods)
        if is_truncated:
            annotations[_OVER_CAPACITY] = "truncated"
        wanted = {"metadata": {**metadata, "labels": labels, "annotations": annotations}, "subsets": subsets}
        try:
            await (self.client.update if existing else self.client.create)(_ENDPOINTS, wanted)
        except ApiError as error:
            if error.code != 409:
                reason = "FailedToUpdateEndpoint" if existing else "FailedToCreateEndpoint"
                subject = {"apiVersion": "v1", "kind": "Endpoints", **wanted}
                self.events.warning(subject, reason, f"Failed to write endpoint {namespace}/{name}: {error.message}")
            raise


def _subsets(service: Object, pods: list[Object]) -> tuple[list[Object], bool]:
    """The pods, grouped by their ports. And whether some were left out, of which the unready ones go first."""
    resolver = services.PortResolver(service)
    listed = []
    for pod in pods:
        ports = resolver.ports_of(pod)
        address = _address(service, pod)
        # A headless Service may have no ports at all, and then lists its pods for DNS.
        serves = bool(ports.listed) or "ports" not in service["spec"]
        is_leaving = is_deleting(pod) and not service["spec"].get("publishNotReadyAddresses")
        if address and serves and not is_leaving:
            side = "addresses" if services.counts_as_ready(service, pod) else "notReadyAddresses"
            listed.append((side, address, ports, pod))
    listed.sort(key=lambda entry: entry[:2])
    subsets: dict[str, Object] = {}
    for side, address, ports, pod in listed[:_MOST_ADDRESSES]:
        subset = subsets.setdefault(ports.key, {})
        subset.setdefault(side, []).append({"ip": address, **services.whereabouts(service, pod)})
        if ports.listed and "ports" not in subset:
            subset["ports"] = [{name: value for name, value in port.items() if value} for port in ports.listed]
    return [subsets[key] for key in sorted(subsets)], len(listed) > _MOST_ADDRESSES


def _address(service: Object, pod: Object) -> str | None:
    """Endpoints have only the Service's first family."""
    addresses = (each["ip"] for each in pod["status"]["podIPs"])
    wanted = service["spec"].get("ipFamilies", ["IPv4"])[0]
    return next((address for address in addresses if family(parse_ip(address)) == wanted), None)
