"""The clients of a run. They choose at random, talk to any server, and write down what they see."""

import asyncio
import itertools
import json
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import aiohttp
import msgspec

from tests.robustness.connections import FAILURES, REQUEST_SECONDS, Connections
from tests.robustness.history import UNKNOWN, Operation, Stream, Version
from tests.robustness.witness import ROOT

# Few, so that the clients get in each other's way.
NAMES = ("a", "b", "c", "d", "e")
COLOURS = ("red", "blue")
# Written once the faults have ended. A watcher that has seen it has seen everything.
LAST_NAME = "last"
_REQUEST = aiohttp.ClientTimeout(total=REQUEST_SECONDS)
# After a refusal or no answer, so that an outage does not fill the history with operations that show nothing.
_BACKOFF_SECONDS = 0.03
_tokens = map(str, itertools.count())


def configmap(name, token, colour, **metadata):
    metadata = {"name": name, "labels": {"colour": colour}, **metadata}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"token": token, "base": token}}


def _selector(colour):
    return {"labelSelector": f"colour={colour}"} if colour else {}


class Client:
    def __init__(self, http, servers, namespace, history, rng):
        self._http, self._servers, self._history, self._rng = http, servers, history, rng
        self._namespace, self._path = namespace, f"/api/v1/namespaces/{namespace}/configmaps"
        # The revision at which it last saw each name, and that of its last list.
        self._known, self._listed = {}, 0
        self._connections = Connections()

    def close(self):
        self._connections.close()

    async def work(self, stop):
        steps = [self.write] * 5 + [self.patch, self.delete, self.get, self.get, self.list, self.list]
        await self._repeat(steps, stop)

    async def read(self, stop):
        await self._repeat([self.get], stop)

    async def _repeat(self, steps, stop):
        while not stop.is_set():
            operation = await self._rng.choice(steps)(self._rng.choice(NAMES))
            if operation and operation.status in (UNKNOWN, 429, 503):
                await asyncio.sleep(_BACKOFF_SECONDS)

    async def write(self, name, colour=None):
        token, colour = next(_tokens), colour or self._rng.choice(COLOURS)
        if not (expected := self._known.get(name, 0)):
            return await self._one("create", "POST", name, configmap(name, token, colour), token=token)
        body = configmap(name, token, colour, resourceVersion=str(expected))
        operation = await self._one("update", "PUT", name, body, token=token, expected=expected)
        return await self.get(name) if operation.status == 409 else operation

    async def patch(self, name):
        token = next(_tokens)
        return await self._one("patch", "PATCH", name, {"data": {"token": token}}, token=token)

    async def delete(self, name):
        if not (expected := self._known.get(name, 0)):
            return None
        body = {"preconditions": {"resourceVersion": str(expected)}}
        return await self._one("delete", "DELETE", name, body, expected=expected)

    async def get(self, name):
        return await self._one("get", "GET", name)

    async def list(self, _=None):
        """Returns the operation. Each page may come from another server."""
        colour, paging = self._rng.choice(("", "", *COLOURS)), self._rng.choice(({}, {"limit": 2}))
        exact = {"resourceVersion": self._listed, "resourceVersionMatch": "Exact"} if self._listed else {}
        freshness = self._rng.choice(({}, {}, {"resourceVersion": 0}, exact))
        expected = freshness.get("resourceVersion", 0)
        with self._recording(verb="list", colour=colour, consistent=not freshness, expected=expected) as operation:
            query = urlencode({**_selector(colour), **paging, **freshness})
            status, page = await self._request(operation, "GET", f"?{query}")
            while status == 200:
                operation.revision = operation.revision or int(page["metadata"]["resourceVersion"])
                operation.versions += map(Version.of, page["items"])
                if not (token := page["metadata"].get("continue")):
                    self._listed = operation.revision
                    break
                query = urlencode({**_selector(colour), **paging, "continue": token})
                status, page = await self._request(operation, "GET", f"?{query}")
            operation.status = status
        return operation

    async def write_in_etcd(self, witness, prefix):
        """As another program might: two objects in one revision, or a key that is none of the server's."""
        if self._rng.random() < 0.5:
            with suppress(*FAILURES):
                await witness.put({"/elsewhere": "x"})
            return
        token, names = next(_tokens), self._rng.sample(NAMES, 2)
        objects = [configmap(name, token, self._rng.choice(COLOURS), namespace=self._namespace) for name in names]
        with self._recording(verb="foreign", token=token) as operation:
            await witness.put({ROOT + prefix + obj["metadata"]["name"]: json.dumps(obj) for obj in objects})
            operation.status = 200

    async def watch(self, colour):
        """Resumes wherever it was, on any server, until it has seen the last write."""
        position, names = 0, set()
        while LAST_NAME not in names:
            server = self._rng.choice(self._servers)
            stream = Stream(after=position, colour=colour, via=server.url)
            with suppress(*FAILURES):
                await self._follow(server, stream, names)
            position = 0 if stream.expired else stream.position
            await asyncio.sleep(0.02)

    async def _follow(self, server, stream, names):
        """Without a position, it asks for the initial events, which count as a consistent list."""
        initial = {"sendInitialEvents": "true", "resourceVersionMatch": "NotOlderThan"}
        start = {"resourceVersion": stream.after} if stream.after else initial
        # The server sends a bookmark two seconds before the timeout.
        query = {"watch": 1, "allowWatchBookmarks": 1, "timeoutSeconds": 3, **_selector(stream.colour), **start}
        listing = Operation(verb="list", began=time.monotonic(), colour=stream.colour, via=server.url)
        leaves_early = self._rng.random() < 0.5
        async with self._http.get(server.url + self._path, params=query, timeout=_REQUEST) as response:
            assert response.status in (200, 429, 503), await response.text()
            self._history.streams.append(stream)
            while response.status == 200 and (line := await response.content.readline()).endswith(b"\n"):
                kind, obj = (event := msgspec.json.decode(line))["type"], event["object"]
                if kind == "ERROR":
                    assert obj["code"] in (410, 429, 503, 504), obj
                    stream.expired = obj["code"] == 410
                    return
                if stream.after:
                    seen = int(obj["metadata"]["resourceVersion"]) if kind == "BOOKMARK" else Version.of(obj)
                    stream.events.append((kind, seen))
                    names.add(obj["metadata"].get("name"))
                elif kind == "BOOKMARK":
                    stream.after = listing.revision = int(obj["metadata"]["resourceVersion"])
                    listing.status, listing.ended = 200, time.monotonic()
                    listing.versions.sort()
                    self._history.operations.append(listing)
                    names.update(version.name for version in listing.versions)
                else:
                    listing.versions.append(Version.of(obj))
                if LAST_NAME in names or (leaves_early and self._rng.random() < 0.01):
                    return

    async def _one(self, verb, method, name, body=None, **facts):
        with self._recording(verb=verb, name=name, **facts) as operation:
            path = "" if verb == "create" else f"/{name}"
            operation.status, answer = await self._request(operation, method, path, body)
            if operation.status == 200 and verb != "delete":
                operation.versions = [Version.of(answer)]
                self._known[name] = operation.versions[0].revision
            elif operation.status in (200, 404):
                self._known.pop(name, None)
        return operation

    async def _request(self, operation, method, path="", body=None):
        server = self._rng.choice(self._servers)
        operation.via = server.url
        status, answer = await self._connections.request(server, method, self._path + path, body)
        return {201: 200, 504: UNKNOWN}.get(status, status), answer

    @contextmanager
    def _recording(self, **facts):
        operation = Operation(began=time.monotonic(), **facts)
        self._history.operations.append(operation)
        with suppress(*FAILURES):
            yield operation
        operation.ended = time.monotonic()
