"""One seed: clients work while things break, all is mended, and the history is judged.

The seed fixes each client's choices and the order of the faults. The timing is the machine's.
"""

import asyncio
import random
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from tests.robustness import checks
from tests.robustness.clients import LAST_NAME, Client
from tests.robustness.faults import OF_PROCESSES, OTHERS, Faults
from tests.robustness.history import UNKNOWN, History
from tests.robustness.witness import FAILURES, PATIENCE_SECONDS, Witness
from tests.support.waiting import eventually

WORKERS = 8
# One watcher for each of these label selectors.
WATCHERS = ("", "", "red", "red")
# Between faults, so that each strikes a system at work.
CALM_OPERATIONS = 60


class Outcome(NamedTuple):
    violations: list[str]
    counts: Counter


async def run_seed(deployment, seed, *, faults=None, patience=PATIENCE_SECONDS):
    """`faults` names those to inject, one after another, in place of the seed's own."""
    rng, history, counts = random.Random(seed), History(), Counter()
    namespace = f"seed-{seed}"
    folder = f"/registry/configmaps/{namespace}/"
    witness = Witness(deployment.http, deployment.members, folder)
    await eventually(lambda: _create_namespace(deployment, namespace), PATIENCE_SECONDS)
    await witness.begin()
    stop = asyncio.Event()

    def client():
        return Client(deployment.http, deployment.servers, namespace, history, random.Random(rng.random()))

    async def calm():
        enough = len(history.operations) + CALM_OPERATIONS
        await eventually(lambda: len(history.operations) >= enough, PATIENCE_SECONDS)

    async def inject(names, injector):
        for name in names:
            await getattr(injector, name)()
            counts[f"fault: {name.replace('_', ' ')}"] += 1
            await calm()

    async def foreign_writer(writer):
        while not stop.is_set():
            await writer.write_in_etcd(witness, folder)
            await asyncio.sleep(0.1)

    plans = [rng.choices(OF_PROCESSES, k=2), rng.choices(OTHERS, k=4)] if faults is None else [faults]
    problems = []
    async with asyncio.TaskGroup() as tasks:
        watchers = [tasks.create_task(client().watch(colour)) for colour in WATCHERS]
        workers = [tasks.create_task(client().work(stop)) for _ in range(WORKERS)]
        workers.append(tasks.create_task(foreign_writer(client())))
        await calm()
        injectors = [Faults(deployment, witness, random.Random(rng.random())) for _ in plans]
        await asyncio.wait([tasks.create_task(inject(*pair)) for pair in zip(plans, injectors, strict=True)])
        await calm()
        stop.set()
        await asyncio.wait(workers)
        await eventually(partial(_write_last, client()), PATIENCE_SECONDS)
        for watcher in (await asyncio.wait(watchers, timeout=patience))[1]:
            watcher.cancel()
            problems.append("stuck watcher: it never saw the last write")
    await witness.catch_up()
    history.changes, history.last = witness.changes, witness.revision
    problems += [f"traceback in {server.log}" for server in deployment.servers if "Traceback" in server.log.read_text()]
    return Outcome(checks.violations(history) + problems, counts + _count(history))


async def _create_namespace(deployment, name):
    url = f"{deployment.servers[0].url}/api/v1/namespaces"
    with suppress(*FAILURES):
        async with deployment.http.post(url, json={"metadata": {"name": name}}) as response:
            return response.status in (201, 409)
    return False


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
        counts["write: succeeded, of which foreign"] += each.verb == "foreign" and each.status == checks.SUCCESS
        if each.token and each.status == UNKNOWN:
            counts["write: unknown, of which stored"] += bool(truth.effect(each))
    for stream in history.streams:
        counts.update("watch: bookmarks" if kind == "BOOKMARK" else "watch: events" for kind, _ in stream.events)
        counts.update({"watch: streams": 1, "watch: expired": stream.expired})
    return counts
