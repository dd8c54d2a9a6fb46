"""Endpoints, which EndpointSlices have superseded."""

from collections.abc import Iterable
from itertools import islice

from apiserver.apis.shared.service.validation import named_if_several
from apiserver.meta import Object, addresses, names
from apiserver.meta.checks import all_of, at, each, fields
from apiserver.meta.problems import Problems, missing
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, NONE, Column, Table
from apiserver.registry.validation import Validation

_ADDRESS_LISTS = ("addresses", "notReadyAddresses")
_SHOWN = 3


def abridged(items: Iterable[str], count: int) -> str:
    """The first few of `count` items, and how many more there are."""
    return ",".join(islice(items, _SHOWN)) + (f" + {count - _SHOWN} more..." if count > _SHOWN else "")


def _has_addresses(subset: Object) -> Problems:
    if subset.keys().isdisjoint(_ADDRESS_LISTS):
        yield missing("", "must specify `addresses` or `notReadyAddresses`")


_addresses = each(fields(ip=addresses.routable_ip, hostname=names.dns_label, nodeName=names.dns_subdomain))
_port = fields(
    name=names.dns_label, port=addresses.port_number, protocol=addresses.protocol, appProtocol=names.qualified_name
)
_subset = fields(
    _has_addresses, addresses=_addresses, notReadyAddresses=_addresses, ports=all_of(each(_port), named_if_several)
)
_ENDPOINTS = fields(subsets=each(_subset))


def _endpoints_cell(obj: Object, _: float) -> str:
    if "subsets" not in obj:
        return NONE
    pairs = [(subset.get("ports", [None]), subset.get("addresses", [])) for subset in obj["subsets"]]
    shown = (_joined(address["ip"], port) for ports, ready in pairs for port in ports for address in ready)
    return abridged(shown, sum(len(ports) * len(ready) for ports, ready in pairs))


def _joined(ip: str, port: Object | None) -> str:
    if port is None:
        return ip
    return f"[{ip}]:{port['port']}" if ":" in ip else f"{ip}:{port['port']}"


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    if at(obj, "metadata", "labels", "endpoints.kubernetes.io/managed-by") == "endpoint-controller":
        return
    for position, subset in enumerate(obj.get("subsets", ())):
        for name in _ADDRESS_LISTS:
            for index, address in enumerate(subset.get(name, ())):
                yield from addresses.ip_warnings(f"subsets[{position}].{name}[{index}].ip", address["ip"])


class Endpoints(Strategy):
    creates_on_update = True
    table = Table(NAME, Column("Endpoints", _endpoints_cell), AGE)
    validation = Validation(_ENDPOINTS, warnings=_warnings)

    def default(self, obj: Object) -> None:
        for subset in obj.get("subsets", ()):
            for port in subset.get("ports", ()):
                port.setdefault("protocol", "TCP")


STRATEGY = Endpoints
