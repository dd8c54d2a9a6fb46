"""The cluster's DNS records, read from the informers. See the Kubernetes DNS specification, and CoreDNS' plugin."""

from collections.abc import Iterator
from ipaddress import ip_address
from typing import NamedTuple

from apiserver.client.objects import key_of
from apiserver.client.protocols import Informers
from apiserver.meta import Object
from apiserver.meta.addresses import Address, parse_ip
from apiserver.meta.well_known import ENDPOINT_SLICES
from apiserver.node.downward import CLUSTER_DOMAIN
from apiserver.node.runtimes.process.network.routes import usable_addresses
from apiserver.node.runtimes.process.network.slices import Endpoint, by_service, endpoints_of

_SPECIFICATION = "1.1.0"
_DOMAIN = CLUSTER_DOMAIN.split(".")
_TOTAL_WEIGHT = 100


class Record(NamedTuple):
    type: str
    # As in a zone file.
    text: str


class _Host(NamedTuple):
    """An address behind a Service's name, with the name by which an SRV record points to it."""

    name: str
    address: Address
    ports: list[Object]


def _by_cluster_ip(service: Object) -> list[str]:
    return [str(address) for address in usable_addresses(service["spec"].get("clusterIPs", ()))]


def _by_ready_address(endpoint_slice: Object) -> set[str]:
    return {str(endpoint.address) for endpoint in endpoints_of(endpoint_slice) if endpoint.is_ready}


class Zone:
    def __init__(self, informers: Informers) -> None:
        self._namespaces = informers.informer("namespaces")
        self._services = informers.informer("services")
        self._services_by_address = self._services.index(_by_cluster_ip)
        slices = informers.informer(ENDPOINT_SLICES)
        self._slices = slices.index(by_service)
        self._slices_by_address = slices.index(_by_ready_address)

    def records(self, labels: list[str]) -> list[Record] | None:
        """Of every type, for a name in lower case. None if there is no such name."""
        if labels[-1:] == ["arpa"]:
            return self._pointers(labels)
        if labels[-len(_DOMAIN) :] != _DOMAIN:
            return None
        match labels[: -len(_DOMAIN)]:
            case [] | ["svc" | "pod"]:
                return []
            case ["dns-version"]:
                return [Record("TXT", _SPECIFICATION)]
            case [namespace, "svc" | "pod"] if self._namespaces.get(namespace):
                return []
            case [dashed, namespace, "pod"] if self._namespaces.get(namespace):
                address = parse_ip(dashed.replace("-", ".")) or parse_ip(dashed.replace("-", ":"))
                return [_address_record(address)] if address else None
            case [*prefix, name, namespace, "svc"] if service := self._services.get(name, namespace):
                return self._service_records(service, prefix) or None
        return None

    def _service_records(self, service: Object, prefix: list[str]) -> list[Record]:
        spec = service["spec"]
        if spec.get("type") == "ExternalName":
            return [] if prefix else [Record("CNAME", f"{spec['externalName'].removesuffix('.')}.")]
        name = _name_of(*key_of(service))
        hosts = [_Host(name, each, spec.get("ports", [])) for each in usable_addresses(spec.get("clusterIPs", ()))]
        if not hosts or len(prefix) == 1:
            hosts = [_Host(f"{_hostname(each)}.{name}", each.address, each.ports) for each in self._ready(service)]
        match prefix:
            case []:
                pass
            case [hostname]:
                hosts = [host for host in hosts if host.name == f"{hostname}.{name}"]
            case [_, _]:
                hosts = [
                    host._replace(ports=[each for each in host.ports if _labels(each) == prefix]) for host in hosts
                ]
                hosts = [host for host in hosts if host.ports]
            case _:
                hosts = []
        targets = dict.fromkeys((port["port"], host.name) for host in hosts for port in host.ports)
        weight = max(_TOTAL_WEIGHT // max(len(targets), 1), 1)
        servers = [Record("SRV", f"0 {weight} {port} {target}") for port, target in targets]
        return [*(_address_record(host.address) for host in hosts), *servers]

    def _ready(self, service: Object) -> Iterator[Endpoint]:
        """With `publishNotReadyAddresses`, the slices say that every endpoint is ready."""
        for endpoint_slice in self._slices.objects("/".join(key_of(service))):
            yield from (endpoint for endpoint in endpoints_of(endpoint_slice) if endpoint.is_ready)

    def _pointers(self, labels: list[str]) -> list[Record] | None:
        address = _reversed_address(labels)
        if address is None:
            return None
        names = [_name_of(*key) for key in self._services_by_address.keys(str(address))]
        for endpoint_slice in self._slices_by_address.objects(str(address)) if not names else ():
            for service in by_service(endpoint_slice):
                holders = (each for each in endpoints_of(endpoint_slice) if each.address == address and each.is_ready)
                names += [f"{_hostname(each)}.{_name_of(*service.split('/'))}" for each in holders]
        return [Record("PTR", name) for name in names] or None


def _name_of(namespace: str, service: str) -> str:
    return f"{service}.{namespace}.svc.{CLUSTER_DOMAIN}."


def _hostname(endpoint: Endpoint) -> str:
    return endpoint.hostname or str(endpoint.address).replace(".", "-").replace(":", "-")


def _labels(port: Object) -> list[str]:
    return [f"_{port.get('name', '')}", f"_{port.get('protocol', 'TCP').lower()}"]


def _address_record(address: Address) -> Record:
    return Record("A" if address.version == 4 else "AAAA", str(address))


def _reversed_address(labels: list[str]) -> Address | None:
    digits = labels[-3::-1]
    try:
        address = ip_address(".".join(digits) if labels[-2:-1] == ["in-addr"] else bytes.fromhex("".join(digits)))
    except ValueError:
        return None
    return address if address.reverse_pointer.split(".") == labels else None
