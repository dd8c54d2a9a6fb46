"""The cluster's network as a whole: which pod has which address, and at which addresses the server listens.

It outlasts a restart of the API server, as the pods do. Nothing of it exists in the kernel until a pod needs it.
"""

import asyncio
import errno
import socket
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext
from itertools import filterfalse
from typing import NamedTuple

from apiserver.config import Config
from apiserver.meta.addresses import Address
from apiserver.node.runtimes.process.launcher import Launcher
from apiserver.node.runtimes.process.network.listeners import Listeners
from apiserver.node.runtimes.process.network.name_server import NameServer, name_server_address
from apiserver.node.runtimes.process.network.namespaces import close_all
from apiserver.node.runtimes.process.network.netlink import Interface
from apiserver.node.runtimes.process.network.router import Link, Router
from apiserver.node.runtimes.process.network.routes import SOCKET_KINDS, Route, Target
from apiserver.supervisor import Supervisor
from apiserver.turns import give_way

# Takes the message of a Warning Event.
Warn = Callable[[str], None]


class Claim(NamedTuple):
    """What a Service, a node or a pod with host ports asks of the network."""

    # By address, the ports that lead somewhere. The other ports of the address refuse connections.
    routes: Mapping[Address, Mapping[Target, Route]]
    warn: Warn


