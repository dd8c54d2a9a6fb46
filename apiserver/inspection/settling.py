"""Waits until a cluster is idle ("at rest"), or says what keeps it busy."""

import asyncio
from collections import Counter, defaultdict
from itertools import groupby, islice

from apiserver.clock import real_monotonic
from apiserver.faults import WRITES
from apiserver.inspection.contents import described
from apiserver.inspection.differences import changed_fields, shown
from apiserver.journal import EVENTS, Exchange, Journal, StoredChange, is_for_lease
from apiserver.meta.text import printable
from apiserver.meta.well_known import LEASES
from apiserver.supervisor import Supervisor

DEFAULT_QUIET_SECONDS = 0.25
DEFAULT_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 0.005
# What Retry-After says.
_RETRY_SECONDS = 1
_MOST_CHANGES_READ = 50
_MOST_NAMES = 10


async def settle(journal: Journal, supervisor: Supervisor, quiet: float, timeout: float) -> str:
    """Returns "" once the cluster is at rest, or a sentence on why it is not. A crash of any part ends it at once."""
    quiet_since = real_monotonic()
    deadline = quiet_since + timeout
    earlier_changes = journal.change_count
    earlier_requests = journal.request_count
    activity = journal.activity
    while not supervisor.failures:
        now = real_monotonic()
        if not supervisor.is_idle or journal.writes_under_way or journal.activity != activity:
            activity = journal.activity
            quiet_since = now
        # Without a client, nothing can follow once the controllers are idle.
        elif not journal.requests or now - quiet_since >= quiet + _retry_wait(journal):
            return ""
        if now >= deadline:
            changes = [change for change in journal.changes if change.number > earlier_changes]
            requests = list(islice(reversed(journal.requests), journal.request_count - earlier_requests))
            reasons = [
                _repeated_changes(changes) or _repeated_requests(requests),
                _still_at_work([*supervisor.outstanding, *journal.writes_under_way]),
            ]
            why = "; ".join(filter(None, reasons)) or f"it has not been quiet for {quiet} s yet"
            return printable(f"the cluster did not settle in {timeout} s: {why}")
        await asyncio.sleep(_POLL_SECONDS)
    return str(supervisor.failures[0])


def _retry_wait(journal: Journal) -> float:
    """A client whose last write got a transient error is likely to be waiting to retry, and not done."""
    last = journal.last_client_write
    return _RETRY_SECONDS if last and (last.status in (409, 429) or last.status >= 500) else 0


def _still_at_work(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return f"still at work: {', '.join(names[:_MOST_NAMES])}{more}" if names else ""


def _repeated_changes(changes: list[StoredChange]) -> str:
    by_object: dict[tuple[str, str, str], list[StoredChange]] = defaultdict(list)
    for change in changes:
        if change.resource not in (LEASES, EVENTS):
            by_object[change.resource, change.namespace, change.name].append(change)
    repeats = max(by_object.values(), key=len, default=[])
    if len(repeats) > 2:
        subject = described(repeats[0].resource, repeats[0].namespace, repeats[0].name)
        writers = ", ".join(sorted({change.author.user for change in repeats}))
        return f"{subject} was written {len(repeats)} times by {writers}, and {_flip(repeats)}"
    if len(by_object) > 2:
        resource, count = Counter(resource for resource, _, _ in by_object).most_common(1)[0]
        return f"{count} different {resource} were written"
    return ""


def _repeated_requests(requests: list[Exchange]) -> str:
    writes = Counter(str(each) for each in requests if each.verb in WRITES and not is_for_lease(each))
    if not writes:
        return ""
    line, count = writes.most_common(1)[0]
    # Had it changed its object that often, `_repeated_changes` would have said so.
    return f"this write was sent {count} times, and changed nothing: {line}" if count > 2 else f"it got {line}"


def _flip(changes: list[StoredChange]) -> str:
    """Names the field that changed most often, with its last values."""
    changes = changes[-_MOST_CHANGES_READ:]
    if any(change.after is None for change in changes):
        return "it is deleted and created again"
    differences = [changed_fields(change) for change in changes if change.before]
    flips = Counter(path for fields in differences for path in fields)
    if not flips:
        return "only its managedFields change"
    path = flips.most_common(1)[0][0]
    values = [shown(value) for fields in differences for value in fields.get(path, ())]
    distinct = [value for value, _ in groupby(values)]
    return f".{path} keeps changing: {' -> '.join(distinct[-4:])}"
