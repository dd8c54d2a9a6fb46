"""The one record of who did what: each request, each stored change, and each right that was used.

A server keeps it only for tests, with `--allow-faults`. Recording does no work on an object: a change holds the same
bytes as the store. It outlasts a restart of the server.
"""

from collections import deque
from typing import NamedTuple

import msgspec

from apiserver.auth.usage import Usage
from apiserver.clock import Clock
from apiserver.faults import WRITES
from apiserver.meta.text import printable
from apiserver.meta.users import Author
from apiserver.meta.well_known import LEASES

# Enough for any test, while one that runs for hours does not grow without bound. The oldest entries go first.
MOST_REQUESTS = 100_000
MOST_CHANGES = 50_000
MOST_CHANGE_BYTES = 64 * 1024 * 1024
EVENTS = "events"


class Exchange(NamedTuple):
    """One request and how it was answered."""

    method: str
    # With the query.
    path: str
    # get, list, watch, create, update, patch, delete or deletecollection. Off the resource paths, the method.
    verb: str
    resource: str
    subresource: str
    namespace: str
    name: str
    user: str
    status: int
    # Why it was refused, or "".
    message: str

    def __str__(self) -> str:
        line = f"{self.status} {self.method} {self.path}" + (f" as {self.user}" if self.user else "")
        line += f": {self.message}" if self.message else ""
        return printable(line)


def is_for_lease(exchange: Exchange) -> bool:
    return exchange.resource == LEASES.partition(".")[0]


class StoredChange(msgspec.Struct, gc=False):
    # Counts all changes, from 1.
    number: int
    # Seconds since the epoch, on the server's clock.
    time: float
    author: Author
    # The name of the resource's cacher, such as "deployments.apps".
    resource: str
    subresource: str
    namespace: str
    name: str
    # The stored JSON. None before a create, and after the object's removal.
    before: bytes | None
    after: bytes | None

    @property
    def size(self) -> int:
        return len(self.before or b"") + len(self.after or b"")


class Journal:
    """Only the server's event loop writes to it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.requests: deque[Exchange] = deque(maxlen=MOST_REQUESTS)
        self.request_count = 0
        self.changes: deque[StoredChange] = deque()
        self.change_count = 0
        self._change_bytes = 0
        self.usage = Usage()
        # The next three leave Leases out, since renewing one is no sign of work.
        # Rises with each change that is stored, and with each write that a client tries.
        self.activity = 0
        self.last_client_write: Exchange | None = None
        # The clients' writes that have no answer yet, each described by a line.
        self.writes_under_way: list[str] = []

    def note_request(self, exchange: Exchange) -> None:
        self.requests.append(exchange)
        self.request_count += 1
        if exchange.verb in WRITES and not is_for_lease(exchange):
            self.activity += 1
            self.last_client_write = exchange

    def note_change(
        self,
        author: Author,
        resource: str,
        subresource: str,
        namespace: str,
        name: str,
        before: bytes | None,
        after: bytes | None,
    ) -> None:
        self.change_count += 1
        change = StoredChange(
            self.change_count, self._clock.now(), author, resource, subresource, namespace, name, before, after
        )
        self.changes.append(change)
        self._change_bytes += change.size
        while len(self.changes) > MOST_CHANGES or self._change_bytes > MOST_CHANGE_BYTES:
            self._change_bytes -= self.changes.popleft().size
        if resource != LEASES:
            self.activity += 1
