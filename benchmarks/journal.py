"""python -m benchmarks.journal: what the journal adds to the CPU time of a rollout.

Each turn rolls out one Deployment on a new server with a journal, and on one without. Their order alternates.
"""

import argparse
import asyncio
import gc
import statistics
import time

from apiserver.config import Config
from apiserver.server import running
from benchmarks import workload

PODS = 100
NODES = 10
PATIENCE_SECONDS = 120


async def cpu_seconds(*, has_journal):
    async with running(Config(port=0, nodes=NODES, controllers=("default",), allow_faults=has_journal)) as server:
        # What a server does only once would hide the journal's share.
        await roll_out(server, "first", 1)
        gc.collect()
        began = time.process_time()
        await roll_out(server, "app", PODS)
        took = time.process_time() - began
        assert (server.journal is not None and server.journal.change_count > PODS) == has_journal
        return took


async def roll_out(server, name, replicas):
    client = server.context.client
    deployment = workload.deployment(name, replicas)
    deployment["metadata"]["namespace"] = "default"
    await client.create("deployments.apps", deployment)
    async with asyncio.timeout(PATIENCE_SECONDS):
        while (await client.get("deployments.apps", name, "default"))["status"].get("readyReplicas") != replicas:
            await asyncio.sleep(0.01)
            await server.supervisor.until_idle(PATIENCE_SECONDS)


async def compare(turns):
    await cpu_seconds(has_journal=True)
    taken = []
    for turn in range(turns):
        order = (True, False) if turn % 2 else (False, True)
        taken.append({has_journal: await cpu_seconds(has_journal=has_journal) for has_journal in order})
    for has_journal, name in ((False, "without"), (True, "with")):
        print(f"{name} the journal: {statistics.median(each[has_journal] for each in taken) * 1000:.1f} ms of CPU time")
    costs = [each[True] / each[False] - 1 for each in taken]
    error = statistics.stdev(costs) / turns**0.5
    print(f"it adds {statistics.median(costs):.1%} in the median turn; mean {statistics.mean(costs):.1%} ± {error:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100, help="two or more (default: %(default)s)")
    asyncio.run(compare(parser.parse_args().turns))
