"""Gives each pod an address from each of its node's ranges. None of them is on the machine's own network."""

import ipaddress
from functools import lru_cache

from apiserver.apis.shared.pod.spec import is_finished
from apiserver.client.protocols import Informer, Key
from apiserver.meta import Object
from apiserver.meta.addresses import parse_ip

# For a node that a test has made without a range of its own.
_SHARED_RANGE = "10.127.0.0/16"
_LOOPBACK = "127.0.0.1"
_MOST_IN_A_RANGE = 2**16


def _by_address(pod: Object) -> list[str]:
    return [] if is_finished(pod) else [address["ip"] for address in pod["status"].get("podIPs", ())]


class Addresses:
    def __init__(self, pods: Informer) -> None:
        self._in_use = pods.index(_by_address)
        # By CIDR, the offset at which the next search starts. So an IP that was just freed is not reused at once.
        self._next_offsets: dict[str, int] = {}
        # IPs that pods have been given, but that may not be in their stored status yet: by pod, and as one set.
        self._promises: dict[Key, list[str]] = {}
        self._promised: set[str] = set()

    def promise(self, key: Key, status: Object) -> None:
        """Reserves the `podIPs` in `status` for this pod, however long it takes to store that status."""
        if "podIPs" in status:
            self._promises[key] = [address["ip"] for address in status["podIPs"]]
            self._promised.update(self._promises[key])

    def end_promise(self, key: Key) -> None:
        self._promised.difference_update(self._promises.pop(key, ()))

    def allocate(self, pod: Object, node: Object) -> Object | None:
        """Returns `podIP` and `podIPs` for the pod's status, or None if a CIDR is used up."""
        if pod["spec"].get("hostNetwork"):
            addresses = _node_addresses(node)
        else:
            addresses = [self._free_address(cidr) for cidr in node["spec"].get("podCIDRs") or [_SHARED_RANGE]]
        if not all(addresses):
            return None
        return {"podIP": addresses[0], "podIPs": [{"ip": address} for address in addresses]}

    def _free_address(self, cidr: str) -> str:
        network = _network(cidr)
        start = self._next_offsets.get(cidr, 0)
        # The first two are the network's and its gateway's, and the last is for broadcasts.
        usable = min(network.num_addresses - 3, _MOST_IN_A_RANGE)
        for offset in range(start, start + usable):
            address = str(network[2 + offset % usable])
            if not self._in_use.keys(address) and address not in self._promised:
                self._next_offsets[cidr] = offset + 1
                return address
        return ""


def host_addresses(node: Object) -> Object:
    """Returns `hostIP` and `hostIPs` for the status of a pod on this node."""
    addresses = _node_addresses(node)
    return {"hostIP": addresses[0], "hostIPs": [{"ip": address} for address in addresses]}


def _node_addresses(node: Object) -> list[str]:
    """The first of each IP family."""
    by_family: dict[bool, str] = {}
    for each in node["status"].get("addresses", ()):
        # Nothing validates the addresses of a node.
        if each["type"] == "InternalIP" and parse_ip(each["address"]):
            by_family.setdefault(":" in each["address"], each["address"])
    return list(by_family.values()) or [_LOOPBACK]


@lru_cache(maxsize=8192)
def _network(cidr: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    return ipaddress.ip_network(cidr, strict=False)
