"""A StatefulSet's pods and revisions, as one pass of the controller sees them."""

import heapq
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import filterfalse
from typing import NamedTuple

from apiserver.controllers.shared.groups import Groups
from apiserver.controllers.statefulset.identity import ordinals
from apiserver.meta import Object


class Pods(Enum):
    """Groups of pods. Each is also in the group of its ordinal, and in that of its revision."""

    READY = auto()
    AVAILABLE = auto()
    # Its labels or its claims are not as they should be.
    NEEDS_REPAIR = auto()
    # Outside the ordinals, and of those the ones that are not being deleted yet.
    CONDEMNED = auto()
    TO_DELETE = auto()
    # The rest are of pods within the ordinals.
    UNSETTLED = auto()
    FINISHED = auto()
    OUTDATED = auto()
    OUTDATED_AND_UNAVAILABLE = auto()


class Revision(NamedTuple):
    """The group of the pods that were made from one revision."""

    name: str | None
    is_staying: bool = True


@dataclass
class Snapshot:
    stateful_set: Object
    pods: Groups[Object]
    # The revision that the pods had before the rollout, and the one that they move to.
    current: Object
    update: Object

    def missing(self) -> Iterator[int]:
        return filterfalse(self.pods.occupied().__contains__, ordinals(self.stateful_set))

    def uses(self, revision: Object) -> bool:
        if revision is self.current or revision is self.update:
            return True
        return any(self.pods.count(Revision(revision["metadata"]["name"], is_staying)) for is_staying in (True, False))

    def highest(self, group: Pods) -> Object:
        return self.pods.all[max(_by_ordinal(self.pods[group]))[1]]

    def several_highest(self, group: Pods, count: int) -> list[Object]:
        return [self.pods.all[name] for _, name in heapq.nlargest(count, _by_ordinal(self.pods[group]))]

    def lowest(self, group: Pods) -> Object:
        return self.pods.all[min(_by_ordinal(self.pods[group]))[1]]


def _by_ordinal(names: Collection[str]) -> Iterator[tuple[int, str]]:
    """Names that differ only in their number sort by length, and then as text. That is quicker than parsing them."""
    return zip(map(len, names), names, strict=True)
