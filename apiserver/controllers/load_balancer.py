"""Gives LoadBalancer Services and Ingresses an address, as a cloud would. Nothing listens there.

A status that already has an address is never written, so a controller under test keeps the last word.
"""

from apiserver.client.objects import is_deleting, key_of
from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object

# From the range that RFC 5737 keeps for documentation. All Ingresses share one, as they do behind one proxy.
_INGRESS_ADDRESS = "192.0.2.1"
_SERVICE_ADDRESSES = tuple(f"192.0.2.{number}" for number in range(2, 255))


def _by_address(obj: Object) -> list[str]:
    return [entry.get("ip", "") for entry in obj["status"]["loadBalancer"].get("ingress", ())]


def _lacks_address(obj: Object) -> bool:
    return "ingress" not in obj["status"]["loadBalancer"] and not is_deleting(obj)


def _with_address(obj: Object, address: str) -> Object:
    return {**obj["status"], "loadBalancer": {"ingress": [{"ip": address}]}}


class ServiceLoadBalancer(Controller):
    resource = "services"
    component = "service-controller"
    field_manager = "cloud-controller-manager"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._by_address = self.informer.index(_by_address)
        self._refused: set[Key] = set()
        # A write that failed may yet be stored, until the Service changes. So long its address is nobody else's.
        self._promised: dict[Key, str] = {}

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if new and new["spec"].get("type") == "LoadBalancer":
            self.queue.add(key_of(new))
        was_promised = bool(old and self._promised.pop(key_of(old), ""))
        if was_promised or (old and _by_address(old)):
            while self._refused:
                self.queue.add(self._refused.pop())

    async def reconcile(self, obj: Object) -> None:
        spec = obj["spec"]
        # A class asks for another implementation than the cloud's own.
        if spec.get("type") != "LoadBalancer" or "loadBalancerClass" in spec or not _lacks_address(obj):
            return
        self.events.normal(obj, "EnsuringLoadBalancer", "Ensuring load balancer")
        key = key_of(obj)
        taken = {address for holder, address in self._promised.items() if holder != key}
        free = [each for each in _SERVICE_ADDRESSES if not self._by_address.keys(each) and each not in taken]
        wanted = spec.get("loadBalancerIP") or self._promised.get(key) or next(iter(free), "")
        if wanted in free:
            self._promised[key] = wanted
            await self.client.update_status(self.resource, obj, _with_address(obj, wanted))
            self.events.normal(obj, "EnsuredLoadBalancer", "Ensured load balancer")
        else:
            self._refused.add(key)
            why = f"{wanted} is not a free address" if wanted else "there is no free address"
            self.events.warning(obj, "SyncLoadBalancerFailed", f"Error syncing load balancer: {why} in 192.0.2.0/24")


class IngressLoadBalancer(Controller):
    resource = "ingresses.networking.k8s.io"
    component = "ingress-controller"
    field_manager = "cloud-controller-manager"

    async def reconcile(self, obj: Object) -> None:
        if _lacks_address(obj):
            await self.client.update_status(self.resource, obj, _with_address(obj, _INGRESS_ADDRESS))


CONTROLLERS = (ServiceLoadBalancer, IngressLoadBalancer)
