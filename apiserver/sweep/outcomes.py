"""What is known of a run once it has ended, and the pairs that follow from the run without faults."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal

import msgspec

from apiserver.sweep.pairs import CRASH, ERROR_TEXTS, SLOW_CLUSTER, Pair, Scope, Write


class Sent(msgspec.Struct):
    """One write that came over HTTP."""

    user: str
    agent: str
    verb: str
    resource: str
    is_in_scope: bool
    may_conflict: bool
    may_crash: bool


class Sequel(msgspec.Struct):
    """What a client did after the fault was injected at its write."""

    kind: Literal["retried", "went on", "had not retried"]
    # From the fault to the retry, or else to the end of the test.
    seconds: float
    # The first other write, if it went on.
    next_write: str = ""


class Observed(msgspec.Struct):
    """What one cluster saw of a run."""

    sent: list[Sent] = []
    # Whether the fault happened here.
    is_hit: bool = False
    sequel: Sequel | None = None
    # Whether somebody then put the fault's error into an object, as a controller does into a status or an Event.
    has_stored_the_error: bool = False
    # The resource, namespace and name of each object that was there when the test ended.
    objects: list[tuple[str, str, str]] = []
    # A namespace, a pod and a container for each restart, but for one that the fault itself was.
    restarts: list[tuple[str, str, str]] = []
    # The first unexpected exception in a part of the cluster.
    crash: str = ""


@dataclass
class Outcome:
    # None for the run without faults.
    pair: Pair | None
    # What went wrong, in a line, or "".
    failure: str
    seconds: float
    # By their names.
    clusters: dict[str, Observed] = field(default_factory=dict)
    # The end of what a command printed.
    output: str = ""

    @property
    def is_hit(self) -> bool:
        return any(cluster.is_hit for cluster in self.clusters.values())

    @property
    def sequel(self) -> Sequel | None:
        return next((cluster.sequel for cluster in self.clusters.values() if cluster.sequel), None)

    @property
    def is_tests_own_write(self) -> bool:
        """Whether the test failed with the fault's very error, which it can have only from a call that it made itself.

        A controller's error would have to reach it through an object.
        """
        text = ERROR_TEXTS.get(self.pair.fault) if self.pair else None
        if not text or text not in self.failure or not self.sequel or self.sequel.kind == "retried":
            return False
        return not any(cluster.has_stored_the_error for cluster in self.clusters.values())

    @property
    def objects(self) -> list[tuple[str, str, str]]:
        return [each for cluster in self.clusters.values() for each in cluster.objects]

    @property
    def restarts(self) -> list[tuple[str, str, str]]:
        return [each for cluster in self.clusters.values() for each in cluster.restarts]

    @property
    def has_several_agents(self) -> bool:
        """Whether any one user wrote under more than one User-Agent."""
        writers = {(sent.user, sent.agent) for cluster in self.clusters.values() for sent in cluster.sent}
        return len(writers) > len({user for user, _ in writers})


def writes_in_scope(clean: Outcome, *, by_agent: bool) -> dict[Write, Sent]:
    """Writes out of scope are numbered too, so that a pair means the same however the sweep was narrowed."""
    written_to = {name: cluster for name, cluster in sorted(clean.clusters.items()) if cluster.sent}
    counts: Counter[Write] = Counter()
    writes = {}
    for name, cluster in written_to.items():
        for sent in cluster.sent:
            agent = sent.agent if by_agent else ""
            sort = Write(sent.user, sent.verb, sent.resource, 0, agent, name if len(written_to) > 1 else "")
            counts[sort] += 1
            if sent.is_in_scope:
                writes[sort._replace(place=counts[sort])] = sent
    return writes


def pairs_for(writes: dict[Write, Sent], scope: Scope, *, spreads: bool) -> list[Pair]:
    """The first of each sort of write comes first, so that a sweep that is cut has still tried every sort.

    With `spreads`, the next are from its middle, then from its quarters and so on, to reach a suite's later tests.
    """
    pairs = [Pair(SLOW_CLUSTER)] if SLOW_CLUSTER in scope.faults else []
    for write in _spread(writes) if spreads else sorted(writes, key=lambda write: write.place):
        applies = {"conflict": writes[write].may_conflict, CRASH: writes[write].may_crash, SLOW_CLUSTER: False}
        pairs += [Pair(fault, write) for fault in dict.fromkeys(scope.faults) if applies.get(fault, True)]
    return pairs


def _spread(writes: Iterable[Write]) -> list[Write]:
    sorts: dict[Write, list[Write]] = {}
    for write in writes:
        sorts.setdefault(write._replace(place=0), []).append(write)
    turns = zip_longest(*map(_by_halving, sorts.values()))
    return [write for turn in turns for write in turn if write]


def _by_halving(writes: list[Write]) -> Iterator[Write]:
    yield writes[0]
    gaps = deque([(0, len(writes))])
    while gaps:
        taken, end = gaps.popleft()
        middle = (taken + end) // 2
        if middle > taken:
            yield writes[middle]
            gaps += [(taken, middle), (middle, end)]
