"""Reads and writes etcd through its JSON gateway, so that the truth owes nothing to the client under test."""

import asyncio
import itertools
import json
from base64 import b64decode, b64encode

import aiohttp

from tests.robustness.connections import FAILURES
from tests.robustness.history import Write

ROOT = "/registry/"
_ATTEMPT = aiohttp.ClientTimeout(total=2)
PATIENCE_SECONDS = 60


def _encode(text):
    return b64encode(text.encode()).decode()


class Witness:
    def __init__(self, http, members, prefix):
        """It keeps the writes of the keys under `prefix`."""
        self._http = http
        self._prefix = ROOT + prefix
        self._urls = itertools.cycle(member.url for member in members)
        self.writes = []
        # That of an etcd that is empty.
        self.revision = 1

    async def begin(self):
        self.revision = await self._insist(self._newest)

    async def catch_up(self):
        await self._insist(self._read_history)

    async def compact(self):
        """Up to the newest revision, but never past what the witness has read."""
        await self.catch_up()
        await self._insist(lambda url: self._post(url, "kv/compaction", {"revision": self.revision}, allow=400))

    async def put(self, values):
        """All in one revision. Raises one of FAILURES if it may not have been stored."""
        puts = [{"request_put": {"key": _encode(key), "value": _encode(value)}} for key, value in values.items()]
        await self._post(next(self._urls), "kv/txn", {"success": puts})

    async def _insist(self, attempt):
        """A long history may take long to read, so it gives up only when it gets no further."""
        async with asyncio.timeout(PATIENCE_SECONDS) as patience:
            while True:
                before = self.revision
                try:
                    return await attempt(next(self._urls))
                except FAILURES:
                    await asyncio.sleep(0.05)
                if self.revision > before:
                    patience.reschedule(asyncio.get_running_loop().time() + PATIENCE_SECONDS)

    async def _post(self, url, method, body, allow=200):
        async with self._http.post(f"{url}/v3/{method}", json=body, timeout=_ATTEMPT) as response:
            if response.status != allow:
                response.raise_for_status()
            return await response.json()

    async def _newest(self, url):
        return int((await self._post(url, "kv/range", {"key": _encode("none")}))["header"]["revision"])

    async def _read_history(self, url):
        newest = await self._newest(url)
        if newest == self.revision:
            return
        everything = {"key": _encode("\0"), "range_end": _encode("\0"), "start_revision": self.revision + 1}
        timeout = aiohttp.ClientTimeout(sock_read=5)
        async with self._http.post(f"{url}/v3/watch", json={"create_request": everything}, timeout=timeout) as answer:
            while self.revision < newest:
                line = await answer.content.readline()
                if not line.endswith(b"\n") or "result" not in (message := json.loads(line)):
                    raise aiohttp.ClientPayloadError
                for event in message["result"].get("events", []):
                    self._record(event)

    def _record(self, event):
        key, revision = b64decode(event["kv"]["key"]).decode(), int(event["kv"]["mod_revision"])
        assert revision - self.revision in (0, 1), "etcd's own history has a gap"
        self.revision = revision
        if key.startswith(self._prefix):
            value = None if event.get("type") == "DELETE" else b64decode(event["kv"].get("value", ""))
            self.writes.append(Write(revision, key.removeprefix(ROOT), value))
