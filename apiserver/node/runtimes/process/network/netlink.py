"""Makes links, addresses and routes, by the few rtnetlink(7) messages that this takes.

`ip` is missing from many images, and importing pyroute2 takes longer than a pod's whole start.
Each call blocks, some for tens of milliseconds, so they belong in a thread.
"""

import errno
import os
import socket
import struct
from ipaddress import IPv4Interface, IPv6Interface

from apiserver.meta.addresses import Address

Interface = IPv4Interface | IPv6Interface
LOOPBACK_INDEX = 1

_RTM_NEWLINK = 16
_RTM_DELLINK = 17
_RTM_NEWADDR = 20
_RTM_DELADDR = 21
_RTM_NEWROUTE = 24
_NLM_F_REQUEST_AND_ACK = 0x5
_NLM_F_REPLACE = 0x100
_NLM_F_CREATE = 0x400
_IFF_UP = 0x1
_IFF_NOARP = 0x80
_IFLA_ADDRESS = 1
_IFLA_IFNAME = 3
_IFLA_LINKINFO = 18
_IFLA_NET_NS_FD = 28
_IFLA_INFO_KIND = 1
_IFLA_INFO_DATA = 2
_VETH_INFO_PEER = 1
_IFA_LOCAL = 2
_IFA_F_NODAD = 0x2
_RTA_DST = 1
_RTA_OIF = 4
_RTA_GATEWAY = 5
_RT_TABLE_MAIN = 254
_RTPROT_BOOT = 3
_RT_SCOPE_UNIVERSE = 0
_RT_SCOPE_LINK = 253
_RTN_UNICAST = 1
_HEADER = struct.Struct("=IHHII")


def family_of(address: Address) -> socket.AddressFamily:
    return socket.AF_INET if address.version == 4 else socket.AF_INET6


class Netlink:
    """For the network namespace in which its socket was made. Links are named by their index. Raises OSError."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def add_veth(self, index: int, peer_index: int, peer_namespace: int) -> None:
        """The peer is `eth0`. Both ends get one hardware address, so that they can do without ARP.

        The kernel's ARP table is shared by all namespaces, and by default holds 1,024 entries.
        """
        hardware = _attribute(_IFLA_ADDRESS, b"\x02\x00" + index.to_bytes(4))
        peer = _link(peer_index) + hardware + _attribute(_IFLA_IFNAME, b"eth0\0")
        peer += _attribute(_IFLA_NET_NS_FD, struct.pack("=I", peer_namespace))
        kind = _attribute(_IFLA_INFO_KIND, b"veth") + _attribute(_IFLA_INFO_DATA, _attribute(_VETH_INFO_PEER, peer))
        try:
            self._ask(_RTM_NEWLINK, _NLM_F_CREATE, _link(index) + hardware + _attribute(_IFLA_LINKINFO, kind))
        except OSError as error:
            if error.errno == errno.EOPNOTSUPP:
                raise OSError("the kernel has no veth links, which a pod needs: run `sudo modprobe veth`") from None
            raise

    def bring_up(self, index: int) -> None:
        self._ask(_RTM_NEWLINK, 0, _link(index, _IFF_UP | _IFF_NOARP))

    def delete_link(self, index: int) -> None:
        """With its peer, and the addresses and routes of both."""
        self._ask(_RTM_DELLINK, 0, _link(index), unless=errno.ENODEV)

    def add_address(self, index: int, interface: Interface) -> None:
        self._ask(_RTM_NEWADDR, _NLM_F_CREATE, _address(index, interface), unless=errno.EEXIST)

    def delete_address(self, index: int, interface: Interface) -> None:
        self._ask(_RTM_DELADDR, 0, _address(index, interface), unless=errno.EADDRNOTAVAIL)

    def add_route(self, index: int, neighbour: Address) -> None:
        """It replaces a route to an earlier holder of the address."""
        route = _route(index, neighbour, neighbour.max_prefixlen, _RT_SCOPE_LINK)
        self._ask(_RTM_NEWROUTE, _NLM_F_CREATE | _NLM_F_REPLACE, route + _attribute(_RTA_DST, neighbour.packed))

    def add_default_route(self, index: int, gateway: Address) -> None:
        route = _route(index, gateway, 0, _RT_SCOPE_UNIVERSE)
        self._ask(_RTM_NEWROUTE, _NLM_F_CREATE, route + _attribute(_RTA_GATEWAY, gateway.packed))

    def _ask(self, kind: int, flags: int, body: bytes, *, unless: int = 0) -> None:
        """`unless` is the error that means that there was nothing to do."""
        self._connection.send(_HEADER.pack(_HEADER.size + len(body), kind, flags | _NLM_F_REQUEST_AND_ACK, 0, 0) + body)
        (result,) = struct.unpack_from("=i", self._connection.recv(4096), _HEADER.size)
        if -result not in (0, unless):
            raise OSError(-result, os.strerror(-result))


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("=HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def _link(index: int, flags: int = 0) -> bytes:
    """A struct ifinfomsg."""
    return struct.pack("=BxHiII", socket.AF_UNSPEC, 0, index, flags, flags)


def _address(index: int, interface: Interface) -> bytes:
    """A struct ifaddrmsg, and the address."""
    header = struct.pack("=BBBBI", family_of(interface), interface.network.prefixlen, _IFA_F_NODAD, 0, index)
    return header + _attribute(_IFA_LOCAL, interface.packed)


def _route(index: int, example: Address, prefix_length: int, scope: int) -> bytes:
    """A struct rtmsg in the family of `example`, and the link."""
    fields = (family_of(example), prefix_length, _RT_TABLE_MAIN, _RTPROT_BOOT, scope, _RTN_UNICAST)
    return struct.pack("=BBxxBBBB4x", *fields) + _attribute(_RTA_OIF, struct.pack("=I", index))
