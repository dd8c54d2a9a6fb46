"""Judges a history. Each check yields a line for each violation.

The store's log fixes the one order in which the writes can have happened. So linearizability needs no search: it holds
if each operation can be given a moment in that order at which its answer is true, and no operation's moment is
before that of one that had ended when it began.
"""

import heapq
import math
from bisect import bisect_right
from collections import defaultdict

from tests.robustness.history import UNKNOWN

SUCCESS, MISSING, CONFLICT, GONE = 200, 404, 409, 410
# These promise that nothing was written.
REFUSALS = (429, 503)
WRITES = ("create", "update", "patch", "delete", "foreign")


class Truth:
    def __init__(self, history):
        self.changes, self.last = history.changes, history.last
        self._by_name = defaultdict(list)
        self._revisions = defaultdict(list)
        self.by_token = defaultdict(list)
        # By the name and revision of the version that was deleted.
        self.deletions = {}
        for change in self.changes:
            if change.version:
                self.by_token[change.version.token].append(change)
            else:
                self.deletions[change.name, self._by_name[change.name][-1].revision] = change
            self._by_name[change.name].append(change)
            self._revisions[change.name].append(change.revision)

    def version(self, name, revision):
        changes = self._by_name[name]
        index = bisect_right(self._revisions[name], revision)
        return changes[index - 1].version if index else None

    def listing(self, revision, colour):
        versions = (self.version(name, revision) for name in sorted(self._by_name))
        return [version for version in versions if version and colour in ("", version.colour)]

    def first_revision(self, name, start, holds):
        """The first revision from `start` on at which something holds of the key's version, or None."""
        if holds(self.version(name, start)):
            return start
        changes = self._by_name[name]
        for index in range(bisect_right(self._revisions[name], start), len(changes)):
            if holds(changes[index].version):
                return changes[index].revision
        return None

    def effect(self, operation):
        """The change that a write made, if it made one."""
        if operation.verb == "delete":
            return self.deletions.get((operation.name, operation.expected))
        return next(iter(self.by_token[operation.token]), None)

    def events(self, after, colour):
        for change in self.changes[bisect_right(self.changes, after, key=lambda change: change.revision) :]:
            old, new = (
                version if version and colour in ("", version.colour) else None
                for version in (self.version(change.name, change.revision - 1), change.version)
            )
            if new:
                yield "MODIFIED" if old else "ADDED", new
            elif old:
                yield "DELETED", old._replace(revision=change.revision)


def violations(history):
    truth = Truth(history)
    checks = check_statuses, check_writes, check_real_time, check_lists, check_watches
    return [line for check in checks for line in check(history, truth)]


def check_statuses(history, truth):
    for operation in history.operations:
        if operation.status not in (SUCCESS, MISSING, CONFLICT, GONE, UNKNOWN, *REFUSALS):
            yield f"unexpected status: {operation}"


def check_writes(history, truth):
    explained, acknowledged = set(), set()
    for operation in (each for each in history.operations if each.verb in WRITES):
        change = truth.effect(operation)
        if operation.status == SUCCESS:
            if not change or change in acknowledged or operation.versions not in ([], [change.version]):
                yield f"lost write: {operation}, but the store has {change}"
            acknowledged.add(change)
        if change and operation.status in (SUCCESS, UNKNOWN):
            made = [change] if operation.verb == "delete" else truth.by_token[operation.token]
            explained.update(made)
            if len({each.revision for each in made}) > 1:
                yield f"write applied twice: {operation}"
            if not _was_allowed(operation, truth.version(change.name, change.revision - 1), change.version):
                yield f"write ignored what was there: {operation}"
    for change in truth.changes:
        if change not in explained:
            yield f"write that nobody made, or that was refused: {change}"


def _was_allowed(operation, before, after):
    if operation.verb == "patch":
        return before and before.base == after.base
    return operation.verb == "foreign" or (before.revision if before else 0) == operation.expected


def check_real_time(history, truth):
    """Gives each operation the earliest revision that it can have, which leaves the most room for later ones."""
    running, floor = [], 0
    for operation in sorted(history.operations, key=lambda each: each.began):
        while running and running[0][0] < operation.began:
            floor = max(floor, heapq.heappop(running)[1])
        revision = _earliest_revision(operation, truth, floor)
        if revision is None:
            kind = "write out of order" if operation.verb in WRITES else "stale read"
            yield f"{kind}: revision {floor} had been seen before {operation}"
        else:
            heapq.heappush(running, (math.inf if operation.status == UNKNOWN else operation.ended, revision))


def _earliest_revision(operation, truth, floor):
    """None if the answer was not true at `floor` or later. `floor` if the operation says nothing."""
    verb, status = operation.verb, operation.status
    if verb == "list":
        if status != SUCCESS or (not operation.consistent and operation.revision < floor):
            return floor
        return operation.revision if operation.revision >= floor else None
    if status == MISSING:
        return truth.first_revision(operation.name, floor, lambda found: not found)
    if status == CONFLICT:
        return truth.first_revision(operation.name, floor, lambda found: found and found.revision != operation.expected)
    if verb == "get" and status == SUCCESS:
        return truth.first_revision(operation.name, floor, lambda found: [found] == operation.versions)
    # A delete carries no token, so the one that the store has may be another client's.
    is_identified = verb in WRITES and (status == SUCCESS or (status == UNKNOWN and verb != "delete"))
    if is_identified and (change := truth.effect(operation)):
        return change.revision if change.revision > floor else None
    return floor


def check_lists(history, truth):
    for operation in history.operations:
        if operation.verb == "list" and operation.status == SUCCESS:
            stored = truth.listing(operation.revision, operation.colour)
            if operation.revision > truth.last or operation.expected not in (0, operation.revision):
                yield f"list at the wrong revision: {operation}"
            elif operation.versions != stored:
                yield f"wrong list: {operation}, but the store had {stored}"


def check_watches(history, truth):
    for stream in history.streams:
        due = truth.events(stream.after, stream.colour)
        upcoming = next(due, None)
        for kind, seen in stream.events:
            if kind == "BOOKMARK":
                if seen > truth.last or (upcoming and upcoming[1].revision <= seen):
                    yield f"early bookmark: {seen} came before {upcoming}, via {stream.via}"
                    break
            elif (kind, seen) != upcoming:
                yield f"wrong event: {kind} {seen} came where {upcoming} was due, via {stream.via}"
                break
            else:
                upcoming = next(due, None)
