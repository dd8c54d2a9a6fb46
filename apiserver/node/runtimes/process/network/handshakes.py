"""Holds back a TCP handshake until the proxy knows whether the backend accepts the connection.

kube-proxy rewrites packets, so a client of a Service is refused if the pod behind it is not listening. A plain proxy
would accept first, and `nc -z db 5432` would succeed here and fail on a real cluster. So:

1. A filter on the listening socket drops each SYN, and a raw socket reads it.
2. The proxy connects to the backend.
3. If that works, the SYN is sent again with a mark that the filter lets through. If not, the client gets a reset.
"""

import ctypes
import socket
import struct
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from typing import NamedTuple

from apiserver.meta.addresses import Address
from apiserver.node.runtimes.process.descriptors import readable
from apiserver.node.runtimes.process.network.namespaces import Namespace
from apiserver.turns import give_way

_SO_ATTACH_FILTER = 26
_SO_MARK = 36
_SYN = 0x02
_RST = 0x04
_ACK = 0x10
_HOPS = 64
_TCP_HEADER = struct.Struct("!HHIIBBHHH")
_CHECKSUM = slice(16, 18)
# Room for a burst of a few thousand connections, if the kernel allows it.
_QUEUE_BYTES = 4 << 20

# Classic BPF, as in the kernel's networking/filter.rst: an operation, two jumps and an operand.
_Instruction = tuple[int, int, int, int]
_TCP_IS_FIRST = (0x01, 0, 0, 0)  # ldx #0
_TCP_FOLLOWS_IPV4 = (0xB1, 0, 0, 0)  # ldx 4*([0]&0xf)
_KEEP = 0xFFFFFFFF
_DROP = 0


class Syn(NamedTuple):
    client: Address
    client_port: int
    server: Address
    server_port: int
    segment: bytes


def hold_back_handshakes(listener: socket.socket) -> None:
    _attach_filter(listener, _TCP_IS_FIRST, unmarked_syn=_DROP, other=_KEEP)


class Handshakes:
    """Reads and answers the SYNs of one IP family in one network namespace."""

    def __init__(self, reader: socket.socket, writer: socket.socket) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def open(cls, namespace: Namespace, family: int) -> "Handshakes":
        """Raises OSError."""
        with ExitStack() as stack:
            reader = stack.enter_context(await namespace.new_socket(family, socket.SOCK_RAW, socket.IPPROTO_TCP))
            start = _TCP_FOLLOWS_IPV4 if family == socket.AF_INET else _TCP_IS_FIRST
            _attach_filter(reader, start, unmarked_syn=_KEEP, other=_DROP)
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _QUEUE_BYTES)
            if family == socket.AF_INET6:
                reader.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, True)
            writer = stack.enter_context(await namespace.new_socket(family, socket.SOCK_RAW, socket.IPPROTO_RAW))
            writer.setsockopt(socket.SOL_SOCKET, _SO_MARK, 1)
            stack.pop_all()
        return cls(reader, writer)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    async def syns(self) -> AsyncIterator[Syn]:
        """Yields the SYN of every connection to an address of the namespace, whoever listens there."""
        while True:
            try:
                packet, ancillary, _, sender = self._reader.recvmsg(2048, 64)
            except BlockingIOError:
                await readable(self._reader.fileno())
                continue
            if self._reader.family == socket.AF_INET:
                server, segment = packet[16:20], packet[4 * (packet[0] & 0xF) :]
            else:
                server, segment = b"".join(data[:16] for _, _, data in ancillary), packet
            # Other packets were queued before the socket had its filter.
            if server and len(segment) >= _TCP_HEADER.size and segment[13] & (_SYN | _ACK) == _SYN:
                client_port, server_port = struct.unpack_from("!HH", segment)
                yield Syn(ip_address(sender[0]), client_port, ip_address(server), server_port, segment)
            await give_way()

    def accept(self, syn: Syn) -> None:
        self._send(syn.client, syn.server, syn.segment)

    def refuse(self, syn: Syn) -> None:
        acknowledged = (_TCP_HEADER.unpack_from(syn.segment)[2] + 1) % 2**32
        length_in_words = _TCP_HEADER.size // 4
        fields = (syn.server_port, syn.client_port, 0, acknowledged, length_in_words << 4, _RST | _ACK, 0, 0, 0)
        self._send(syn.server, syn.client, _TCP_HEADER.pack(*fields))

    def _send(self, source: Address, target: Address, segment: bytes) -> None:
        addresses = source.packed + target.packed
        if source.version == 4:
            # The kernel fills in the length and the checksum.
            header = struct.pack("!B7xBB2x", 0x45, _HOPS, socket.IPPROTO_TCP)
        else:
            header = struct.pack("!B3xHBB", 0x60, len(segment), socket.IPPROTO_TCP, _HOPS)
        # If it is lost, the client sends its SYN again.
        with suppress(OSError):
            self._writer.sendto(header + addresses + with_checksum(addresses, segment), (str(target), 0))


def with_checksum(addresses: bytes, segment: bytes) -> bytes:
    """A segment that came over a veth has only part of its checksum. See RFC 1071."""
    result = bytearray(segment)
    result[_CHECKSUM] = bytes(2)
    covered = addresses + struct.pack("!HH", socket.IPPROTO_TCP, len(result)) + result + bytes(len(result) % 2)
    # Adding 16-bit words with their carries is the same as taking the remainder by 0xFFFF.
    result[_CHECKSUM] = (-int.from_bytes(covered) % 0xFFFF).to_bytes(2)
    return bytes(result)


def _attach_filter(target: socket.socket, find_tcp: _Instruction, *, unmarked_syn: int, other: int) -> None:
    program = [
        find_tcp,
        (0x50, 0, 0, 13),  # ldb [x+13], the flags
        (0x54, 0, 0, _SYN | _ACK),  # and
        (0x15, 0, 3, _SYN),  # jne other
        (0x20, 0, 0, 0xFFFFF014),  # ld mark
        (0x15, 0, 1, 0),  # jne other
        (0x06, 0, 0, unmarked_syn),  # ret
        (0x06, 0, 0, other),  # other: ret
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    target.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(program), ctypes.addressof(code)))
