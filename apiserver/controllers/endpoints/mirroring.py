"""Mirrors into EndpointSlices the Endpoints that users write for a Service without a selector."""

from apiserver.client.objects import controlled_by, key_of, labels_of
from apiserver.client.protocols import Key
from apiserver.client.writes import remove
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.controllers.endpoints.services import TRIGGER_TIME
from apiserver.controllers.endpoints.slices import MANAGED_BY, Group, by_service, group_key, slices_of, write_slices
from apiserver.meta import Object
from apiserver.meta.addresses import family, parse_ip
from apiserver.meta.well_known import ENDPOINT_SLICES, LAST_APPLIED_ANNOTATION, SERVICE_NAME_LABEL
from apiserver.turns import give_way

_MANAGER = "endpointslicemirroring-controller.k8s.io"
_SKIP = "endpointslice.kubernetes.io/skip-mirror"
_LEADER = "control-plane.alpha.kubernetes.io/leader"
_NOT_MIRRORED = (TRIGGER_TIME, LAST_APPLIED_ANNOTATION)
# Upstream's default, both for a slice and for what is mirrored of one subset.
_MOST_ENDPOINTS = 1000


class EndpointSliceMirroring(Controller):
    resource = "endpoints"
    component = "endpoint-slice-mirroring-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._services = self.watch("services", self.on_change)
        self._slices = self.informers.informer(ENDPOINT_SLICES)
        self._slices.index(by_service)
        self.watch(ENDPOINT_SLICES, self._on_slice_change)

    def _on_slice_change(self, old: Object | None, new: Object | None) -> None:
        if old and labels_of(old).get(MANAGED_BY) == _MANAGER:
            self.queue.add((old["metadata"]["namespace"], labels_of(old).get(SERVICE_NAME_LABEL, "")))

    async def forget(self, key: Key) -> None:
        for each in slices_of(self._slices, _MANAGER, *key):
            await remove(self.client, ENDPOINT_SLICES, each)

    async def reconcile(self, obj: Object) -> None:
        namespace, name = key_of(obj)
        service = self._services.get(name, namespace)
        annotations = obj["metadata"].get("annotations", {})
        if (
            not service
            or "selector" in service["spec"]
            or labels_of(obj).get(_SKIP) == "true"
            or _LEADER in annotations
        ):
            await self.forget((namespace, name))
            return
        metadata = {
            "namespace": namespace,
            "generateName": f"{name[:57]}-",
            "labels": {**labels_of(obj), SERVICE_NAME_LABEL: name, MANAGED_BY: _MANAGER},
            "annotations": {key: value for key, value in annotations.items() if key not in _NOT_MIRRORED},
            "ownerReferences": [controlled_by(obj)],
        }
        existing = slices_of(self._slices, _MANAGER, namespace, name)
        await write_slices(self.client, existing, await self._groups(obj), metadata, {}, _MOST_ENDPOINTS)

    async def _groups(self, endpoints: Object) -> dict[bytes, Group]:
        groups: dict[bytes, Group] = {}
        for subset in endpoints.get("subsets", ()):
            await give_way()
            ports = [{"name": "", **port} for port in subset.get("ports", ())]
            listed = [(address, True) for address in subset.get("addresses", ())]
            listed += [(address, False) for address in subset.get("notReadyAddresses", ())]
            if len(listed) > _MOST_ENDPOINTS:
                message = f"A max of {_MOST_ENDPOINTS} addresses can be mirrored to EndpointSlices per Endpoints subset"
                self.events.warning(endpoints, "TooManyAddressesToMirror", message)
            keys = {address_type: group_key(address_type, ports) for address_type in ("IPv4", "IPv6")}
            for address, is_ready in listed[:_MOST_ENDPOINTS]:
                ip = parse_ip(address["ip"])
                described = {name: value for name, value in address.items() if name != "ip"}
                endpoint = {"addresses": [str(ip)], "conditions": {"ready": is_ready}, **described}
                groups.setdefault(keys[family(ip)], Group(family(ip), ports)).endpoints.append(endpoint)
        return groups
