"""One seed: clients work while things break, all is mended, and the history is judged.

The seed fixes each client's choices and the order of the faults. The timing is the machine's.
"""

import asyncio
import random
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

from tests.robustness import checks
from tests.robustness.clients import LAST_NAME, Client
from tests.robustness.faults import OF_PROCESSES, OTHERS, Faults
from tests.robustness.history import UNKNOWN, Change, History
from tests.robustness.witness import PATIENCE_SECONDS
from tests.support.waiting import eventually

WORKERS = 8
# These only get. A stale read shows only to a client that asks at the wrong moment.
READERS = 8
# One watcher for each of these label selectors.
WATCHERS = ("", "", "red", "red")
# Between faults, so that each strikes a system at work.
CALM_OPERATIONS = 2500
# The count of the operations whose answer says something about the store, and was checked against its history.
CHECKED = "checked operations"


class Outcome(NamedTuple):
    violations: list[str]
    counts: Counter


async def run_seed(deployment, seed, *, faults=None, calm_operations=CALM_OPERATIONS):
    """`faults` names those to inject, one after another, in place of the seed's own."""
    rng, history, counts = random.Random(seed), History(), Counter()
    namespace = f"seed-{seed}"
    prefix = f"configmaps/{namespace}/"
    await deployment.insist("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    witness = deployment.witness(prefix)
    await witness.begin()
    stop = asyncio.Event()
    clients = ExitStack()

    def client():
        made = Client(deployment.http, deployment.servers, namespace, history, random.Random(rng.random()))
        return clients.enter_context(closing(made))

    async def calm(operations):
        enough = len(history.operations) + operations
        await eventually(lambda: len(history.operations) >= enough, 3 * PATIENCE_SECONDS)

    async def inject(names, injector):
        for name in names:
            await calm(calm_operations)
            await getattr(injector, name)()
            counts[f"fault: {name.replace('_', ' ')}"] += 1

    async def foreign_writer(writer):
        while deployment.members and not stop.is_set():
            await writer.write_in_etcd(witness, prefix)
            await asyncio.sleep(0.1)

    plans = [rng.choices(OF_PROCESSES[deployment.store], k=3), rng.choices(OTHERS[deployment.store], k=6)]
    plans = [faults] if faults else plans
    problems = []
    with clients:
        async with asyncio.TaskGroup() as tasks:
            watchers = [tasks.create_task(client().watch(colour)) for colour in WATCHERS]
            workers = [tasks.create_task(client().work(stop)) for _ in range(WORKERS)]
            workers += [tasks.create_task(client().read(stop)) for _ in range(READERS)]
            workers.append(tasks.create_task(foreign_writer(client())))
            injectors = [Faults(deployment, witness, random.Random(rng.random())) for _ in plans]
            await asyncio.wait([tasks.create_task(inject(*pair)) for pair in zip(plans, injectors, strict=True)])
            await calm(calm_operations)
            stop.set()
            await asyncio.wait(workers)
            await eventually(partial(_write_last, client()), PATIENCE_SECONDS)
            for watcher in (await asyncio.wait(watchers, timeout=PATIENCE_SECONDS))[1]:
                watcher.cancel()
                problems.append("stuck watcher: it never saw the last write")
    await witness.catch_up()
    history.changes = list(map(Change.of, witness.writes))
    history.last = witness.revision
    return Outcome(checks.violations(history) + problems + deployment.tracebacks(), counts + _count(history))


async def _write_last(client):
    await client.write(LAST_NAME, "red")
    return (await client.get(LAST_NAME)).status == 200


def _count(history):
    outcomes = {checks.SUCCESS: "succeeded", UNKNOWN: "unknown", checks.GONE: "expired"}
    outcomes |= dict.fromkeys((checks.MISSING, checks.CONFLICT), "missing or in conflict")
    counts = Counter(
        f"{'write' if each.verb in checks.WRITES else each.verb}: {outcomes.get(each.status, 'refused')}"
        for each in history.operations
    )
    truth = checks.Truth(history)
    for each in history.operations:
        counts[CHECKED] += each.verb != "foreign" and each.status in (checks.SUCCESS, checks.MISSING, checks.CONFLICT)
        counts["write: succeeded, of which foreign"] += each.verb == "foreign" and each.status == checks.SUCCESS
        if each.token and each.status == UNKNOWN:
            counts["write: unknown, of which stored"] += bool(truth.effect(each))
    for stream in history.streams:
        counts.update("watch: bookmarks" if kind == "BOOKMARK" else "watch: events" for kind, _ in stream.events)
        counts.update({"watch: streams": 1, "watch: expired": stream.expired})
    return counts
