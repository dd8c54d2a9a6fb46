"""Devices: a pod goes where its ResourceClaims are allocated, or can be."""

from apiserver.apis.shared import resource_claims
from apiserver.apis.shared.placement import matches_node_selector
from apiserver.apis.shared.resource_claims import DELETE_PROTECTION, MOST_RESERVATIONS, RESOURCE_CLAIMS
from apiserver.client.objects import controller_of, is_deleting, with_metadata
from apiserver.client.protocols import Client, Informers
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.well_known import RESOURCE_SLICES
from apiserver.scheduler.allocator import Allocator, Device, SearchTooLongError, SelectorError, device_id, ways_to_meet
from apiserver.scheduler.framework import Change, NotReadyError, Plugin, Rejection, SchedulingError, UnschedulableError
from apiserver.scheduler.node_info import NodeInfo
from apiserver.scheduler.pod_info import PodInfo

DEVICE_CLASSES = "deviceclasses.resource.k8s.io"
_ELSEWHERE = Rejection(("resourceclaim not available on the node",), Change.DEVICES)
_NO_DEVICES = Rejection(("cannot allocate all claims",), Change.DEVICES)
_TIMED_OUT = Rejection(("timed out trying to allocate devices",), Change.DEVICES)


def allocated_devices(claim: Object) -> list[str]:
    """A device that is held for admin access stays free for others."""
    results = at(claim, "status", "allocation", "devices", "results") or ()
    return [device_id(each["driver"], each["pool"], each["device"]) for each in results if not each.get("adminAccess")]


def _by_node(resource_slice: Object) -> list[str]:
    """A slice that several nodes can reach is under ""."""
    return [resource_slice["spec"].get("nodeName", "")]


def _by_pool(resource_slice: Object) -> list[str]:
    return [f"{resource_slice['spec']['driver']} {resource_slice['spec']['pool']['name']}"]


class Inventory:
    """The claims, the classes and the devices that there are."""

    def __init__(self, informers: Informers) -> None:
        self.claims = informers.informer(RESOURCE_CLAIMS)
        self.classes = informers.informer(DEVICE_CLASSES)
        self._holders = self.claims.index(allocated_devices)
        self._slices = informers.informer(RESOURCE_SLICES)
        self._slices_by_node = self._slices.index(_by_node)
        self._slices_by_pool = self._slices.index(_by_pool)
        # By the name of a slice. It holds for one version of the informer.
        self._devices: dict[str, list[Device]] = {}
        self._version = -1

    def is_taken(self, device: str) -> bool:
        return bool(self._holders.keys(device))

    def devices_at(self, node: NodeInfo) -> list[Device]:
        slices = (*self._slices_by_node.objects(node.name), *self._slices_by_node.objects(""))
        within_reach = [each for each in slices if matches_node_selector(each["spec"].get("nodeSelector"), node.node)]
        return list({device.id: device for each in within_reach for device in self._devices_of(each)}.values())

    def _devices_of(self, resource_slice: Object) -> list[Device]:
        if self._version != self._slices.version:
            self._version = self._slices.version
            self._devices.clear()
        name = resource_slice["metadata"]["name"]
        if name not in self._devices:
            spec = resource_slice["spec"]
            listed = spec.get("devices", ()) if self._is_current(resource_slice) else ()
            self._devices[name] = [
                Device(device_id(spec["driver"], spec["pool"]["name"], each["name"]), spec, each, {}) for each in listed
            ]
        return self._devices[name]

    def _is_current(self, resource_slice: Object) -> bool:
        """While a driver replaces a pool's slices, only those of the newest generation count."""
        pool = self._slices_by_pool.objects(_by_pool(resource_slice)[0])
        newest = max(each["spec"]["pool"]["generation"] for each in pool)
        return bool(resource_slice["spec"]["pool"]["generation"] == newest)


