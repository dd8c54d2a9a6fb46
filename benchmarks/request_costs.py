"""The CPU time that a server spends on one request.

Each server gets the same requests, on connections that stay open, and every answer is read and checked.
wrk would not do: a short run of it includes its handshakes, and leaves out the requests that it has sent last.
"""

import asyncio
import re
from itertools import chain, count, product

import uvloop

from benchmarks import rows, workload
from benchmarks.load import HEADERS, unverified_tls

# In the order in which they run: those that add objects come last. The number is that of the requests in a slice.
LOADS = {
    "get": (rows.GET, 1000),
    "patch": (rows.PATCH, 128),
    "apply": (rows.APPLY, 128),
    "create": (rows.CREATE, 128),
    "cel": (rows.CREATE_TOY, 256),
}
# A machine's speed drifts within a second, so the servers alternate in slices. A turn adds up several, so that the
# median of the turns does not leave out garbage collections.
_SLICES = 4
# What follows the last answer counts too: etcd commits to its database every 100 ms.
_ETCD_AFTERMATH_SECONDS = 0.12
_LENGTH = re.compile(rb"\r\nContent-Length: (\d+)")
_starts = count(10**7, 1000)


class _Connection(asyncio.Protocol):
    """Sends requests one after the other. It decodes nothing, so that it is quicker than any of the servers."""

    def connection_made(self, transport):
        self.transport, self._received = transport, b""

    def send(self, requests, answers):
        self._requests, self._answers, self._done = requests, answers, asyncio.get_running_loop().create_future()
        self._send_next()
        return self._done

    def _send_next(self):
        if request := next(self._requests, None):
            self.transport.write(request)
        else:
            self._done.set_result(None)

    def data_received(self, data):
        self._received = received = self._received + data
        if (head := received.find(b"\r\n\r\n")) < 0:
            return
        length = _LENGTH.search(received, 0, head)
        if len(received) == head + 4 + int(length[1]) if length else received.endswith(b"\r\n0\r\n\r\n"):
            self._answers.append(received)
            self._received = b""
            self._send_next()

    def connection_lost(self, error):
        if not self._done.done():
            self._done.set_exception(error or ConnectionError("the server closed a connection"))


def _request(server, load, number, pods):
    body = workload.filled(workload.text(load.body), number, pods) if load.body else ""
    headers = {"Host": "127.0.0.1", **HEADERS, **load.headers, "Authorization": server.http.headers["Authorization"]}
    if body:
        headers["Content-Length"] = len(body)
    lines = [f"{load.method} {workload.filled(load.path, number, pods)} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", body]).encode()


async def _connect(server, count):
    loop, url, tls = asyncio.get_running_loop(), server.http.base_url, unverified_tls()
    opening = (loop.create_connection(_Connection, url.host, url.port, ssl=tls) for _ in range(count))
    return [connection for _, connection in await asyncio.gather(*opening)]


async def _cpu_seconds(server, connections, load, numbers, pods):
    waiting, answers = iter([_request(server, load, number, pods) for number in numbers]), []
    revision = rows.revision(server) if load.body else None
    before = server.cpu_seconds()
    await asyncio.gather(*(each.send(waiting, answers) for each in connections))
    if len(server.pids) > 1:
        await asyncio.sleep(_ETCD_AFTERMATH_SECONDS)
    seconds = server.cpu_seconds() - before
    status = b"HTTP/1.1 201" if load.method == "POST" else b"HTTP/1.1 200"
    for answer in answers:
        assert answer.startswith(status) and b'"managedFields":[{' in answer, (server.name, answer)
    assert len(answers) == len(numbers)
    assert revision is None or rows.revision(server) - revision >= len(numbers), "a request was no write of its own"
    return seconds


async def _measure(load, size, servers, turns, pods):
    connections = {server.name: await _connect(server, load.connections) for server in servers}
    costs = {server.name: [0.0] * (turns + 1) for server in servers}
    for turn, slice_ in product(range(turns + 1), range(_SLICES)):
        first = next(_starts)
        for server in servers[:: -1 if slice_ % 2 else 1]:
            seconds = await _cpu_seconds(server, connections[server.name], load, range(first, first + size), pods)
            costs[server.name][turn] += seconds / (size * _SLICES)
    for connection in chain(*connections.values()):
        connection.transport.abort()
    return {server: each[1:] for server, each in costs.items()}


def measure(name, servers, *, turns, pods):
    """For each server's name, the seconds of CPU for one request in each turn. An extra first turn warms up."""
    load, size = LOADS[name]
    if load is rows.CREATE_TOY:
        for server in servers:
            rows.define_toys(server)
    return uvloop.run(_measure(load, size, servers, turns, pods))
