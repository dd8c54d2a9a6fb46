"""Makes the simulated nodes, and keeps each one's Lease fresh, as the real controller manager expects."""

import ipaddress

from apiserver.apis.shared.pod.spec import condition
from apiserver.cacher.records import Record
from apiserver.controllers.cluster import Key, key_of
from apiserver.controllers.controller import Controller
from apiserver.controllers.election import LEASES
from apiserver.meta import Object
from apiserver.meta.times import micro_timestamp, timestamp
from apiserver.registry.seeds import seed

# Pods run on every node that has this label, whoever made it.
SIMULATED = "apiserver.test/simulated"
_LEASE_NAMESPACE = "kube-node-lease"
# The kubelet's figures.
_LEASE_SECONDS, _RENEW_SECONDS = 40, 10
_ROOM = {"cpu": "32", "ephemeral-storage": "1Ti", "memory": "128Gi", "pods": "110"}
_FIRST_NODE, _FIRST_POD = ipaddress.IPv4Address("172.18.0.1"), ipaddress.IPv4Address("10.128.0.0")
_NOT_READY = "node.kubernetes.io/not-ready"
_HEALTH = (
    ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID"),
    ("Ready", "True", "KubeletReady"),
)


def _healthy(now: str) -> list[Object]:
    times = {"lastHeartbeatTime": now, "lastTransitionTime": now}
    return [{"type": type_, "status": status, **times, "reason": reason} for type_, status, reason in _HEALTH]


def _node(number: int, now: str) -> Object:
    name, pods = f"node-{number}", f"{_FIRST_POD + 256 * number}/24"
    labels = {
        SIMULATED: "true",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
    }
    unknown = ("machineID", "systemUUID", "bootID", "kernelVersion", "osImage", "kubeProxyVersion")
    system = {"containerRuntimeVersion": "simulated://1", "kubeletVersion": "v1.34.3", "operatingSystem": "linux"}
    status = {
        "capacity": _ROOM,
        "allocatable": _ROOM,
        "conditions": _healthy(now),
        "addresses": [
            {"type": "InternalIP", "address": str(_FIRST_NODE + number)},
            {"type": "Hostname", "address": name},
        ],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 0}},
        "nodeInfo": {**dict.fromkeys(unknown, ""), **system, "architecture": "amd64"},
    }
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": {"podCIDR": pods, "podCIDRs": [pods]},
        "status": status,
    }


class Fleet(Controller):
    resource, field_manager = "nodes", "kubelet"

    async def prepare(self) -> None:
        now, numbers = timestamp(self.clock.now()), range(1, self.context.config.nodes + 1)
        await seed(self.cluster.registry, ((self.resource, _node(number, now)) for number in numbers))

    def notice(self, record: Record) -> None:
        if SIMULATED in record.labels:
            super().notice(record)

    async def forget(self, key: Key) -> None:
        for pod in await self.cluster.objects("pods", fields=f"spec.nodeName={key[1]}"):
            await self.cluster.remove("pods", pod, grace_seconds=0)

    async def reconcile(self, obj: Object) -> None:
        if SIMULATED not in obj["metadata"].get("labels", {}):
            return
        # A test's own verdict on a node stands. Unknown is the controller manager's, on a Lease that ran out.
        if condition(obj, "Ready").get("status", "Unknown") == "Unknown":
            status = {"capacity": _ROOM, "allocatable": _ROOM, **obj["status"]}
            healthy = _healthy(timestamp(self.clock.now()))
            obj = await self.cluster.set_status(self.resource, obj, {**status, "conditions": healthy})
        taints = obj["spec"].get("taints", [])
        if condition(obj, "Ready")["status"] == "True" and any(taint["key"] == _NOT_READY for taint in taints):
            rest = [taint for taint in taints if taint["key"] != _NOT_READY]
            await self.cluster.update(self.resource, {**obj, "spec": {**obj["spec"], "taints": rest}})
        await self._renew(obj)
        self.queue_after(key_of(obj), _RENEW_SECONDS)

    async def _renew(self, node: Object) -> None:
        name = node["metadata"]["name"]
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]}
        metadata = {"namespace": _LEASE_NAMESPACE, "name": name, "ownerReferences": [owner]}
        spec = {
            "holderIdentity": name,
            "leaseDurationSeconds": _LEASE_SECONDS,
            "renewTime": micro_timestamp(self.clock.now()),
        }
        if lease := await self.cluster.recent(LEASES, name, _LEASE_NAMESPACE):
            await self.cluster.update(LEASES, {"metadata": {**lease["metadata"], **metadata}, "spec": spec})
        else:
            await self.cluster.create(LEASES, {"metadata": metadata, "spec": spec})
