"""Makes the simulated nodes, and keeps each one's Lease fresh, as the node lifecycle controller expects."""

import ipaddress

from apiserver.apis.shared.placement import HOSTNAME, NOT_READY_TAINT
from apiserver.apis.shared.pod.spec import is_ready
from apiserver.catalog.release import Release
from apiserver.client.indexes import by_node
from apiserver.client.objects import key_of, labels_of
from apiserver.client.protocols import Key
from apiserver.client.writes import remove
from apiserver.config import NodeConfig
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.times import micro_timestamp, timestamp
from apiserver.meta.well_known import LEASES, NODE_LEASE_NAMESPACE, SIMULATED

# As a real kubelet's Lease.
_LEASE_SECONDS = 40
_RENEW_SECONDS = 10
_DEFAULT_CAPACITY = {"cpu": "32", "ephemeral-storage": "1Ti", "memory": "128Gi", "pods": "110"}
_FIRST_NODE = ipaddress.IPv4Address("172.18.0.1")
_FIRST_POD = ipaddress.IPv4Address("10.128.0.0")
_HEALTH = (
    ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID"),
    ("Ready", "True", "KubeletReady"),
)


class Fleet(Controller):
    resource = "nodes"
    component = "kubelet"
    field_manager = "kubelet"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._machines = context.machines
        self._pods_by_node = self.informers.informer("pods").index(by_node)
        self._renewed_at: dict[str, float] = {}
        # By node, when it went down. Its Lease is renewed once more with that time, from which its timeout counts.
        self._went_down_at: dict[str, float] = {}
        self.subscriptions.append(self._machines.subscribe_to_outages(self._outage_changed))

    async def prepare(self) -> None:
        if self._machines.has_registered_nodes:
            # As a kubelet does not register again, a deleted node does not come back with a restart of the API server.
            return
        config = self.context.config
        now = self.clock.now()
        is_dual_stack = "," in config.service_cluster_ip_range
        release = self.context.release
        if not config.node_configs:
            nodes = (_node(number, NodeConfig(), now, is_dual_stack, release) for number in range(1, config.nodes + 1))
            await self.client.seed((self.resource, node) for node in nodes)
        # What a user has described is validated, as any new node is.
        for number, described in enumerate(config.node_configs, 1):
            node = _node(number, described, now, is_dual_stack, release)
            if await self.client.get(self.resource, node["metadata"]["name"]) is None:
                await self._untaint(await self.client.create(self.resource, node))
        self._machines.has_registered_nodes = True

    def on_change(self, old: Object | None, new: Object | None) -> None:
        node = new or old
        if node and SIMULATED in labels_of(node):
            self.queue.add(key_of(node))

    async def forget(self, key: Key) -> None:
        _, name = key
        self._renewed_at.pop(name, None)
        for pod in self._pods_by_node.objects(name):
            await remove(self.client, "pods", pod, grace_seconds=0)

    async def reconcile(self, obj: Object) -> None:
        name = obj["metadata"]["name"]
        if SIMULATED not in labels_of(obj):
            return
        if self._machines.is_down(name):
            if name in self._went_down_at:
                await self._renew(obj, self._went_down_at[name])
                self._went_down_at.pop(name, None)
            return
        now = self.clock.now()
        if name not in self._renewed_at or self._renewed_at[name] + _RENEW_SECONDS <= now:
            await self._renew(obj, now)
            self._renewed_at[name] = now
        self.queue.requeue_at(key_of(obj), self._renewed_at.get(name, now) + _RENEW_SECONDS)
        # A Ready condition that a test has set is kept. Unknown comes from an expired Lease, and is ours to repair.
        if condition(obj, "Ready").get("status", "Unknown") == "Unknown":
            room = obj["status"].get("capacity", _DEFAULT_CAPACITY)
            status = {"capacity": room, "allocatable": room, **obj["status"], "conditions": _healthy(now)}
            obj = await self.client.update_status(self.resource, obj, status)
            self.events.normal(obj, "NodeReady", f"Node {name} status is now: NodeReady", host=name)
        await self._untaint(obj)

    def _outage_changed(self, name: str) -> None:
        self._renewed_at.pop(name, None)
        if self._machines.is_down(name):
            self._went_down_at[name] = self.clock.now()
        else:
            self._went_down_at.pop(name, None)
        self.queue.add(("", name))

    async def _untaint(self, node: Object) -> None:
        """Admission taints every new node as not ready, and the controller that would undo it may be off."""
        taints = node["spec"].get("taints", [])
        rest = [taint for taint in taints if taint["key"] != NOT_READY_TAINT]
        if rest != taints and is_ready(node):
            await self.client.update(self.resource, {**node, "spec": {**node["spec"], "taints": rest}})

    async def _renew(self, node: Object, moment: float) -> None:
        name = node["metadata"]["name"]
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]}
        metadata = {"namespace": NODE_LEASE_NAMESPACE, "name": name, "ownerReferences": [owner]}
        spec = {"holderIdentity": name, "leaseDurationSeconds": _LEASE_SECONDS, "renewTime": micro_timestamp(moment)}
        if lease := await self.client.recent(LEASES, name, NODE_LEASE_NAMESPACE):
            await self.client.update(LEASES, {"metadata": {**lease["metadata"], **metadata}, "spec": spec})
        else:
            await self.client.seed([(LEASES, {"metadata": metadata, "spec": spec})])


def _healthy(now: float) -> list[Object]:
    times = {"lastHeartbeatTime": timestamp(now), "lastTransitionTime": timestamp(now)}
    return [{"type": type_, "status": status, **times, "reason": reason} for type_, status, reason in _HEALTH]


def _node(number: int, described: NodeConfig, now: float, is_dual_stack: bool, release: Release) -> Object:
    name = described.name or f"node-{number}"
    labels = {"kubernetes.io/arch": "amd64", HOSTNAME: name, "kubernetes.io/os": "linux", **described.labels}
    ranges = [f"{_FIRST_POD + 256 * number}/24"]
    addresses = [str(_FIRST_NODE + number)]
    if is_dual_stack:
        ranges.append(f"fd00:10:128:{number:x}::/64")
        addresses.append(f"fd00:172:18::{number + 1:x}")
    spec: Object = {"podCIDR": ranges[0], "podCIDRs": ranges}
    if described.taints:
        spec["taints"] = list(described.taints)
    unknown = ("machineID", "systemUUID", "bootID", "kernelVersion", "osImage")
    system = {
        "containerRuntimeVersion": "simulated://1",
        "kubeletVersion": release.git_version,
        "kubeProxyVersion": "" if release.has("DisableNodeKubeProxyVersion") else release.git_version,
        "operatingSystem": labels["kubernetes.io/os"],
        "architecture": labels["kubernetes.io/arch"],
    }
    room = {**_DEFAULT_CAPACITY, **described.capacity}
    status = {
        "capacity": room,
        "allocatable": room,
        "conditions": _healthy(now),
        "addresses": [
            *({"type": "InternalIP", "address": address} for address in addresses),
            {"type": "Hostname", "address": name},
        ],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 0}},
        "nodeInfo": {**dict.fromkeys(unknown, ""), **system},
    }
    return {"metadata": {"name": name, "labels": {SIMULATED: "true", **labels}}, "spec": spec, "status": status}
