"""Waits until a cluster has come to rest, and says what keeps it from that."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import aclosing
from itertools import groupby, pairwise
from typing import Any

import msgspec

from apiserver.clock import real_monotonic
from apiserver.endpoints.metrics import Exchange
from apiserver.faults import WRITES
from apiserver.meta.text import printable
from apiserver.server import Server
from apiserver.storage.protocol import Change, CompactedError
from apiserver.testing.contents import described, object_at

# Leases are renewed for as long as their holders live.
_HEARTBEATS = "leases"
_POLL_SECONDS = 0.005
# What Retry-After says.
_RETRY_SECONDS = 1
# These change with every write, whatever its reason.
_BOOKKEEPING = {".metadata.generation", ".metadata.managedFields"}
_MOST_CHANGES_READ = 50
_MOST_NAMES = 10
_ABSENT = "(absent)"


async def settle(server: Server, quiet: float, timeout: float) -> str:
    """Returns "" once the cluster is at rest, or what kept it from that. A crash of any part ends it at once."""
    deadline = real_monotonic() + timeout
    first_revision = server.registry.feed.revision
    earlier_requests = set(map(id, _client_writes(server)))
    progress = _progress(server)
    quiet_since = real_monotonic()
    while True:
        if server.supervisor.failures:
            return str(server.supervisor.failures[0])
        is_idle = server.supervisor.is_idle
        now = real_monotonic()
        if not is_idle or _progress(server) != progress:
            progress = _progress(server)
            quiet_since = now
        # Without a client, nothing can follow once the controllers are idle.
        elif not server.observer.journal or now - quiet_since >= quiet + _retry_wait(server):
            return ""
        if now >= deadline:
            requests = [each for each in _client_writes(server) if id(each) not in earlier_requests]
            outstanding = server.supervisor.outstanding
            reasons = [await _repeated_writes(server, first_revision, requests), _still_at_work(outstanding)]
            return printable("; ".join(filter(None, reasons)) or f"it has not been quiet for {quiet} s yet")
        await asyncio.sleep(_POLL_SECONDS)


def _client_writes(server: Server) -> Iterator[Exchange]:
    """The newest first."""
    journal = reversed(server.observer.journal or ())
    return (each for each in journal if each.verb in WRITES and each.resource != _HEARTBEATS)


def _retry_wait(server: Server) -> float:
    """A client whose last write failed for a passing reason is likely to be waiting, not done."""
    last = next(_client_writes(server), None)
    return _RETRY_SECONDS if last and (last.status in (409, 429) or last.status >= 500) else 0


def _progress(server: Server) -> tuple[int, int]:
    """Changes with each write that is stored, and with each that a client tries."""
    cachers = server.registry.cachers.values()
    revision = max(cacher.last_written for cacher in cachers if cacher.name.partition(".")[0] != _HEARTBEATS)
    return revision, id(next(_client_writes(server), None))


def _still_at_work(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return f"still at work: {', '.join(names[:_MOST_NAMES])}{more}" if names else ""


async def _repeated_writes(server: Server, since: int, requests: list[Exchange]) -> str:
    changes = await _changes_by_key(server, since)
    key, repeats = max(changes.items(), key=lambda item: len(item[1]), default=("", []))
    if len(repeats) > 2:
        resource, namespace, name = object_at(server, key)
        writers = {each.user for each in requests if (each.resource, each.name) == (resource.partition(".")[0], name)}
        by = f" by {', '.join(sorted(writers))}" if writers else ""
        return f"{described(resource, namespace, name)} was written {len(repeats)} times{by}, and {_flip(repeats)}"
    if len(changes) > 2:
        resource, count = Counter(object_at(server, key)[0] for key in changes).most_common(1)[0]
        return f"{count} different {resource} were written"
    if requests:
        line, count = Counter(map(str, requests)).most_common(1)[0]
        return f"this write was sent {count} times, and changed nothing: {line}"
    return ""


async def _changes_by_key(server: Server, since: int) -> dict[str, list[Change]]:
    store = server.registry.store
    newest = await store.revision()
    since = max(since, store.compacted)
    changes: dict[str, list[Change]] = defaultdict(list)
    if newest == since:
        return changes
    try:
        async with aclosing(store.watch("", since)) as batches:
            async for batch in batches:
                for change in batch.changes:
                    if object_at(server, change.key)[0].partition(".")[0] not in (_HEARTBEATS, "events", ""):
                        changes[change.key].append(change)
                if batch.revision >= newest:
                    break
    except CompactedError:
        pass
    return changes


def _flip(changes: list[Change]) -> str:
    """Names the field that changed most often, with its last values."""
    changes = changes[-_MOST_CHANGES_READ:]
    if any(change.value is None for change in changes):
        return "it is deleted and created again"
    states = [dict(_leaves(msgspec.json.decode(change.value or b""), "")) for change in changes]
    flips: Counter[str] = Counter()
    for before, after in pairwise(states):
        flips.update(sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path)))
    if not flips:
        return "only its managedFields change"
    path = flips.most_common(1)[0][0]
    values = [state.get(path, _ABSENT)[:80] for state in states]
    distinct = [value for value, _ in groupby(values)]
    return f"{path} keeps changing: {' -> '.join(distinct[-4:])}"


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if path in _BOOKKEEPING:
        return
    if type(value) is dict and value:
        for name, item in value.items():
            yield from _leaves(item, f"{path}.{name}")
    elif type(value) is list and value:
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path}[{index}]")
    else:
        yield path, msgspec.json.encode(value).decode()
