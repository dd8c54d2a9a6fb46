"""What a run is made against: a server on an embedded store, or servers that reach each etcd member over a link."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from tests.robustness.connections import FAILURES, REQUEST_SECONDS
from tests.robustness.journal import Journal
from tests.robustness.witness import PATIENCE_SECONDS, Witness
from tests.support.etcd import running_cluster
from tests.support.proxy import linked
from tests.support.server_process import server_process
from tests.support.waiting import eventually

STORES = ("memory", "data-dir", "etcd")


@dataclass
class Deployment:
    store: str
    members: list
    servers: list
    # For each server, its links to the members.
    links: list
    http: aiohttp.ClientSession
    journal: Path

    def witness(self, prefix):
        """It keeps the writes of the keys under a prefix, in the store's order: all, unless told to `begin` now."""
        return Witness(self.http, self.members, prefix) if self.members else Journal(self.journal, prefix)

    async def attempt(self, server, method, path, body=None):
        """The status and the answer, or 0 and None."""
        timeout = aiohttp.ClientTimeout(REQUEST_SECONDS)
        with suppress(*FAILURES):
            async with self.http.request(method, server.url + path, json=body, timeout=timeout) as response:
                return response.status, await response.json()
        return 0, None

    async def insist(self, method, path, body=None, server=None):
        """Repeats a request until it has worked, or finds that an earlier try did."""

        async def answer():
            status, answered = await self.attempt(server or self.servers[0], method, path, body)
            return status in (200, 201, 409) and answered

        return await eventually(answer, PATIENCE_SECONDS)

    def tracebacks(self):
        return [f"traceback: in {server.log}" for server in self.servers if "Traceback" in server.log.read_text()]


def session():
    http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), read_bufsize=2**23)
    # aiohttp would send a PUT or DELETE again when a connection breaks, and report only the second answer.
    http._retry_connection = False
    return http


@asynccontextmanager
async def deployed(folder, store, *flags, servers=2, members=3, etcd="etcd", bugs=()):
    """`servers`, `members` and `etcd` apply to the store "etcd". `bugs` names functions of `planted`."""
    folder.mkdir(exist_ok=True)
    journal = folder / "journal"
    module = ("tests.robustness.launcher", str(journal), ",".join(bugs))
    async with AsyncExitStack() as stack:
        cluster, links, store_flags = [], [], []
        if store == "etcd":
            cluster = stack.enter_context(running_cluster(folder, name=etcd, size=members))
            for number in range(servers):
                own = [await stack.enter_async_context(linked(member.port)) for member in cluster]
                links.append(own)
                # Each begins with another member.
                store_flags.append(["--etcd=" + ",".join(link.url for link in own[number:] + own[:number])])
        else:
            store_flags.append([f"--data-dir={folder / 'data'}"] if store == "data-dir" else [])
        processes = []
        for number, own_flags in enumerate(store_flags):
            log = folder / f"server{number}.log"
            process = server_process(log, "--allow-faults", *own_flags, *flags, module=module)
            processes.append(stack.enter_context(process))
        await asyncio.gather(*(process.start() for process in processes))
        yield Deployment(store, cluster, processes, links, await stack.enter_async_context(session()), journal)
