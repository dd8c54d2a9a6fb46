"""A pod goes where its volumes are, and a claim that waits for its first consumer gets a volume there."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from apiserver.apis.shared import placement, volume_binding
from apiserver.apis.shared.classes import requested_size, storage_class_of
from apiserver.apis.shared.volume_binding import BIND_COMPLETED, SELECTED_NODE, STORAGE_CLASSES
from apiserver.client.objects import annotated, annotation, controller_of, is_deleting, labels_of
from apiserver.client.protocols import Client, Informers
from apiserver.client.writes import save
from apiserver.codec import json
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.features import Features
from apiserver.meta.quantity import amount
from apiserver.meta.selectors import from_object, matches_labels
from apiserver.meta.well_known import CLAIMS, VOLUMES
from apiserver.scheduler.framework import MAX_SCORE, Candidate, Change, Plugin, Rejection, UnschedulableError
from apiserver.scheduler.limits import refuse_long_node_selector
from apiserver.scheduler.node_info import NodeInfo
from apiserver.scheduler.pod_info import PodInfo
from apiserver.scheduler.snapshot import Snapshot

CSI_DRIVERS = "csidrivers.storage.k8s.io"
CSI_NODES = "csinodes.storage.k8s.io"
CAPACITIES = "csistoragecapacities.storage.k8s.io"
_OUT_OF_REACH = Rejection(("node(s) didn't match PersistentVolume's node affinity",), Change.STORAGE)
_OTHER_ZONE = Rejection(("node(s) had no available volume zone",), Change.STORAGE)
_NO_VOLUME = Rejection(("node(s) didn't find available persistent volumes to bind",), Change.STORAGE)
_NO_CAPACITY = Rejection(("node(s) did not have enough free storage",), Change.STORAGE)
_ZONE_LABELS = (placement.ZONE, placement.REGION)


def _by_class(capacity: Object) -> list[str]:
    return [capacity["storageClassName"]]


class Storage:
    """The claims, the volumes and what drivers say about them."""

    def __init__(self, informers: Informers) -> None:
        self.claims = informers.informer(CLAIMS)
        self.volumes = informers.informer(VOLUMES)
        self.classes = informers.informer(STORAGE_CLASSES)
        self.drivers = informers.informer(CSI_DRIVERS)
        self.csi_nodes = informers.informer(CSI_NODES)
        self.reserved = self.volumes.index(volume_binding.by_claim_ref)
        self.free = self.volumes.index(volume_binding.free_by_class)
        self.capacities = informers.informer(CAPACITIES).index(_by_class)

    def class_of(self, claim: Object) -> Object | None:
        return self.classes.get(storage_class_of(claim) or "")

    def claims_of(self, pod: PodInfo) -> list[Object]:
        """Raises UnschedulableError unless the pod may use them all."""
        ephemeral = {f"{pod.key[1]}-{volume['name']}" for volume in pod.spec["volumes"] if "ephemeral" in volume}
        claims = []
        for name in pod.claims:
            claim = self.claims.get(name, pod.namespace)
            called = f'persistentvolumeclaim "{name}"'
            if claim is None and name in ephemeral:
                raise UnschedulableError(f"waiting for ephemeral volume controller to create the {called}")
            if claim is None:
                raise UnschedulableError(f"{called} not found")
            if claim["status"].get("phase") == "Lost":
                volume_name = claim["spec"].get("volumeName", "")
                raise UnschedulableError(f'{called} bound to non-existent persistentvolume "{volume_name}"')
            if is_deleting(claim):
                raise UnschedulableError(f"{called} is being deleted")
            if name in ephemeral and controller_of(claim).get("uid") != pod.pod["metadata"]["uid"]:
                raise UnschedulableError(volume_binding.not_the_owner(claim, pod.pod))
            claims.append(claim)
        return claims


class _LateClaim:
    """A claim that waits for its first consumer, and the volumes that it could have."""

    def __init__(self, claim: Object, storage_class: Object, storage: Storage, snapshot: Snapshot) -> None:
        self.claim = claim
        self._class = storage_class
        self._selected_node = annotation(claim, SELECTED_NODE)
        # Each of these lists has the best volume first.
        self._anywhere: list[Object] = []
        self._by_node: dict[NodeInfo, list[Object]] = {}
        class_name = storage_class["metadata"]["name"]
        reserved = volume_binding.reserved_volume(storage.reserved.objects(volume_binding.claim_id(claim)), claim)
        if reserved:
            self._offer(reserved, snapshot)
        elif not self._selected_node:
            suitable = (volume for volume in storage.free.objects(class_name) if volume_binding.suits(volume, claim))
            for volume in sorted(suitable, key=volume_binding.waste):
                self._offer(volume, snapshot)
        self._can_provision = not reserved and storage_class["provisioner"] != volume_binding.NO_PROVISIONER
        driver = storage.drivers.get(storage_class["provisioner"])
        self._capacities = storage.capacities.objects(class_name) if at(driver, "spec", "storageCapacity") else None

    @property
    def signature(self) -> bytes | None:
        if self._anywhere or self._by_node or self._capacities is not None:
            return None
        return json.encode([self._can_provision, self._selected_node, self._class.get("allowedTopologies")])

    def volume_at(self, node: NodeInfo, taken: set[str]) -> Object | None:
        best: list[Object] = []
        for volumes in (self._by_node.get(node, []), self._anywhere):
            best += islice((volume for volume in volumes if volume["metadata"]["name"] not in taken), 1)
        return min(best, key=volume_binding.waste, default=None)

    def obstacle_to_provisioning(self, node: NodeInfo) -> Rejection | None:
        if not self._can_provision or self._selected_node not in ("", node.name):
            return _NO_VOLUME
        if not placement.matches_node_selector(volume_binding.allowed_nodes(self._class), node.node):
            return _NO_VOLUME
        if self._capacities is not None and not self.capacity_at(node):
            return _NO_CAPACITY
        return None

    def capacity_at(self, node: NodeInfo) -> Object | None:
        """The first CSIStorageCapacity that has room for it there."""
        return next((each for each in self._capacities or () if self._has_room(each, node)), None)

    def _has_room(self, capacity: Object, node: NodeInfo) -> bool:
        if "nodeTopology" not in capacity or not matches_labels(from_object(capacity["nodeTopology"]), node.labels):
            return False
        largest = capacity.get("maximumVolumeSize") or capacity.get("capacity") or "0"
        return amount(largest) >= requested_size(self.claim)

    def _offer(self, volume: Object, snapshot: Snapshot) -> None:
        affinity = _affinity(volume)
        if affinity is None:
            self._anywhere.append(volume)
            return
        refuse_long_node_selector(affinity, len(snapshot.nodes))
        for node in _nodes_selected_by(affinity, snapshot):
            self._by_node.setdefault(node, []).append(volume)


class VolumeBinding(Plugin):
    """It is upstream's VolumeZone too."""

    def __init__(self, claims: list[Object], storage: Storage, snapshot: Snapshot, features: Features) -> None:
        self._bound: list[Object] = []
        self._late: list[_LateClaim] = []
        # The smallest claim chooses first, so that it does not take the only volume that a larger one could.
        for claim in sorted(claims, key=requested_size):
            volume_name = claim["spec"].get("volumeName")
            storage_class = storage.class_of(claim)
            is_bound = annotation(claim, BIND_COMPLETED) or claim["status"].get("phase") == "Bound"
            if is_bound:
                # A claim that a test has marked as Bound may have no volume. It then ties the pod to no node.
                if volume := storage.volumes.get(volume_name or ""):
                    refuse_long_node_selector(_affinity(volume), len(snapshot.nodes))
                    self._bound.append(volume)
            elif storage_class and volume_binding.waits_for_consumer(storage_class) and not volume_name:
                self._late.append(_LateClaim(claim, storage_class, storage, snapshot))
            else:
                raise UnschedulableError("pod has unbound immediate PersistentVolumeClaims")
        late = tuple(claim.signature for claim in self._late)
        bound = json.encode([(_affinity(volume), _zones(volume)) for volume in self._bound])
        self.signature = None if None in late else (bound, late)
        self.weight = 1 if None in late and features.has("StorageCapacityScoring") else 0

    def filter(self, node: NodeInfo) -> Rejection | None:
        if not all(placement.matches_node_selector(_affinity(volume), node.node) for volume in self._bound):
            return _OUT_OF_REACH
        for late, volume in self._choices(node):
            if volume is None and (obstacle := late.obstacle_to_provisioning(node)):
                return obstacle
        return None if all(_is_in_zone(volume, node) for volume in self._bound) else _OTHER_ZONE

    def score(self, node: NodeInfo) -> int:
        """Higher where the claims leave more free: of existing volumes, or else of a driver's capacity."""
        choices = list(self._choices(node))
        has_volumes = any(volume for _, volume in choices)
        requested: Counter[str | None] = Counter()
        offered: Counter[str | None] = Counter()
        for late, volume in choices:
            class_name = storage_class_of(late.claim)
            if volume:
                offered[class_name] += int(amount(at(volume, "spec", "capacity", "storage") or "0"))
            elif not has_volumes and (capacity := late.capacity_at(node)):
                offered[class_name] = int(amount(capacity.get("capacity") or "0"))
            else:
                continue
            requested[class_name] += int(requested_size(late.claim))
        free = [max(1 - requested[name] / size, 0) if size else 0 for name, size in offered.items()]
        return round(MAX_SCORE * sum(free) / len(free)) if free else 0

    def scores(self, candidates: Sequence[Candidate]) -> list[int]:
        return [self.score(candidate.node) for candidate in candidates]

    async def reserve(self, node: NodeInfo, client: Client) -> bool:
        """The volume binder does the rest, and the pod is tried again when its claims change."""
        for late, volume in list(self._choices(node)):
            if volume:
                await save(client, VOLUMES, volume, volume_binding.tied_to(volume, late.claim))
            else:
                await save(client, CLAIMS, late.claim, annotated(late.claim, {SELECTED_NODE: node.name}))
        return not self._late

    def _choices(self, node: NodeInfo) -> Iterator[tuple[_LateClaim, Object | None]]:
        taken: set[str] = set()
        for late in self._late:
            volume = late.volume_at(node, taken)
            if volume:
                taken.add(volume["metadata"]["name"])
            yield late, volume


def _affinity(volume: Object) -> Object | None:
    affinity: Object | None = at(volume, "spec", "nodeAffinity", "required")
    return affinity


def _nodes_selected_by(selector: Object, snapshot: Snapshot) -> set[NodeInfo]:
    return {
        node
        for term in selector["nodeSelectorTerms"]
        for node in snapshot.nodes_that_may_match(from_object(term))
        if placement.matches_node_term(term, node.node)
    }


def _zones(volume: Object) -> dict[str, list[str]]:
    """The older way to say where a volume is: labels, with "__" between several zones."""
    labels = labels_of(volume)
    return {key: labels[key].split("__") for key in _ZONE_LABELS if key in labels}


def _is_in_zone(volume: Object, node: NodeInfo) -> bool:
    if node.labels.keys().isdisjoint(_ZONE_LABELS):
        return True
    return all(node.labels.get(key) in zones for key, zones in _zones(volume).items())
