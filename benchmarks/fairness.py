"""python -m benchmarks.fairness: how long one user's GET takes while another keeps many large lists in flight."""

import asyncio
import ssl
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

import aiohttp

from benchmarks.servers import started

CONFIGMAPS = "/api/v1/namespaces/default/configmaps"
OBJECTS = 2000
LISTS = 200
# Long enough for the busy level to borrow seats twice.
SECONDS = 25


def fill(server):
    for number in range(OBJECTS):
        data = {f"key{key}": "x" * 40 for key in range(10)}
        server.call("POST", CONFIGMAPS, json={"metadata": {"name": f"c{number}"}, "data": data})
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}
    users = [{"kind": "User", "name": name} for name in ("busy", "other")]
    binding = {"metadata": {"name": "view"}, "roleRef": role, "subjects": users}
    server.call("POST", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", json=binding)


def session_of(server, user):
    """Each of its requests takes a new connection."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname = False
    tls.verify_mode = ssl.CERT_NONE
    connector = aiohttp.TCPConnector(ssl=tls, limit=0, force_close=True)
    headers = {"Authorization": server.http.headers["Authorization"], "Impersonate-User": user}
    return aiohttp.ClientSession(str(server.http.base_url), connector=connector, headers=headers)


async def keep_listing(session, statuses):
    while True:
        async with session.get(CONFIGMAPS, headers={"Accept": "application/yaml"}) as answer:
            await answer.read()
            statuses[answer.status] += 1


def time_one_get(server):
    """In a thread, so that the busy user's work in this process is not counted.

    Also gives the server's CPU time meanwhile, which depends less on what else the machine does.
    """
    began, spent = time.monotonic(), server.cpu_seconds()
    server.call("GET", CONFIGMAPS + "/c0", headers={"Impersonate-User": "other", "Connection": "close"})
    return time.monotonic() - began, server.cpu_seconds() - spent


async def measure(server):
    waits, statuses = [], Counter()
    async with session_of(server, "busy") as busy:
        listing = [asyncio.create_task(keep_listing(busy, statuses)) for _ in range(LISTS)]
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            await asyncio.sleep(0.25)
            waits.append(await asyncio.to_thread(time_one_get, server))
        for task in listing:
            task.cancel()
        await asyncio.wait(listing)
    print(f"{len(waits)} GETs, beside lists that ended with {dict(statuses)}")
    for name, seconds in zip(("elapsed", "the server's CPU"), zip(*waits, strict=True), strict=True):
        print(f"{name}: median {median(seconds):.2f} s, longest {max(seconds):.2f} s")


def main():
    with tempfile.TemporaryDirectory() as folder, started("embedded", Path(folder, "server")) as server:
        fill(server)
        time_one_get(server)  # It closes the connection that filled the server.
        asyncio.run(measure(server))


if __name__ == "__main__":
    main()