class ClusterNetwork:
    def __init__(self, config: Config, supervisor: Supervisor, launcher: Callable[[], Launcher]) -> None:
        self.name_server = NameServer(name_server_address(config), supervisor)
        self.claims: dict[Hashable, Claim] = {}
        # Set when the whole network is about to go, so that its links need not be deleted one by one.
        self.is_closing = False
        self._supervisor = supervisor
        self._launcher = launcher
        self._router: Router | None = None
        self._links: dict[Address, Link] = {}
        self._node_links: dict[str, Link] = {}
        # The claims on each address, by their owners. Of several claims on one port, the first has it.
        self._claims_on: dict[Address, dict[Hashable, Claim]] = {}
        # Where the server listens for the claims on each address, and on which ports.
        self._listening: dict[Address, tuple[Listeners, set[Target]]] = {}
        # The addresses whose state in the kernel may be out of date.
        self._stale: set[Address] = set()
        # Addresses that nobody claims any more. The router keeps them for the connections that are still open.
        self._draining: set[Address] = set()
        self._changing = asyncio.Lock()
        self._joining_a_node = asyncio.Lock()

    async def close(self) -> None:
        """Call it once every pod has left. The network can be used again afterwards."""
        await self.name_server.stop()
        if self._router:
            await self._router.close()
        self._router = None
        self._listening.clear()
        self._draining.clear()
        self.is_closing = False

    def node_of(self, address: Address) -> str:
        """Empty if no pod has the address."""
        return self._links[address].node if address in self._links else ""

    def route_at(self, target: Target) -> Route | None:
        claimed = (claim.routes[target.address] for claim in self._claims_on.get(target.address, {}).values())
        return next((routes[target] for routes in claimed if target in routes), None)

    async def dial(self, target: Target) -> socket.socket:
        """From the router, as a node would. Raises OSError."""
        if self._router is None:
            raise OSError(errno.ENETUNREACH, "no pod has a network")
        return await self._router.namespace.dial(target.address, target.port, SOCKET_KINDS[target.protocol])

    async def claim(self, owner: Hashable, claim: Claim | None) -> None:
        """Replaces what this owner claimed before."""
        if old := self.claims.pop(owner, None):
            self._stale.update(old.routes)
            for address in old.routes.keys() - (claim.routes.keys() if claim else set()):
                del self._claims_on[address][owner]
                if not self._claims_on[address]:
                    del self._claims_on[address]
        if claim:
            self.claims[owner] = claim
            self._stale.update(claim.routes)
            for address in claim.routes:
                self._claims_on.setdefault(address, {})[owner] = claim
        await self._sync_kernel()

    async def join(
        self, hostname: str, node: str, interfaces: Sequence[Interface], *, is_host_network: bool
    ) -> tuple[list[int], Link]:
        """A pod's namespaces, which the caller closes, and its link, which it gives to `leave`. Raises OSError."""
        router = await self._started_router()
        async with self._joining_a_node if is_host_network else nullcontext():
            link = self._node_links.get(node) if is_host_network else None
            if link:
                link.users += 1
            namespaces: list[int] = []
            try:
                namespaces = await router.make_pod_namespaces(hostname, link)
                if link is None:
                    link = await router.add_link(namespaces[1], node, interfaces)
                    if is_host_network:
                        self._node_links[node] = link
                    self._links.update(dict.fromkeys(link.addresses, link))
                    self._stale.update(link.addresses)
                await self._sync_kernel()
            except BaseException:
                close_all(namespaces)
                if link:
                    await self.leave(link)
                raise
        return namespaces, link

    async def leave(self, link: Link) -> None:
        link.users -= 1
        if link.users:
            return
        assert self._router
        if self._node_links.get(link.node) is link:
            del self._node_links[link.node]
        # A newer pod may have been given an address already.
        for address in [each for each in link.addresses if self._links.get(each) is link]:
            del self._links[address]
            self._stale.add(address)
            for listeners in (self._router.listeners, *(each.listeners for each in self._links.values())):
                listeners.hang_up_on(address)
        await self._sync_kernel()
        await link.listeners.close()
        await self._router.delete_link(link, unless=lambda: self.is_closing)

    async def listen_inside(self, link: Link, routes: Mapping[Target, Route | None], warn: Warn) -> None:
        """For a pod's own ports. None stops listening at one."""
        async with self._changing:
            for target, route in routes.items():
                await (_listen(link.listeners, target, route, warn) if route else link.listeners.discard(target))

    async def _started_router(self) -> Router:
        async with self._changing:
            if self._router is None:
                router = await Router.create(self._launcher(), self._supervisor)
                try:
                    await router.hold(self.name_server.address)
                    await self.name_server.start(router.namespace)
                except BaseException:
                    await router.close()
                    raise
                self._router = router
                self._stale.update(self._claims_on)
            return self._router

    async def _sync_kernel(self) -> None:
        async with self._changing:
            if self._router is None:
                self._stale.clear()
                return
            self._stale.update(filterfalse(self._router.listeners.has_clients_at, self._draining))
            while self._router and self._stale:
                address = self._stale.pop()
                try:
                    await self._sync_address(self._router, address)
                    await give_way()
                except asyncio.CancelledError:
                    self._stale.add(address)
                    raise

    async def _sync_address(self, router: Router, address: Address) -> None:
        """While hostNetwork pods run on a node, their namespace has its address, and so its node ports."""
        claims = list(self._claims_on.get(address, {}).values())
        link = self._links.get(address)
        place = link.listeners if link else router.listeners
        wanted = {
            target: (route, claim.warn) for claim in reversed(claims) for target, route in claim.routes[address].items()
        }
        old_place, targets = self._listening.get(address, (place, set()))
        for target in targets - (wanted.keys() if old_place is place else set()):
            await old_place.discard(target)
        self._listening[address] = (place, set(wanted))
        if not wanted:
            del self._listening[address]
        is_draining = not claims and router.listeners.has_clients_at(address)
        if is_draining:
            self._draining.add(address)
        else:
            self._draining.discard(address)
        is_needed = bool(claims) or is_draining or address == self.name_server.address
        try:
            await (router.hold(address) if is_needed and not link else router.release(address))
        except OSError as error:
            for claim in claims:
                claim.warn(f"the address {address} cannot be set up: {error}")
        for target, (route, warn) in wanted.items():
            await _listen(place, target, route, warn)


async def _listen(listeners: Listeners, target: Target, route: Route, warn: Warn) -> None:
    try:
        await listeners.set(target, route)
    except OSError as error:
        warn(f"cannot listen at {target}: {error.strerror or error}")
