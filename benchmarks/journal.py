"""python -m benchmarks.journal: what the journal adds to the CPU time of a rollout.

Two servers roll out the same Deployments in short turns, one with a journal and one without. Their order alternates.
"""

import asyncio
import gc
import statistics
import time

from apiserver.config import Config
from apiserver.server import running
from benchmarks import workload

TURNS = 150
REPLICAS = 20
NODES = 100
_PATIENCE_SECONDS = 120


async def roll_out(server, name):
    """Returns the CPU time that it took."""
    client = server.context.client
    deployment = workload.deployment(name, REPLICAS)
    deployment["metadata"]["namespace"] = "default"
    began = time.process_time()
    await client.create("deployments.apps", deployment)
    async with asyncio.timeout(_PATIENCE_SECONDS):
        while (await client.get("deployments.apps", name, "default"))["status"].get("readyReplicas") != REPLICAS:
            await asyncio.sleep(0.01)
            await server.supervisor.until_idle(_PATIENCE_SECONDS)
    return time.process_time() - began


async def compare():
    settings = {"port": 0, "nodes": NODES, "controllers": ("default",)}
    async with running(Config(**settings)) as plain, running(Config(**settings, allow_faults=True)) as recording:
        assert recording.journal and not plain.journal
        taken = {plain: [], recording: []}
        # What a server does only once would hide the journal's share.
        for server in taken:
            await roll_out(server, "first")
        # A full garbage collection searches both servers' objects, and would be charged to whichever had the turn.
        # The journal's changes are not tracked by the collector.
        gc.disable()
        for turn in range(TURNS):
            for server in list(taken)[:: 1 if turn % 2 else -1]:
                taken[server].append(await roll_out(server, f"app-{turn}"))
        print(f"{TURNS * REPLICAS} pods, {recording.journal.change_count} changes")
    without, with_it = sum(taken[plain]), sum(taken[recording])
    print(f"CPU time: {without:.2f} s without the journal, {with_it:.2f} s with it, {with_it / without - 1:.1%} more")
    costs = [on / off - 1 for on, off in zip(taken[recording], taken[plain], strict=True)]
    print(f"it adds {statistics.median(costs):.1%} in the median turn")


if __name__ == "__main__":
    asyncio.run(compare())
