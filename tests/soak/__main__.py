"""python -m tests.soak: churn, and watchers that come, go and stall. Memory and open files must level off."""

import argparse
import asyncio
import os
import random
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import aiohttp

from tests.support.objects import pod
from tests.support.server_process import server_process

PODS = "/api/v1/namespaces/default/pods"
WRITERS, WATCHERS, STALLERS, SAMPLES = 4, 20, 10, 20
# How much higher the last quarter of the run may peak than the one before it.
GROWTH = 1.1


async def churn(session, number, counts):
    """Names and label values never repeat, so whatever remembers them would grow."""
    for turn in range(10**9):
        name = f"p{number}-{turn}"
        requests = [
            ("POST", PODS, pod(name, {"turn": name})),
            ("PATCH", f"{PODS}/{name}", {"metadata": {"labels": {"done": name}}}),
            ("GET", f"{PODS}?labelSelector=turn={name}", None),
            *([("DELETE", f"{PODS}/p{number}-{turn - 100}", None)] if turn >= 100 else []),
        ]
        for method, path, body in requests:
            headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
            async with session.request(method, path, json=body, headers=headers, raise_for_status=True) as answer:
                await answer.read()
            counts["requests"] += 1
        await asyncio.sleep(0.01)


async def watch(url, chance, counts, *, stalls):
    host, port = url.removeprefix("http://").split(":")
    while True:
        reader, writer = await asyncio.open_connection(host, port)
        try:
            query = chance.choice(["", f"&labelSelector=turn=p0-{chance.randrange(10**6)}"])
            writer.write(f"GET {PODS}?watch=true{query} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
            counts["stalled watches" if stalls else "watches"] += 1
            async with asyncio.timeout(chance.uniform(20, 90) if stalls else chance.uniform(0.1, 3)):
                while await (asyncio.Event().wait() if stalls else reader.read(2**16)):
                    pass
        except TimeoutError:
            pass
        finally:
            writer.transport.abort()


def held(pid):
    megabytes = int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024
    return megabytes, len(os.listdir(f"/proc/{pid}/fd"))


async def soak(server, seconds):
    await server.start()
    counts, samples, chance = Counter(), [], random.Random(1)
    async with aiohttp.ClientSession(server.url) as session, asyncio.TaskGroup() as group:
        work = [churn(session, number, counts) for number in range(WRITERS)]
        work += [watch(server.url, chance, counts, stalls=number < STALLERS) for number in range(WATCHERS + STALLERS)]
        tasks = [group.create_task(each) for each in work]
        for number in range(1, SAMPLES + 1):
            await asyncio.sleep(seconds / SAMPLES)
            samples.append(held(server.process.pid))
            print(f"{seconds * number / SAMPLES:.0f} s: {samples[-1][0]} MB, {samples[-1][1]} open files", flush=True)
        for task in tasks:
            task.cancel()
    print(dict(counts))
    quarter = SAMPLES // 4
    series = zip(*samples, strict=True)
    return all(max(values[-quarter:]) <= GROWTH * max(values[-2 * quarter : -quarter]) for values in series)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        server_process(Path(folder, "log"), f"--data-dir={folder}/data") as server,
    ):
        is_level = asyncio.run(soak(server, options.seconds))
    sys.exit(0 if is_level else "memory or open files were still growing")


main()
