"""Whether a node has the resources and the host ports that a pod asks for, and how much it would have left."""

from collections.abc import Collection

from apiserver.apis.shared.pod.usage import CPU_AND_MEMORY
from apiserver.scheduler.framework import MAX_SCORE, Change, Plugin, Rejection
from apiserver.scheduler.node_info import NodeInfo
from apiserver.scheduler.pod_info import ANY_ADDRESS, HostPort, PodInfo

_PORT_TAKEN = Rejection(("node(s) didn't have free ports for the requested pod ports",), Change.POD_REMOVED, True)


class NodePorts(Plugin):
    def __init__(self, pod: PodInfo) -> None:
        self._pod = pod
        self._addresses: dict[tuple[str, int], set[str]] = {}
        for port in pod.ports:
            self._addresses.setdefault((port.protocol, port.number), set()).add(port.address)
        self.signature = pod.ports

    def filter(self, node: NodeInfo) -> Rejection | None:
        promised = [port for nominee in node.nominees_ahead_of(self._pod) for port in nominee.ports]
        return _PORT_TAKEN if any(map(self._collides, (*node.ports, *promised))) else None

    def _collides(self, taken: HostPort) -> bool:
        addresses = self._addresses.get((taken.protocol, taken.number))
        if not addresses:
            return False
        return taken.address == ANY_ADDRESS or taken.address in addresses or ANY_ADDRESS in addresses


class NodeResourcesFit(Plugin):
    def __init__(self, pod: PodInfo, from_devices: Collection[str] = ()) -> None:
        """`from_devices` are the extended resources that a DeviceClass provides where the node does not."""
        self._pod = pod
        self._from_devices = from_devices
        # The nominal requests are for `score`, which is remembered along with the verdicts.
        self.signature = (pod.priority, *pod.requests.items(), *pod.nominal.values(), *from_devices)

    def filter(self, node: NodeInfo) -> Rejection | None:
        nominees = node.nominees_ahead_of(self._pod)
        reasons = []
        could_ever_fit = True
        if len(node.pods) + len(nominees) >= node.allocatable.get("pods", 0):
            reasons.append("Too many pods")
        for name, asked in self._pod.requests.items():
            allocatable = node.allocatable.get(name, 0)
            if not allocatable and name in self._from_devices:
                continue
            promised = sum(nominee.requests.get(name, 0) for nominee in nominees)
            if asked > allocatable - node.requested[name] - promised:
                reasons.append(f"Insufficient {name}")
                could_ever_fit = could_ever_fit and asked <= allocatable
        return Rejection(tuple(reasons), Change.POD_REMOVED, could_ever_fit) if reasons else None


def score(pod: PodInfo, node: NodeInfo) -> int:
    """The sum of upstream's LeastAllocated and BalancedAllocation, which need no other node to compare with."""
    names = [name for name in CPU_AND_MEMORY if node.allocatable.get(name)]
    return _least_allocated(pod, node, names) + _balance(pod, node, names)


def _least_allocated(pod: PodInfo, node: NodeInfo, names: list[str]) -> int:
    total = 0
    for name in names:
        free = node.allocatable[name] - node.nominal[name] - pod.nominal[name]
        total += MAX_SCORE * max(free, 0) // node.allocatable[name]
    return total // len(names) if names else 0


def _balance(pod: PodInfo, node: NodeInfo, names: list[str]) -> int:
    """Highest where CPU and memory would be used in equal shares. A pod that requests neither has no preference."""
    if pod.requests.keys().isdisjoint(CPU_AND_MEMORY):
        return 0
    shares = [min((node.requested[name] + pod.requests.get(name, 0)) / node.allocatable[name], 1) for name in names]
    deviation = (max(shares) - min(shares)) / 2 if shares else 0
    return int(MAX_SCORE * (1 - deviation))
