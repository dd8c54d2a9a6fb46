"""A node, and the sum of what is on it."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

from apiserver.apis.shared.pod import usage
from apiserver.client.objects import labels_of
from apiserver.client.protocols import Key
from apiserver.meta import Object
from apiserver.scheduler.pod_info import HostPort, PodInfo, Resources, in_units


class NodeInfo:
    """It exists for as long as either the Node or a pod that names it does. Without the Node, `node` is empty."""

    def __init__(self, name: str) -> None:
        self.name = name
        # Of equally good nodes the first by name wins, with node-9 before node-10.
        self.order = (len(name), name)
        self.node: Object = {}
        self.labels: dict[str, str] = {}
        self.allocatable: Resources = {}
        self.pods: dict[Key, PodInfo] = {}
        # Pods for which others have been preempted here. Their room is kept from pods of no higher priority.
        self.nominees: dict[Key, PodInfo] = {}
        self.requested: Counter[str] = Counter()
        self.nominal: Counter[str] = Counter()
        self.ports: Counter[HostPort] = Counter()
        # The snapshot's generation at the last change that bears on whether a pod fits here, or on its score.
        self.fit_changed_at = 0

    def set_node(self, node: Object) -> None:
        self.node = node
        self.labels = labels_of(node) if node else {}
        self.allocatable = in_units(usage.amounts(node["status"].get("allocatable"))) if node else {}

    def add(self, pod: PodInfo) -> None:
        self.pods[pod.key] = pod
        self._count(pod, 1)

    def remove(self, pod: PodInfo) -> None:
        del self.pods[pod.key]
        self._count(pod, -1)

    def nominees_ahead_of(self, pod: PodInfo) -> list[PodInfo]:
        return [nominee for nominee in self.nominees.values() if nominee.priority >= pod.priority]

    def _count(self, pod: PodInfo, step: int) -> None:
        for name, units in pod.requests.items():
            self.requested[name] += step * units
        for name, units in pod.nominal.items():
            self.nominal[name] += step * units
        for port in pod.ports:
            adjust(self.ports, port, step)


def adjust(counts: Counter[Any], key: Hashable, step: int) -> None:
    """Changes a count, and keeps no zeros."""
    counts[key] += step
    if not counts[key]:
        del counts[key]