class DynamicResources(Plugin):
    signature = None

    def __init__(self, pod: PodInfo, inventory: Inventory) -> None:
        self._pod = pod.pod
        self._inventory = inventory
        claims = _claims_of(pod, inventory)
        self._allocated = [claim for claim in claims if "allocation" in claim["status"]]
        self._unallocated = [claim for claim in claims if "allocation" not in claim["status"]]
        for claim in self._allocated:
            is_full = len(claim["status"].get("reservedFor", ())) >= MOST_RESERVATIONS
            if is_full and not resource_claims.is_reserved_for(claim, pod.pod):
                raise UnschedulableError("resourceclaim in use")
        self._allocator = Allocator(self._unallocated, self._classes(), inventory.is_taken)
        self._allocations: dict[str, list[Object] | None] = {}
        self._in_the_way: list[Object] = []

    def filter(self, node: NodeInfo) -> Rejection | None:
        for claim in self._allocated:
            if not matches_node_selector(claim["status"]["allocation"].get("nodeSelector"), node.node):
                if claim not in self._in_the_way:
                    self._in_the_way.append(claim)
                return _ELSEWHERE
        try:
            return _NO_DEVICES if self._allocations_at(node) is None else None
        except SearchTooLongError:
            # The pod goes to one of the nodes that were searched in time, if any will do.
            return _TIMED_OUT
        except SelectorError as error:
            raise SchedulingError(f'running "DynamicResources" filter plugin: {error}', Change.DEVICES) from None

    async def reserve(self, node: NodeInfo, client: Client) -> bool:
        for claim, allocation in zip(self._unallocated, self._allocations_at(node) or (), strict=True):
            finalizers = claim["metadata"].get("finalizers", [])
            protected = claim
            if DELETE_PROTECTION not in finalizers:
                changed = with_metadata(claim, finalizers=[*finalizers, DELETE_PROTECTION])
                protected = await client.update(RESOURCE_CLAIMS, changed)
            status = resource_claims.reserved_for({"allocation": allocation}, self._pod)
            await client.update_status(RESOURCE_CLAIMS, protected, status)
        for claim in self._allocated:
            if not resource_claims.is_reserved_for(claim, self._pod):
                status = resource_claims.reserved_for(claim["status"], self._pod)
                await client.update_status(RESOURCE_CLAIMS, claim, status)
        return True

    async def give_way(self, client: Client) -> bool:
        """Deallocates a claim that keeps the pod off a node and that no other pod uses. Returns whether it did."""
        for claim in self._in_the_way:
            users = {each["uid"] for each in claim["status"].get("reservedFor", ())}
            if users <= {self._pod["metadata"]["uid"]}:
                await client.update_status(RESOURCE_CLAIMS, claim, {})
                return True
        return False

    def _allocations_at(self, node: NodeInfo) -> list[Object] | None:
        if node.name not in self._allocations:
            devices = self._inventory.devices_at(node) if self._unallocated else []
            self._allocations[node.name] = self._allocator.allocate(devices, node.name)
        return self._allocations[node.name]

    def _classes(self) -> dict[str, Object]:
        classes = {}
        for claim in self._unallocated:
            for request in claim["spec"]["devices"].get("requests") or ():
                for name, asked in ways_to_meet(request).items():
                    class_name = asked["deviceClassName"]
                    device_class = self._inventory.classes.get(class_name)
                    if device_class is None:
                        reason = f"request {name}: device class {class_name} does not exist"
                        raise UnschedulableError(reason, Change.DEVICES)
                    classes[class_name] = device_class
        return classes


def _claims_of(pod: PodInfo, inventory: Inventory) -> list[Object]:
    generated = {entry["name"] for entry in pod.spec["resourceClaims"] if "resourceClaimTemplateName" in entry}
    claims = {}
    for entry, name in resource_claims.resource_claim_names(pod.pod).items():
        if name == "":
            continue
        claim = inventory.claims.get(name, pod.namespace) if name else None
        if claim is None or is_deleting(claim):
            raise NotReadyError
        if entry in generated and controller_of(claim).get("uid") != pod.pod["metadata"]["uid"]:
            raise NotReadyError
        claims[name] = claim
    return list(claims.values())
