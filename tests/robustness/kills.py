"""Kills a `--data-dir` server under load again and again, and looks each time for what it had acknowledged."""

import asyncio
import itertools
import random
import time
from collections import Counter
from contextlib import suppress

from tests.robustness.connections import FAILURES
from tests.robustness.deployment import session
from tests.robustness.run import Outcome
from tests.support.server_process import server_process
from tests.support.waiting import eventually

PATH = "/api/v1/namespaces/default/configmaps"
WRITERS, NAMES_EACH = 8, 10
# The large ones make SQLite checkpoint every few dozen writes, so that some kills fall inside a checkpoint.
SIZES = (10, 10, 2000, 2000, 300_000)


class Ledger:
    def __init__(self, http, url, rng):
        self._http, self._url, self._rng = http, url + PATH, rng
        self._tokens = itertools.count()
        # Each name's data and revision as last acknowledged, and the data of a write that got no answer.
        self._stored, self._unanswered = {}, {}
        self._newest = 0
        self.counts = Counter()

    async def write_until_killed(self, writer):
        with suppress(*FAILURES):
            while True:
                await self._write(f"w{writer}-{self._rng.randrange(NAMES_EACH)}")

    async def _write(self, name):
        data = {"token": str(next(self._tokens)), "padding": "x" * self._rng.choice(SIZES)}
        method, url = ("PUT", f"{self._url}/{name}") if name in self._stored else ("POST", self._url)
        if method == "PUT" and self._rng.random() < 0.2:
            method, data = "DELETE", None
        self._unanswered[name] = data
        body = data and {"metadata": {"name": name}, "data": data}
        async with self._http.request(method, url, json=body) as response:
            answer = await response.json()
            assert response.ok, answer
        del self._unanswered[name]
        self._stored.pop(name, None)
        if data:
            self._stored[name] = data, int(answer["metadata"]["resourceVersion"])
            self._newest = max(self._newest, self._stored[name][1])
        self.counts["writes acknowledged"] += 1

    async def audit(self):
        async with self._http.get(self._url) as response:
            listing = await response.json()
        found = {
            item["metadata"]["name"]: (item["data"], int(item["metadata"]["resourceVersion"]))
            for item in listing["items"]
        }
        problems = []
        if int(listing["metadata"]["resourceVersion"]) < self._newest:
            problems.append(f"the revision went back from {self._newest}")
        for name in found.keys() | self._stored.keys():
            if found.get(name) == self._stored.get(name):
                continue
            if name in self._unanswered and self._unanswered[name] == found.get(name, [None])[0]:
                self.counts["writes stored but not acknowledged"] += 1
            else:
                problems.append(f"lost write: {name} is not as it was acknowledged")
        self._stored, self._unanswered = found, {}
        return problems


async def run_kills(folder, kills, seed=0):
    rng, problems = random.Random(seed), []
    with server_process(folder / "server.log", f"--data-dir={folder / 'data'}") as server:
        async with session() as http:
            ledger = Ledger(http, server.url, rng)
            began = time.monotonic()
            await server.start()
            start_seconds = time.monotonic() - began
            for _ in range(kills):
                enough = ledger.counts["writes acknowledged"] + rng.randrange(1, 100)
                async with asyncio.TaskGroup() as tasks:
                    for writer in range(WRITERS):
                        tasks.create_task(ledger.write_until_killed(writer))
                    await eventually(lambda enough=enough: ledger.counts["writes acknowledged"] >= enough)
                    server.kill()
                ledger.counts["kills under load"] += 1
                if rng.random() < 0.1:
                    server.launch()
                    await asyncio.sleep(rng.uniform(0.5, 1) * start_seconds)
                    server.kill()
                    ledger.counts["kills while starting"] += 1
                await server.start()
                problems += await ledger.audit()
    return Outcome(problems, ledger.counts)
