"""Where the server listens inside the cluster's network, and where that traffic goes."""

import socket
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from apiserver.meta.addresses import Address, parse_ip
from apiserver.node.runtimes.protocol import connect

SOCKET_KINDS = {"TCP": socket.SOCK_STREAM, "UDP": socket.SOCK_DGRAM}


class Target(NamedTuple):
    """A port at an address of the cluster."""

    address: Address
    port: int
    protocol: str

    def __str__(self) -> str:
        host = self.address if self.address.version == 4 else f"[{self.address}]"
        return f"{host}:{self.port}/{self.protocol}"


def usable_addresses(texts: Iterable[str]) -> list[Address]:
    """Without "None", host names, and what no link can have. Nothing validates some of the fields that hold them."""
    addresses = filter(None, map(parse_ip, texts))
    return [each for each in addresses if not (each.is_loopback or each.is_multicast or each.is_unspecified)]


class Route(Protocol):
    async def connect(self, client: Address) -> tuple[socket.socket, Hashable]:
        """A socket that is connected to a backend for this client, and that backend. Raises OSError."""

    def has(self, backend: Hashable) -> bool:
        """Whether a UDP flow may stay with its backend."""


@dataclass(frozen=True)
class ToMachine:
    """To a TCP port on the machine's loopback: the API server's, or one that a script maps."""

    host: str
    port: int

    async def connect(self, client: Address) -> tuple[socket.socket, Hashable]:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        return await connect(socket.socket(family), (self.host, self.port)), self

    def has(self, backend: Hashable) -> bool:
        return backend == self
