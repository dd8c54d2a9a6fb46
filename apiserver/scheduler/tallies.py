"""Counts of pods by node and by topology domain, which follow each pod that comes or goes."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from typing import Generic, TypeVar

from apiserver.meta.selectors import LabelSelector
from apiserver.scheduler.node_info import NodeInfo, adjust

Item = TypeVar("Item", bound=Hashable)
Label = tuple[str, str]


class DomainCounts:
    """One tally by the values of one node label. Only `eligible` nodes count, or all if that is None."""

    def __init__(self, topology_key: str, eligible: frozenset[str] | None) -> None:
        self.topology_key = topology_key
        self.by_domain: Counter[str] = Counter()
        self._eligible = eligible
        # For each count, how many domains have it. Few counts differ, however many domains there are.
        self._histogram: Counter[int] = Counter()

    def at(self, node: NodeInfo) -> int:
        """The count in a node's domain, which is zero for a node without the label."""
        domain = node.labels.get(self.topology_key)
        return 0 if domain is None else self.by_domain[domain]

    def lowest(self, domains: int) -> int:
        """The lowest count, given how many domains there are in all."""
        return 0 if len(self.by_domain) < domains else min(self._histogram, default=0)

    def count(self, node: NodeInfo, step: int) -> None:
        domain = node.labels.get(self.topology_key)
        if domain is None or (self._eligible is not None and node.name not in self._eligible):
            return
        if before := self.by_domain[domain]:
            adjust(self._histogram, before, -1)
        if after := before + step:
            adjust(self._histogram, after, 1)
        adjust(self.by_domain, domain, step)


class Tally:
    """How many pods of some kind are on each node. Two tallies with one `identity` count the same pods."""

    def __init__(self, identity: Hashable) -> None:
        self.identity = identity
        self.by_node: Counter[NodeInfo] = Counter()
        self._views: dict[Hashable, DomainCounts] = {}
        self._layout = -1

    def count(self, node: NodeInfo, step: int) -> None:
        adjust(self.by_node, node, step)
        for view in self._views.values():
            view.count(node, step)

    def by(self, topology_key: str, layout: int, eligible: frozenset[str] | None = None) -> DomainCounts:
        """`layout` is the snapshot's. When it has moved, nodes may be in other domains."""
        if layout != self._layout:
            self._layout = layout
            self._views.clear()
        view = self._views.get((topology_key, eligible))
        if view is None:
            view = self._views[topology_key, eligible] = DomainCounts(topology_key, eligible)
            for node, pods in self.by_node.items():
                view.count(node, pods)
        return view


class SelectorIndex(Generic[Item]):
    """Finds the items whose selectors may match some labels, without trying every one."""

    def __init__(self) -> None:
        # Under None are those whose selectors demand no label.
        self._items: dict[Label | None, dict[Item, None]] = {}
        self._filed_under: dict[Item, Collection[Label | None]] = {}

    def add(self, item: Item, selector: LabelSelector) -> None:
        places: Collection[Label | None] = [None]
        if choices := demanded_labels(selector):
            places = min(choices, key=lambda labels: sum(len(self._items.get(label, ())) for label in labels))
        self._filed_under[item] = places
        for place in places:
            self._items.setdefault(place, {})[item] = None

    def remove(self, item: Item) -> None:
        for place in self._filed_under.pop(item):
            del self._items[place][item]
            if not self._items[place]:
                del self._items[place]

    def candidates(self, labels: Mapping[str, str]) -> list[Item]:
        return [item for place in (None, *labels.items()) for item in self._items.get(place, ())]


def demanded_labels(selector: LabelSelector) -> list[list[Label]]:
    """Whatever the selector matches has one label from each of these lists."""
    return [[(term.key, value) for value in term.values] for term in selector if term.operator == "In"]
