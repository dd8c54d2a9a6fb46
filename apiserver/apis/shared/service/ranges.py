"""The ranges that addresses and node ports come from, and the order in which they are given out."""

from collections.abc import Iterator
from functools import lru_cache
from ipaddress import ip_network
from random import SystemRandom

from apiserver.config import StartupError
from apiserver.meta.addresses import Network, family

# The smallest range that kube-apiserver accepts.
_FEWEST_ADDRESSES = 8
# The low end of a range is for users who choose their own values. It has the size that Kubernetes documents.
_LEAST_KEPT = 16


@lru_cache(maxsize=8)
def configured_networks(text: str) -> tuple[Network, ...]:
    """Reads `--service-cluster-ip-range`. The first network's family is the cluster's default."""

    def refuse(why: str) -> StartupError:
        return StartupError(f"--service-cluster-ip-range {text!r}: {why}")

    try:
        networks = tuple(ip_network(part.strip(), strict=False) for part in text.split(","))
    except ValueError:
        raise refuse("expected a CIDR such as 10.0.0.0/16, or an IPv4 and an IPv6 one with a comma between") from None
    if len(networks) > len({family(network) for network in networks}):
        raise refuse("there can be only one range for each IP family")
    if any(network.num_addresses < _FEWEST_ADDRESSES for network in networks):
        raise refuse(f"a range needs at least {_FEWEST_ADDRESSES} addresses")
    return networks


def usable_offsets(network: Network) -> range:
    """All but the network's own address and, in IPv4, the broadcast address."""
    return range(1, network.num_addresses - (network.version == 4))


def address_order(network: Network) -> Iterator[int]:
    size = network.num_addresses
    return _low_end_last(usable_offsets(network), _kept(size, size // 16, 256))


def port_order(ports: range) -> Iterator[int]:
    return _low_end_last(ports, _kept(len(ports), len(ports) // 32, 128))


def _kept(size: int, share: int, most: int) -> int:
    return min(max(_LEAST_KEPT, share), most) if size > _LEAST_KEPT else 0


def _low_end_last(values: range, kept: int) -> Iterator[int]:
    """Each part starts at a random place, so that two servers seldom try the same value."""
    for part in (values[kept:], values[:kept]):
        if part:
            start = SystemRandom().randrange(part.start, part.stop)
            yield from range(start, part.stop)
            yield from range(part.start, start)
