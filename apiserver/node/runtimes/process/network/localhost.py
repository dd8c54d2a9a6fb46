"""Dials `localhost` as a container runtime does for port-forward."""

import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import ip_address

from apiserver.meta.addresses import Address

LOOPBACK = "127.0.0.1"


async def dial_either_loopback(dial: Callable[[Address], Awaitable[socket.socket]]) -> socket.socket:
    """Tries 127.0.0.1, and ::1 if nobody listens there. If both fail, the first refusal is raised."""
    try:
        return await dial(ip_address(LOOPBACK))
    except ConnectionRefusedError as refusal:
        with suppress(OSError):
            return await dial(ip_address("::1"))
        raise refusal
