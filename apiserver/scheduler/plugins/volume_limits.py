"""How many may use a volume, and how many volumes a node may have."""

from collections.abc import Iterable

from apiserver.client.objects import key_of
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.features import Features
from apiserver.scheduler.framework import Change, Plugin, Rejection
from apiserver.scheduler.node_info import NodeInfo
from apiserver.scheduler.plugins.volume_binding import Storage
from apiserver.scheduler.pod_info import PodInfo
from apiserver.scheduler.snapshot import Snapshot

_IN_USE = Rejection(
    (
        "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
        "already in-use by another pod",
    ),
    Change.POD_REMOVED,
    True,
)
_TOO_MANY = Rejection(("node(s) exceed max volume count",), Change.POD_REMOVED | Change.STORAGE, True)


class VolumeRestrictions(Plugin):
    """A ReadWriteOncePod claim serves one pod in the whole cluster."""

    def __init__(self, claims: list[Object], snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._exclusive = [key_of(claim) for claim in claims if "ReadWriteOncePod" in claim["spec"]["accessModes"]]
        self.signature = tuple(key for key in self._exclusive if snapshot.claim_users[key])

    def filter(self, node: NodeInfo) -> Rejection | None:
        return _IN_USE if self._is_in_use() else None

    def _is_in_use(self) -> bool:
        return any(self._snapshot.claim_users[key] for key in self._exclusive)


class NodeVolumeLimits(Plugin):
    """The number of volumes that a CSINode says each of its drivers can attach.

    A CSIDriver may also demand that the CSINode has it at all.
    """

    def __init__(self, pod: PodInfo, storage: Storage, features: Features) -> None:
        self._storage = storage
        self._wanted = self._by_driver([pod])
        self._demanded = (
            list(filter(self._must_be_installed, self._wanted)) if features.has("VolumeLimitScaling") else []
        )
        self.signature = None if self._wanted and storage.csi_nodes.keys() else tuple(self._demanded)

    def filter(self, node: NodeInfo) -> Rejection | None:
        drivers = at(self._storage.csi_nodes.get(node.name), "spec", "drivers") or ()
        for name in self._demanded:
            if all(driver["name"] != name for driver in drivers):
                return Rejection((f"{name} CSI driver is not installed on the node",), Change.STORAGE)
        for driver in drivers:
            most = at(driver, "allocatable", "count")
            if most is not None and driver["name"] in self._wanted:
                attached = self._by_driver(node.pods.values()).get(driver["name"], set())
                if len(attached | self._wanted[driver["name"]]) > max(most, len(attached)):
                    return _TOO_MANY
        return None

    def _must_be_installed(self, driver: str) -> bool:
        return bool(at(self._storage.drivers.get(driver), "spec", "preventPodSchedulingIfMissing"))

    def _by_driver(self, pods: Iterable[PodInfo]) -> dict[str, set[tuple[str, str]]]:
        found: dict[str, set[tuple[str, str]]] = {}
        for pod in pods:
            for name in pod.claims:
                claim = self._storage.claims.get(name, pod.namespace)
                if claim and (driver := self._driver_of(claim)):
                    found.setdefault(driver, set()).add(key_of(claim))
        return found

    def _driver_of(self, claim: Object) -> str | None:
        volume = self._storage.volumes.get(claim["spec"].get("volumeName", ""))
        driver: str | None = at(volume, "spec", "csi", "driver")
        return driver or at(self._storage.class_of(claim), "provisioner")
