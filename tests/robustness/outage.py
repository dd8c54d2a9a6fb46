"""Takes etcd away from a server for a while, and times what fails and what comes back."""

import asyncio
import time
from collections import Counter

import httpx

from tests.robustness.run import Outcome
from tests.support.etcd import running_etcd
from tests.support.objects import configmap
from tests.support.server_process import server_process

PATH = "/api/v1/namespaces/default/configmaps"
FAILS_WITHIN, RECOVERS_WITHIN = 5, 2


async def run_outage(folder, seconds, how):
    """`how` is "killed" or "frozen"."""
    problems, slowest = [], 0
    with running_etcd(folder / how) as etcd, server_process(folder / f"{how}.log", f"--etcd={etcd.url}") as server:
        await server.start()
        async with (
            httpx.AsyncClient(base_url=server.url, timeout=seconds + 60, trust_env=False) as http,
            http.stream("GET", PATH, params={"watch": "true", "fieldSelector": "metadata.name=after"}) as watch,
        ):
            (etcd.kill if how == "killed" else etcd.freeze)()
            end = time.monotonic() + seconds
            while (began := time.monotonic()) < end:
                stale, *refused = await asyncio.gather(
                    http.get(PATH, params={"resourceVersion": 0}),
                    http.get(PATH),
                    http.post(PATH, json=configmap("during")),
                )
                slowest = max(slowest, time.monotonic() - began)
                if not stale.is_success or any(answer.is_success for answer in refused):
                    problems.append(f"without etcd the answers were {stale} and {refused}")
            await asyncio.to_thread(etcd.start if how == "killed" else etcd.thaw)
            returned = time.monotonic()
            (await http.post(PATH, json=configmap("after"))).raise_for_status()
            await anext(watch.aiter_lines())
            (await http.get(PATH)).raise_for_status()
            recovery = time.monotonic() - returned
    if slowest > FAILS_WITHIN or recovery > RECOVERS_WITHIN:
        problems.append("too slow")
    spans = {f"ms for the slowest refusal, etcd {how}": slowest, f"ms until all worked again, etcd {how}": recovery}
    return Outcome(problems, Counter({what: round(span * 1000) for what, span in spans.items()}))
