"""Lists the pods that a Service selects, in its EndpointSlices and in its Endpoints."""

from typing import NamedTuple

from apiserver.apis.shared.pod.spec import is_finished, is_ready, lasting_containers
from apiserver.cacher.records import Record
from apiserver.codec import json
from apiserver.context import Context
from apiserver.controllers.cluster import Key, is_deleting, key_of, record_key, reference_to
from apiserver.controllers.controller import Controller
from apiserver.controllers.workloads.owning import PODS, controlled_by, digest, label
from apiserver.meta import Object
from apiserver.meta.addresses import family, parse_ip
from apiserver.meta.selectors import from_object

_SLICES, _ENDPOINTS = "endpointslices.discovery.k8s.io", "endpoints"
_SERVICE_NAME = "kubernetes.io/service-name"
_SLICE_MARK = {"endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io"}
_ENDPOINTS_MARK = ("endpoints.kubernetes.io/managed-by", "endpoint-controller")
# Upstream's default.
_SLICE_SIZE = 100


class _Group(NamedTuple):
    """Pods that serve on the same ports, each with its address."""

    family: str
    ports: list[Object]
    members: list[tuple[str, Object]]


def _ports(service: Object, pod: Object) -> list[Object]:
    declared = [port for container in lasting_containers(pod["spec"]) for port in container.get("ports", ())]
    named = {(port.get("name"), port["protocol"]): port["containerPort"] for port in declared}
    found = []
    for port in service["spec"].get("ports", ()):
        target = port["targetPort"]
        if number := target if isinstance(target, int) else named.get((target, port["protocol"])):
            protocols = {name: port[name] for name in ("protocol", "appProtocol") if name in port}
            found.append({"name": port.get("name", ""), "port": number, **protocols})
    return found


def _groups(service: Object, pods: list[Object]) -> list[_Group]:
    groups: dict[bytes, _Group] = {}
    for pod in pods:
        for address in () if is_finished(pod) else pod["status"].get("podIPs", ()):
            if (kind := family(parse_ip(address["ip"]))) in service["spec"]["ipFamilies"]:
                ports = _ports(service, pod)
                group = groups.setdefault(json.encode_sorted([kind, ports]), _Group(kind, ports, []))
                group.members.append((address["ip"], pod))
    return list(groups.values())


def _counts_as_ready(service: Object, pod: Object) -> bool:
    return bool(service["spec"].get("publishNotReadyAddresses")) or (is_ready(pod) and not is_deleting(pod))


def _whereabouts(service: Object, pod: Object) -> Object:
    is_named = pod["spec"].get("subdomain") == service["metadata"]["name"]
    place = {name: pod["spec"][name] for name in ("nodeName", *(["hostname"] * is_named)) if name in pod["spec"]}
    return {**place, "targetRef": {name: value for name, value in reference_to(pod).items() if name != "apiVersion"}}


def _labels(service: Object) -> dict[str, str]:
    headless = {"service.kubernetes.io/headless": ""} if service["spec"].get("clusterIP") == "None" else {}
    return {**service["metadata"].get("labels", {}), **headless}


def _slices(service: Object, groups: list[_Group]) -> list[Object]:
    def endpoint(address: str, pod: Object) -> Object:
        states = {"ready": _counts_as_ready(service, pod), "serving": is_ready(pod), "terminating": is_deleting(pod)}
        return {"addresses": [address], "conditions": states, **_whereabouts(service, pod)}

    namespace, name = key_of(service)
    bare = [kind for kind in service["spec"]["ipFamilies"] if all(group.family != kind for group in groups)]
    labels = {**_labels(service), _SERVICE_NAME: name, **_SLICE_MARK}
    shared = {"namespace": namespace, "labels": labels, "ownerReferences": [controlled_by(service)]}
    slices, numbers = [], dict.fromkeys(service["spec"]["ipFamilies"], 0)
    for group in [*groups, *(_Group(kind, [], []) for kind in bare)]:
        for start in range(0, len(group.members) or 1, _SLICE_SIZE):
            numbers[group.family] += 1
            suffix = digest([service["metadata"]["uid"], group.family, numbers[group.family]], 5)
            endpoints = [endpoint(*member) for member in group.members[start : start + _SLICE_SIZE]]
            listed = {"addressType": group.family, "endpoints": endpoints or None, "ports": group.ports or None}
            slices.append({"metadata": {**shared, "name": f"{name}-{suffix}"}, **listed})
    return slices


def _endpoints(service: Object, groups: list[_Group]) -> Object:
    subsets = []
    for group in groups:
        subset: Object = {}
        for address, pod in group.members if group.family == service["spec"]["ipFamilies"][0] else ():
            if not is_deleting(pod) or _counts_as_ready(service, pod):
                side = "addresses" if _counts_as_ready(service, pod) else "notReadyAddresses"
                subset.setdefault(side, []).append({"ip": address, **_whereabouts(service, pod)})
        subsets += [{**subset, "ports": group.ports}] if subset else []
    namespace, name = key_of(service)
    labels = {**_labels(service), _ENDPOINTS_MARK[0]: _ENDPOINTS_MARK[1]}
    return {"metadata": {"namespace": namespace, "name": name, "labels": labels}, "subsets": subsets}


class Endpoints(Controller):
    resource = "services"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.follows |= {PODS: self._notice_pod, _SLICES: self._notice_slice}

    def notice(self, record: Record) -> None:
        if b'"selector":{' in record.value:
            super().notice(record)

    def _notice_pod(self, record: Record) -> None:
        for service in self.cluster.cached(self.resource, record_key(record)[0]) if record.labels else ():
            self.notice(service)

    def _notice_slice(self, record: Record) -> None:
        if _SLICE_MARK.items() <= record.labels.items() and _SERVICE_NAME in record.labels:
            self.queue((record_key(record)[0], record.labels[_SERVICE_NAME]))

    async def forget(self, key: Key) -> None:
        await self._keep_slices(key, [])
        left = await self.cluster.recent(_ENDPOINTS, key[1], key[0])
        if left and label(left, _ENDPOINTS_MARK[0]) == _ENDPOINTS_MARK[1]:
            await self.cluster.remove(_ENDPOINTS, left)

    async def reconcile(self, obj: Object) -> None:
        if "selector" not in obj["spec"] or "ipFamilies" not in obj["spec"] or is_deleting(obj):
            return
        (namespace, name), selector = key_of(obj), from_object({"matchLabels": obj["spec"]["selector"]})
        groups = _groups(obj, await self.cluster.objects(PODS, namespace, labels=selector))
        await self._keep_slices(key_of(obj), _slices(obj, groups))
        await self._keep(_ENDPOINTS, await self.cluster.recent(_ENDPOINTS, name, namespace), _endpoints(obj, groups))

    async def _keep_slices(self, key: Key, wanted: list[Object]) -> None:
        selector = from_object({"matchLabels": {_SERVICE_NAME: key[1], **_SLICE_MARK}})
        existing = {key_of(each): each for each in await self.cluster.objects(_SLICES, key[0], labels=selector)}
        for each in wanted:
            await self._keep(_SLICES, existing.pop(key_of(each), None), each)
        for each in existing.values():
            await self.cluster.remove(_SLICES, each)

    async def _keep(self, resource: str, existing: Object | None, wanted: Object) -> None:
        if existing:
            metadata = {**existing["metadata"], **wanted["metadata"]}
            await self.cluster.save(resource, existing, {**existing, **wanted, "metadata": metadata})
        else:
            await self.cluster.create(resource, wanted)


CONTROLLERS = (Endpoints,)
