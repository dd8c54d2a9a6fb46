"""Keeps the EndpointSlices of each Service that has a selector."""

from apiserver.apis.shared.pod.spec import is_ready
from apiserver.client.indexes import by_node
from apiserver.client.objects import controlled_by, is_deleting, key_of, labels_of
from apiserver.client.protocols import Key
from apiserver.client.writes import remove
from apiserver.context import Context
from apiserver.controllers.endpoints import hints, services
from apiserver.controllers.endpoints.slices import MANAGED_BY, Group, by_service, group_key, slices_of, write_slices
from apiserver.meta import Object
from apiserver.meta.addresses import family, parse_ip
from apiserver.meta.errors import ApiError
from apiserver.meta.well_known import ENDPOINT_SLICES, SERVICE_NAME_LABEL

_MANAGER = "endpointslice-controller.k8s.io"
# Upstream's default.
_SLICE_SIZE = 100


class EndpointSliceController(services.ServiceController):
    component = "endpoint-slice-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._slices = self.informers.informer(ENDPOINT_SLICES)
        self._slices.index(by_service)
        self.watch(ENDPOINT_SLICES, self._on_slice_change)
        self._pods_by_node = self.informers.informer("pods").index(by_node)
        self._nodes = self.watch("nodes", self._on_node_change)
        # The Services whose hints depend on all the nodes, each with whether it has hints.
        self._balanced: dict[Key, bool] = {}

    def _on_slice_change(self, old: Object | None, new: Object | None) -> None:
        for each in filter(None, (old, new)):
            labels = labels_of(each)
            if labels.get(MANAGED_BY) == _MANAGER and SERVICE_NAME_LABEL in labels:
                self.queue.add((each["metadata"]["namespace"], labels[SERVICE_NAME_LABEL]))

    def _on_node_change(self, old: Object | None, new: Object | None) -> None:
        if hints.zone_of(old) != hints.zone_of(new):
            for pod in self._pods_by_node.objects(key_of(new or old or {})[1]):
                self.queue_services_of(pod)
        for key in self._balanced:
            self.queue.add(key)

    async def forget(self, key: Key) -> None:
        await super().forget(key)
        self._balanced.pop(key, None)
        for each in slices_of(self._slices, _MANAGER, *key):
            await remove(self.client, ENDPOINT_SLICES, each)

    async def reconcile(self, obj: Object) -> None:
        if not services.selects_pods(obj) or is_deleting(obj):
            return
        namespace, name = key_of(obj)
        pods = []
        resolver = services.PortResolver(obj)
        found: dict[tuple[str, str], Group] = {}
        async for pod in self.pods_of(obj):
            pods.append(pod)
            self._add_endpoints(found, obj, pod, resolver.ports_of(pod))
        groups = {group_key(group.address_type, group.ports): group for group in found.values()}
        self._add_hints(obj, groups)
        for address_type in obj["spec"].get("ipFamilies", ()):
            if all(group.address_type != address_type for group in groups.values()):
                groups[group_key(address_type, [])] = Group(address_type, [])
        metadata = {
            "namespace": namespace,
            "generateName": f"{name}-",
            "labels": {**services.inherited_labels(obj), SERVICE_NAME_LABEL: name, MANAGED_BY: _MANAGER},
            "ownerReferences": [controlled_by(obj)],
        }
        existing = slices_of(self._slices, _MANAGER, namespace, name)
        try:
            await write_slices(self.client, existing, groups, metadata, self.trigger_time(obj, pods), _SLICE_SIZE)
        except ApiError as error:
            if error.code not in (404, 409):
                message = f"Error updating Endpoint Slices for Service {namespace}/{name}: {error.message}"
                self.events.warning(obj, "FailedToUpdateEndpointSlices", message)
            raise

    def _add_endpoints(
        self, groups: dict[tuple[str, str], Group], service: Object, pod: Object, ports: services.Ports
    ) -> None:
        """As upstream, a pod that has none of the target ports is listed all the same, in a slice without ports."""
        conditions = {
            "ready": services.counts_as_ready(service, pod),
            "serving": is_ready(pod),
            "terminating": is_deleting(pod),
        }
        for address in pod["status"]["podIPs"]:
            address_type = family(parse_ip(address["ip"]))
            if address_type in service["spec"].get("ipFamilies", ()):
                endpoint = {
                    "addresses": [address["ip"]],
                    "conditions": conditions,
                    **services.whereabouts(service, pod),
                }
                if zone := hints.zone_of(self._nodes.get(pod["spec"].get("nodeName", ""))):
                    endpoint["zone"] = zone
                group = groups.setdefault((address_type, ports.key), Group(address_type, ports.listed))
                group.endpoints.append(endpoint)

    def _add_hints(self, service: Object, groups: dict[bytes, Group]) -> None:
        key = key_of(service)
        by_family: dict[str, list[Object]] = {}
        for group in groups.values():
            ready = (endpoint for endpoint in group.endpoints if endpoint["conditions"]["ready"])
            by_family.setdefault(group.address_type, []).extend(ready)
        if not hints.wants_balance(service):
            self._balanced.pop(key, None)
            for endpoints in by_family.values():
                hints.prefer_close(service, endpoints)
            return
        had_hints = self._balanced.get(key)
        obstacles = [hints.balance(endpoints, self._nodes.objects()) for endpoints in by_family.values() or [[]]]
        obstacle = next(filter(None, obstacles), "")
        self._balanced[key] = not obstacle
        if obstacle and had_hints is not False:
            self.events.warning(service, "TopologyAwareHintsDisabled", obstacle)
        elif not obstacle and not had_hints:
            self.events.normal(service, "TopologyAwareHintsEnabled", "Topology Aware Hints has been enabled")
