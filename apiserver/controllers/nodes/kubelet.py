"""Reports on the pods of simulated nodes as a kubelet would, and finishes their deletion."""

import ipaddress

from apiserver.apis.shared.pod.spec import UNFINISHED, is_finished
from apiserver.cacher.records import Record
from apiserver.context import Context
from apiserver.controllers.cluster import is_deleting, key_of, record_key
from apiserver.controllers.controller import Controller
from apiserver.controllers.nodes.fleet import SIMULATED, Fleet
from apiserver.controllers.nodes.pod_states import Moment, Script, script_of
from apiserver.meta import Object

# For a node that a test has made without a range of its own.
_SHARED_RANGE = "10.127.0.0/16"
_LOOPBACK = "127.0.0.1"


class Kubelet(Controller):
    resource, field_manager = "pods", "kubelet"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.follows["nodes"] = self._notice_node
        # By range, how many addresses to pass over, so that one which was just given up is not given out again.
        self._given: dict[str, int] = {}

    def notice(self, record: Record) -> None:
        if b'"nodeName":"' in record.value:
            super().notice(record)

    def _notice_node(self, record: Record) -> None:
        if SIMULATED in record.labels:
            for pod in self.cluster.cached(self.resource, fields=f"spec.nodeName={record_key(record)[1]}"):
                self.notice(pod)

    async def reconcile(self, obj: Object) -> None:
        node = await self.cluster.recent("nodes", obj["spec"].get("nodeName", ""))
        if not node or SIMULATED not in node["metadata"].get("labels", {}):
            return
        if not is_finished(obj):
            try:
                script = Script("run", 0, 0) if is_deleting(obj) else script_of(obj)
            except ValueError as error:
                waiting = {**obj["status"], "reason": "InvalidAnnotation", "message": str(error)}
                await self.cluster.set_status(self.resource, obj, waiting)
                await self.cluster.warn(obj, "Failed", str(error))
                return
            moment = Moment(obj, script, self.clock.now())
            status = {**moment.status(), "reason": "", "message": "", **await self._addresses(obj, node)}
            obj = await self.cluster.set_status(self.resource, obj, status)
            if moment.changes_in is not None:
                self.queue_after(key_of(obj), moment.changes_in)
        if obj["metadata"].get("deletionGracePeriodSeconds"):
            await self.cluster.remove(self.resource, obj, grace_seconds=0)

    async def _addresses(self, pod: Object, node: Object) -> Object:
        if "podIP" in pod["status"] or is_deleting(pod):
            return {}
        internal = (each["address"] for each in node["status"].get("addresses", ()) if each["type"] == "InternalIP")
        host = next(internal, _LOOPBACK)
        own = (
            host
            if pod["spec"].get("hostNetwork")
            else await self._free_address(node["spec"].get("podCIDR", _SHARED_RANGE))
        )
        return {"hostIP": host, "hostIPs": [{"ip": host}], **({"podIP": own, "podIPs": [{"ip": own}]} if own else {})}

    async def _free_address(self, cidr: str) -> str:
        network, start = ipaddress.ip_network(cidr, strict=False), self._given.get(cidr, 0)
        usable = min(network.num_addresses - 3, 2**16)
        for given in range(start, start + usable):
            address = str(network[2 + given % usable])
            if not await self.cluster.records(self.resource, fields=f"status.podIP={address},{UNFINISHED}"):
                self._given[cidr] = given + 1
                return address
        return ""


CONTROLLERS = (Fleet, Kubelet)
