"""What goes wrong in a run. Each fault lasts a short while, and has been mended when its method returns."""

import asyncio
from contextlib import suppress

from tests.robustness.connections import FAILURES
from tests.robustness.witness import PATIENCE_SECONDS
from tests.support.waiting import eventually, until

_OF_MEMBERS = ("kill_member", "freeze_member", "kill_leader", "freeze_leader", "kill_quorum", "freeze_quorum")
_OF_LINKS = ("cut_links", "stall_links", "lose_answers", "delay_links")
_INJECTED = ("storage_down", "timeout_after_commit", "lag", "close_watches", "silence_watches", "expire_history")
# By store. One of these runs at a time, and one of the others beside it.
OF_PROCESSES = {
    "memory": ("restart_server", "freeze_server"),
    "data-dir": ("kill_server", "restart_server", "freeze_server"),
    "etcd": ("kill_server", "freeze_server", *_OF_MEMBERS),
}
OTHERS = {
    "memory": (*_INJECTED, "pause_cacher"),
    "data-dir": (*_INJECTED, "pause_cacher"),
    "etcd": (*_OF_LINKS, "compact", "pause_cacher"),
}
# For the runs of the control plane. "Controllers" stands for the server that holds the Lease.
_OF_LEADERS = ("kill_controllers", "freeze_controllers", "cut_controllers", "stall_controllers")
OF_CONTROLLERS = {
    "memory": ("restart_server", "storage_down"),
    "data-dir": ("kill_server", "kill_server", "restart_server", "storage_down"),
    "etcd": (*_OF_LEADERS, "lose_controllers_answers", "kill_server", "freeze_server", "kill_member", "compact"),
}
_ELECTED = "this server runs the controllers"


class Faults:
    def __init__(self, deployment, witness, rng):
        self._deployment, self._witness, self._rng = deployment, witness, rng

    async def kill_server(self):
        server = self._rng.choice(self._deployment.servers)
        server.kill()
        await server.start()

    async def restart_server(self):
        """Within its process, so that a store in memory lasts."""
        (server,) = self._deployment.servers
        async with self._deployment.http.get(f"{server.url}/api/v1/namespaces?watch=1") as watch:
            await self._deployment.insist("POST", "/debug/faults", {"type": "restart"})
            with suppress(*FAILURES):
                await watch.read()
        await self._deployment.insist("GET", "/version")

    async def freeze_server(self):
        await self._freeze([self._rng.choice(self._deployment.servers)])

    async def kill_controllers(self):
        server = self._elected()
        server.kill()
        await self._succession(server)
        await server.start()

    async def freeze_controllers(self):
        """It wakes in the middle of its work, in another's term."""
        server = self._elected()
        server.freeze()
        await self._succession(server)
        server.thaw()

    async def cut_controllers(self):
        await self._isolate_controllers(lambda link: link.cut())

    async def stall_controllers(self):
        """What it was writing reaches etcd in another's term."""
        await self._isolate_controllers(lambda link: link.stall())

    async def lose_controllers_answers(self):
        """Too briefly to cost it the Lease."""
        links = self._links_of(self._elected())
        for link in links:
            link.stall_answers()
        await self._hold(0.3)
        for link in links:
            link.cut()
            link.mend()

    async def kill_member(self):
        await self._kill(self._rng.sample(self._deployment.members, 1))

    async def freeze_member(self):
        await self._freeze(self._rng.sample(self._deployment.members, 1))

    async def kill_leader(self):
        await self._kill([await asyncio.to_thread(self._leader)])

    async def freeze_leader(self):
        await self._freeze([await asyncio.to_thread(self._leader)])

    async def kill_quorum(self):
        await self._kill(self._rng.sample(self._deployment.members, self._rng.choice((2, 3))))

    async def freeze_quorum(self):
        await self._freeze(self._rng.sample(self._deployment.members, 2))

    async def cut_links(self):
        await self._spoil_links(lambda link: link.cut())

    async def stall_links(self):
        await self._spoil_links(lambda link: link.stall())

    async def lose_answers(self):
        """Writes reach etcd, and the server never hears of it."""
        await self._spoil_links(lambda link: link.stall_answers(), then=lambda link: link.cut())

    async def delay_links(self):
        await self._spoil_links(lambda link: link.delay(self._rng.uniform(0.01, 0.1)))

    async def compact(self):
        """Half of the time behind a server's back, so that its feed loses its place."""
        links = self._rng.choice(self._deployment.links) if self._rng.random() < 0.5 else []
        for link in links:
            link.cut()
        await self._hold(0.3)
        await self._witness.compact()
        for link in links:
            link.mend()

    async def pause_cacher(self):
        server = self._rng.choice(self._deployment.servers)
        await self._deployment.insist("POST", "/debug/cachers/configmaps/pause", server=server)
        await self._hold(0.8)
        await self._deployment.insist("POST", "/debug/cachers/configmaps/resume", server=server)

    async def storage_down(self):
        await self._inject("storage-down", 0.2)

    async def timeout_after_commit(self):
        await self._inject("timeout-after-commit", 0.3)

    async def lag(self):
        await self._inject("lag", 0.3)

    async def close_watches(self):
        await self._inject("close-watches", 0)

    async def silence_watches(self):
        await self._inject("silence-watches", 0.6)

    async def expire_history(self):
        await self._inject("expire-history", 0)

    async def _inject(self, fault, most_seconds):
        server = self._rng.choice(self._deployment.servers)
        await self._deployment.insist("POST", "/debug/faults", {"type": fault}, server)
        await self._hold(most_seconds)
        await self._deployment.insist("DELETE", "/debug/faults", server=server)

    def _elected(self):
        """The server whose term began last. A line of the log begins with its time."""

        def last_election(server):
            return max((line for line in server.log.read_text().splitlines() if _ELECTED in line), default="")

        return max(self._deployment.servers, key=last_election)

    async def _succession(self, server):
        await eventually(lambda: self._elected() is not server, 2 * PATIENCE_SECONDS)
        await self._hold(0.3)

    def _links_of(self, server):
        return self._deployment.links[self._deployment.servers.index(server)]

    async def _isolate_controllers(self, spoil):
        server = self._elected()
        for link in self._links_of(server):
            spoil(link)
        await self._succession(server)
        for link in self._links_of(server):
            link.mend()

    def _leader(self):
        def leads(member):
            status = member.status()
            return status and status.get("leader") == status["header"]["member_id"]

        return until(lambda: next(filter(leads, self._deployment.members), None))

    async def _hold(self, most_seconds):
        await asyncio.sleep(self._rng.uniform(0.1, 1) * most_seconds)

    async def _kill(self, members):
        for member in members:
            member.kill()
        await self._hold(0.6)
        await asyncio.gather(*(asyncio.to_thread(member.start) for member in members))

    async def _freeze(self, processes):
        for process in processes:
            process.freeze()
        # At times longer than a server waits for one member.
        await self._hold(1.4)
        for process in processes:
            process.thaw()

    async def _spoil_links(self, spoil, then=lambda link: None):
        own = self._rng.choice(self._deployment.links)
        links = self._rng.sample(own, min(len(own), self._rng.choice((1, 2, 3, 3))))
        for link in links:
            spoil(link)
        await self._hold(0.6)
        for link in links:
            then(link)
            link.mend()
