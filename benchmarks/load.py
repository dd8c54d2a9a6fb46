"""Puts load on a server: requests through wrk, and watches through plain sockets."""

import asyncio
import json
import shutil
import ssl
import subprocess
import sys
import time
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import aiohttp
import uvloop

from benchmarks import workload

_SCRIPT = Path(__file__).with_name("requests.lua")
# Each run numbers its requests from a start of its own, so that no name and no body comes twice.
_starts = count(10**8, 10**8)
HEADERS = {"Content-Type": "application/json", "User-Agent": "bench"}
_EVENT = b'{"type":"MODIFIED"'


@dataclass
class Load:
    method: str
    path: str
    connections: int
    body: object = None
    headers: dict = field(default_factory=dict)

    def start(self, server, seconds, *, pods):
        if not shutil.which("wrk"):
            sys.exit("the benchmark needs wrk, which Debian and Homebrew have")
        headers = {**HEADERS, **self.headers, "Authorization": server.http.headers["Authorization"]}
        body = workload.text(self.body) if self.body else ""
        arguments = [self.method, self.path, body, next(_starts), pods]
        command = ["wrk", "-t1", f"-c{self.connections}", f"-d{seconds}s", "--timeout=120s", f"-s{_SCRIPT}"]
        command += [f"-H{name}: {value}" for name, value in headers.items()]
        command += [str(server.http.base_url), "--", *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def run(self, server, seconds, *, pods):
        cpu = server.cpu_seconds()
        result = finish(self.start(server, seconds, pods=pods))
        return summary(result, result["requests"], result["seconds"], server.cpu_seconds() - cpu)


def finish(process):
    result = json.loads(process.communicate()[0].splitlines()[-1])
    assert result["requests"] and not result["failures"], result
    return result


def summary(result, operations, seconds, cpu):
    return {
        "rate": operations / seconds,
        "operations": operations,
        "cpu": cpu / operations * 1e6,
        "p50": result["p50"],
        "p99": result["p99"],
        "size": result["bytes"] / result["requests"],
    }


def fill(server, path, body, first, last):
    """Creates the objects numbered from `first` up to `last`. wrk cannot stop at a count."""
    numbers, template = iter(range(first, last)), workload.text(body)

    async def create(session):
        for number in numbers:
            async with session.post(path, data=workload.filled(template, number)) as answer:
                assert answer.status == 201, await answer.text()
                await answer.read()

    async def create_all():
        headers = {**HEADERS, "Authorization": server.http.headers["Authorization"]}
        connector = aiohttp.TCPConnector(ssl=False)
        async with aiohttp.ClientSession(str(server.http.base_url), headers=headers, connector=connector) as session:
            await asyncio.gather(*(create(session) for _ in range(32)))

    uvloop.run(create_all())


def unverified_tls():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    # Where OpenSSL is set to prefer P-384, 5,000 handshakes would take minutes. They are not part of what is timed.
    tls.set_ecdh_curve("prime256v1")
    return tls


class _Watcher(asyncio.Protocol):
    """Counts events without decoding them, so that the client is not what is measured."""

    def __init__(self):
        self.events, self.last_arrival, self._tail = 0, 0, b""
        self.opened = asyncio.get_running_loop().create_future()

    def data_received(self, data):
        if not self.opened.done():
            self.opened.set_result(data)
        overlap = len(_EVENT) - 1
        self.events += data.count(_EVENT) + (self._tail + data[:overlap]).count(_EVENT)
        self._tail, self.last_arrival = (self._tail + data[-overlap:])[-overlap:], time.perf_counter()


def deliver(server, queries, writes, seconds, *, pods, copies):
    """Events a second that reach one watcher for each query, while `writes` runs. Each write has `copies` readers."""
    return uvloop.run(_deliver(server, queries, writes, seconds, pods, copies))


async def _deliver(server, queries, writes, seconds, pods, copies):
    loop, url, tls = asyncio.get_running_loop(), server.http.base_url, unverified_tls()
    revision = server.call("GET", workload.PODS, params={"limit": 1})["metadata"]["resourceVersion"]
    opening = asyncio.Semaphore(16)

    async def watch(query):
        async with opening:
            transport, watcher = await loop.create_connection(_Watcher, url.host, url.port, ssl=tls)
            target = f"/api/v1/pods?watch=true&resourceVersion={revision}&{query}"
            authorization = server.http.headers["Authorization"]
            transport.write(
                f"GET {target} HTTP/1.1\r\nHost: {url.host}\r\nAuthorization: {authorization}\r\n\r\n".encode()
            )
            assert (await watcher.opened).startswith(b"HTTP/1.1 200")
            return transport, watcher

    transports, watchers = zip(*await asyncio.gather(*map(watch, queries)), strict=True)
    cpu, began = server.cpu_seconds(), time.perf_counter()
    result = await asyncio.to_thread(finish, writes.start(server, seconds, pods=pods))
    while time.perf_counter() - max(watcher.last_arrival for watcher in watchers) < 0.3:
        await asyncio.sleep(0.1)
    delivered, ended = sum(each.events for each in watchers), max(each.last_arrival for each in watchers)
    measured = summary(result, delivered, ended - began, server.cpu_seconds() - cpu)
    for transport in transports:
        transport.abort()
    # kube-apiserver closes a watcher that falls behind, so only ours is held to every event.
    assert server.name == "kube-apiserver" or delivered >= result["requests"] * copies, (delivered, result)
    return measured
