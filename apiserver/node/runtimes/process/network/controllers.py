"""Keeps the network in step with the API: Services as kube-proxy does, the nodes' addresses, and NetworkPolicies."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from apiserver.client.objects import key_of, labels_of
from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.addresses import Address
from apiserver.meta.checks import at
from apiserver.meta.well_known import ENDPOINT_SLICES, SERVICE_NAME_LABEL
from apiserver.node.runtimes.process.network.balancer import Affinity, Balancer
from apiserver.node.runtimes.process.network.cluster import Claim, ClusterNetwork
from apiserver.node.runtimes.process.network.routes import SOCKET_KINDS, Route, Target, ToMachine, usable_addresses
from apiserver.node.runtimes.process.network.slices import Endpoint, by_service, endpoints_of
from apiserver.node.runtimes.process.network.zone import Zone

_API = ("default", "kubernetes")
# It asks kube-proxy to leave a Service to another proxy.
_OTHER_PROXY_LABEL = "service.kubernetes.io/service-proxy-name"
_NODE_PORTS = "with node ports"


class _Owner(NamedTuple):
    """The owner of a claim: a Service or a node."""

    key: Key


def _by_node_ports(service: Object) -> list[str]:
    return [_NODE_PORTS] if any(port.get("nodePort") for port in service["spec"].get("ports", ())) else []


def _node_addresses(node: Object | None) -> list[Address]:
    listed = at(node, "status", "addresses") or ()
    return usable_addresses(each["address"] for each in listed if each["type"] in ("InternalIP", "ExternalIP"))


class ServiceProxy(Controller):
    resource = "services"
    component = "kube-proxy"

    def __init__(self, context: Context, cluster: ClusterNetwork) -> None:
        super().__init__(context)
        self._cluster = cluster
        self._with_node_ports = self.informer.index(_by_node_ports)
        self._slices = self.watch(ENDPOINT_SLICES, self._slice_changed).index(by_service)
        self._nodes = self.watch("nodes", self._node_changed)
        self._affinities: dict[Key, dict[str, Affinity]] = {}

    def start(self) -> None:
        self._cluster.name_server.zone = Zone(self.informers)
        # These may have been deleted while the API server was down.
        for owner in self._cluster.claims:
            if isinstance(owner, _Owner):
                self.queue.add(owner.key)
        super().start()

    async def handle(self, key: Key) -> None:
        """The key is a node's if it has no namespace."""
        namespace, name = key
        if namespace:
            await super().handle(key)
            return
        claim = None
        if node := self._nodes.get(name):
            warn = partial(self.events.warning, node, "FailedToListen")
            claim = Claim({address: {} for address in _node_addresses(node)}, warn)
        await self._cluster.claim(_Owner(key), claim)
        for each in self._with_node_ports.keys(_NODE_PORTS):
            self.queue.add(each)

    async def forget(self, key: Key) -> None:
        self._affinities.pop(key, None)
        await self._cluster.claim(_Owner(key), None)

    async def reconcile(self, obj: Object) -> None:
        spec = obj["spec"]
        cluster_ips = usable_addresses(spec.get("clusterIPs", ()))
        if not cluster_ips or _OTHER_PROXY_LABEL in labels_of(obj):
            await self.forget(key_of(obj))
            return
        balanced = (each.get("ip", "") for each in at(obj, "status", "loadBalancer", "ingress") or ())
        external_ips = usable_addresses([*self._external_ips(spec), *balanced])
        node_ips = self._all_node_addresses() if _by_node_ports(obj) else []
        routes: dict[Address, dict[Target, Route]] = {address: {} for address in (*cluster_ips, *external_ips)}
        for port in spec.get("ports", ()):
            if port["protocol"] not in SOCKET_KINDS:
                self.events.warning(obj, "Unsupported", f"the process runtime carries no {port['protocol']} traffic")
                continue
            outside = [(address, port["port"]) for address in external_ips]
            outside += [(address, port["nodePort"]) for address in node_ips if port.get("nodePort")]
            for cluster_ip in cluster_ips:
                for target, route in self._routes(obj, port, cluster_ip, outside):
                    routes.setdefault(target.address, {})[target] = route
        warn = partial(self.events.warning, obj, "FailedToListen")
        await self._cluster.claim(_Owner(key_of(obj)), Claim(routes, warn))

    def _external_ips(self, spec: Object) -> list[str]:
        release = self.context.release
        # The gate that switches them off is new in 1.36.
        return spec.get("externalIPs", []) if release.minor < 36 or release.has("AllowServiceExternalIPs") else []

    def _routes(
        self, service: Object, port: Object, cluster_ip: Address, outside: list[tuple[Address, int]]
    ) -> Iterator[tuple[Target, Route]]:
        """For one port, in the IP family of `cluster_ip`. With no endpoint there are none, so the kernel refuses."""
        front = Target(cluster_ip, port["port"], port["protocol"])
        if key_of(service) == _API:
            if front.protocol == "TCP":
                yield front, ToMachine(*self.context.machines.api_address)
            return
        endpoints = self._endpoints(service, port, cluster_ip.version)
        if not endpoints:
            return
        affinities = self._affinities.setdefault(key_of(service), {})
        affinity = affinities.setdefault(str(front), Affinity(self.clock))
        affinity.seconds = at(service, "spec", "sessionAffinityConfig", "clientIP", "timeoutSeconds") or 0
        stays_on_node = service["spec"].get("internalTrafficPolicy") == "Local"
        yield front, Balancer(self._cluster, endpoints, affinity, stays_on_node)
        # Traffic from pods reaches every endpoint this way, whatever the externalTrafficPolicy.
        anywhere = Balancer(self._cluster, endpoints, affinity)
        for address, number in outside:
            if address.version == cluster_ip.version:
                yield Target(address, number, front.protocol), anywhere

    def _endpoints(self, service: Object, port: Object, ip_version: int) -> dict[Target, Endpoint]:
        """A slice's port is matched by its name, and has the number that a named `targetPort` stands for."""
        return {
            Target(endpoint.address, offered["port"], port["protocol"]): endpoint
            for endpoint_slice in self._slices.objects("/".join(key_of(service)))
            for endpoint in endpoints_of(endpoint_slice)
            if endpoint.address.version == ip_version and (endpoint.is_ready or endpoint.is_draining)
            for offered in endpoint.ports
            if (offered.get("name", ""), offered.get("protocol")) == (port.get("name", ""), port["protocol"])
        }

    def _all_node_addresses(self) -> list[Address]:
        return [address for node in self._nodes.objects() for address in _node_addresses(node)]

    def _slice_changed(self, old: Object | None, new: Object | None) -> None:
        for endpoint_slice in filter(None, (old, new)):
            if name := labels_of(endpoint_slice).get(SERVICE_NAME_LABEL):
                self.queue.add((endpoint_slice["metadata"]["namespace"], name))

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        if _node_addresses(old) != _node_addresses(new) and (node := new or old):
            self.queue.add(key_of(node))


class NetworkPolicyWarnings(Controller):
    resource = "networkpolicies.networking.k8s.io"
    component = "pod-network"

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if new and (old is None or old["spec"] != new["spec"]):
            self.queue.add(key_of(new))

    async def reconcile(self, obj: Object) -> None:
        message = "the process runtime does not enforce NetworkPolicies: every pod reaches every other"
        self.events.warning(obj, "NotEnforced", message)
