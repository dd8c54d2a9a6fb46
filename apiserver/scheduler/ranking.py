"""Sorts nodes into groups that one kind of pod cannot tell apart, so that only the best of each need be judged.

A thousand nodes in three zones make a handful of groups. A pod that is placed changes one node, which then moves to
its new place. So the next pod of that kind costs the same however many nodes there are, and yet gets the very
node that judging all of them would give.
"""

import bisect
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import NamedTuple

from apiserver.scheduler.framework import Candidate, Rejection
from apiserver.scheduler.node_info import NodeInfo
from apiserver.scheduler.snapshot import Snapshot

# The lowest is the best. No two nodes have the same.
Rank = tuple[object, ...]


class Standing(NamedTuple):
    """Nodes with one `group` get the same verdicts and scores, apart from the score for resources in `rank`."""

    group: Hashable
    rank: Rank


Judge = Callable[[NodeInfo], Standing | Rejection]


class Ranking:
    def __init__(self) -> None:
        self.rejections: Counter[Rejection] = Counter()
        self._generation = -1
        self._verdicts: dict[NodeInfo, Standing | Rejection] = {}
        self._groups: dict[Hashable, list[tuple[Rank, NodeInfo]]] = {}

    def catch_up(self, snapshot: Snapshot, judge: Judge) -> None:
        """Judges the nodes that have changed. A ranking is valid for one `layout` of the snapshot."""
        for node in snapshot.changed_since(self._generation):
            if node.fit_changed_at > self._generation:
                self.put(node, judge(node))
        self._generation = snapshot.generation

    def put(self, node: NodeInfo, verdict: Standing | Rejection | None) -> None:
        """With None, the node is left out."""
        self._drop(node)
        if verdict is None:
            return
        self._verdicts[node] = verdict
        if isinstance(verdict, Rejection):
            self.rejections[verdict] += 1
        else:
            bisect.insort(self._groups.setdefault(verdict.group, []), (verdict.rank, node))

    def candidates(self, apart: Collection[NodeInfo]) -> Iterator[Candidate]:
        """The best node of each group. Each node in `apart` counts as a group of its own."""
        taken_out: Counter[Hashable] = Counter()
        for node in apart:
            verdict = self._verdicts.get(node)
            if isinstance(verdict, Standing):
                taken_out[verdict.group] += 1
                yield Candidate(node, 1)
        for group, members in self._groups.items():
            if size := len(members) - taken_out[group]:
                yield Candidate(next(node for _, node in members if node not in apart), size)

    def _drop(self, node: NodeInfo) -> None:
        verdict = self._verdicts.pop(node, None)
        if isinstance(verdict, Rejection):
            self.rejections[verdict] -= 1
        elif verdict:
            members = self._groups[verdict.group]
            del members[bisect.bisect_left(members, (verdict.rank,))]
            if not members:
                del self._groups[verdict.group]
