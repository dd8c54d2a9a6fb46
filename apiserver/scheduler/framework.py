"""What a plugin is, and how it refuses a node or a pod."""

import math
from collections.abc import Hashable, Sequence
from enum import Flag, auto
from typing import NamedTuple

from apiserver.client.protocols import Client
from apiserver.scheduler.node_info import NodeInfo
from apiserver.scheduler.tallies import Tally

MAX_SCORE = 100


class Change(Flag):
    """The kinds of change after which an unschedulable pod is retried, like upstream's ClusterEvent."""

    NONE = 0
    NODES = auto()
    POD_ADDED = auto()
    POD_REMOVED = auto()
    STORAGE = auto()
    DEVICES = auto()


class Rejection(NamedTuple):
    """The reasons are kube-scheduler's phrases, since people and programs search for them."""

    reasons: tuple[str, ...]
    # The changes that may help. A change of the nodes, the pod itself or its own claims always causes a retry.
    cured_by: Change = Change.NONE
    preemption_helps: bool = False


class UnschedulableError(Exception):
    """No node can take the pod, and none need be looked at."""

    def __init__(self, reason: str, cured_by: Change = Change.NONE) -> None:
        super().__init__(reason)
        self.rejection = Rejection((reason,), cured_by)


class NotReadyError(Exception):
    """The pod is not to be tried yet, and has no verdict, as when a claim that it names does not exist."""


class SchedulingError(UnschedulableError):
    """The attempt failed for another reason than a lack of nodes."""


class Candidate(NamedTuple):
    """The best of `size` nodes that the plugins cannot otherwise tell apart."""

    node: NodeInfo
    size: int


class Plugin:
    """One rule, made for one attempt to place one pod. It reads the snapshot as it is at each call.

    A plugin is one of two kinds, which is what lets `ranking` avoid looking at every node for every pod:

    - One without `counted` judges a node by that node and its pods. If it sets a `signature`, its verdicts are
      remembered until the node changes, and are used for all pods that give it the same one.
    - One with `counted` judges a node by those counts in the node's domains alone.
    """

    # All that the verdicts and scores depend on, apart from the node. With None, every node is judged afresh.
    signature: Hashable = None
    # The counts of matching pods that it reads, each with the topology key by which they are summed.
    counted: Sequence[tuple[Tally, str]] = ()
    # The weight of its score. With 0 it only filters.
    weight = 0
    # When to try the pod again at the latest, after `reserve` has returned False.
    waits_until = math.inf

    @property
    def likeness(self) -> Hashable:
        """Pods that give it the same likeness pass its filter on the same nodes.

        None if no other pod is known to, and () if it refuses no node.
        """
        return self.signature

    def filter(self, node: NodeInfo) -> Rejection | None:
        return None

    def surroundings(self, node: NodeInfo) -> Hashable:
        """For a plugin with `counted` and a `likeness`: all that its filter reads of the counts, for this node."""
        return ()

    def score(self, node: NodeInfo) -> int:
        return 0

    def scores(self, candidates: Sequence[Candidate]) -> list[int]:
        """From 0 to MAX_SCORE. By default they are `score`, in proportion to the highest."""
        raw = [self.score(candidate.node) for candidate in candidates]
        highest = max(raw) or 1
        return [MAX_SCORE * each // highest for each in raw]

    async def reserve(self, node: NodeInfo, client: Client) -> bool:
        """Writes what must be in place before the pod is bound to this node. Returns whether all of it now is."""
        return True
