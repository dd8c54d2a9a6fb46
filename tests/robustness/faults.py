"""What goes wrong in a run. Each fault lasts a short while, and has been mended when its method returns."""

import asyncio
from contextlib import suppress

import aiohttp

from tests.robustness.witness import FAILURES
from tests.support.waiting import until

# One of these runs at a time, and one of the others beside it.
OF_PROCESSES = (
    "kill_server",
    "freeze_server",
    "kill_member",
    "freeze_member",
    "kill_leader",
    "freeze_leader",
    "kill_quorum",
    "freeze_quorum",
)
OTHERS = ("cut_links", "stall_links", "lose_answers", "delay_links", "compact", "pause_cacher")


class Faults:
    def __init__(self, deployment, witness, rng):
        self._deployment, self._witness, self._rng = deployment, witness, rng

    async def kill_server(self):
        server = self._rng.choice(self._deployment.servers)
        server.kill()
        await server.start()

    async def freeze_server(self):
        await self._freeze([self._rng.choice(self._deployment.servers)])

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
        url = f"{self._rng.choice(self._deployment.servers).url}/debug/cachers/configmaps"
        for action in ("pause", "resume"):
            with suppress(*FAILURES):
                async with self._deployment.http.post(f"{url}/{action}", timeout=aiohttp.ClientTimeout(8)) as answer:
                    assert answer.status == 200, await answer.text()
            await self._hold(0.8 if action == "pause" else 0.1)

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
        links = self._rng.sample(self._rng.choice(self._deployment.links), self._rng.choice((1, 2, 3, 3)))
        for link in links:
            spoil(link)
        await self._hold(0.6)
        for link in links:
            then(link)
            link.mend()
