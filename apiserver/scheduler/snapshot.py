"""The nodes and the pods on them, kept up to date one change at a time."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from apiserver.client.protocols import Key
from apiserver.meta import Object
from apiserver.meta.selectors import LabelSelector, matches_labels
from apiserver.scheduler.node_info import NodeInfo, adjust
from apiserver.scheduler.pod_info import AffinityTerm, PodInfo, PodSelector
from apiserver.scheduler.tallies import Label, SelectorIndex, Tally, demanded_labels

Value = TypeVar("Value")
Selectors = tuple[PodSelector, ...]
# A tally that is dropped is counted afresh when it is next needed.
_MOST_TALLIES = 512
_MOST_DERIVED = 256


class Snapshot:
    def __init__(self, namespace_labels: Callable[[str], Mapping[str, str]]) -> None:
        self._namespace_labels = namespace_labels
        self.nodes: dict[str, NodeInfo] = {}
        # Rises when a node is added, removed or changed. That invalidates everything that was derived from the nodes.
        self.layout = 0
        # Rises when the pods on a node change, and with `mark_changed`.
        self.generation = 0
        self.priorities: Counter[int] = Counter()
        self.claim_users: Counter[Key] = Counter()
        self._known: dict[str, NodeInfo] = {}
        self._changed_at: OrderedDict[NodeInfo, int] = OrderedDict()
        self._nodes_by_label: dict[Label, dict[str, NodeInfo]] = {}
        self._placed: dict[Key, NodeInfo] = {}
        self._nominated: dict[Key, NodeInfo] = {}
        self._pods_by_label: dict[Label, set[Key]] = {}
        self._tallies: OrderedDict[Selectors, Tally] = OrderedDict()
        self._tally_index: SelectorIndex[Selectors] = SelectorIndex()
        self._term_holders: dict[AffinityTerm, Tally] = {}
        self._term_index: SelectorIndex[AffinityTerm] = SelectorIndex()
        self._derived: OrderedDict[Hashable, Any] = OrderedDict()
        self._is_on_trial = False

    def set_node(self, name: str, node: Object | None) -> None:
        info = self._info(name)
        for label in info.labels.items():
            del self._nodes_by_label[label][name]
            if not self._nodes_by_label[label]:
                del self._nodes_by_label[label]
        info.set_node(node or {})
        for label in info.labels.items():
            self._nodes_by_label.setdefault(label, {})[name] = info
        if node:
            self.nodes[name] = info
        else:
            self.nodes.pop(name, None)
        self._touch(info)
        self.new_layout()

    def new_layout(self) -> None:
        self.layout += 1
        self._derived.clear()

    def relabel_namespace(self) -> None:
        """Selectors of namespaces may now mean other pods."""
        self._tallies.clear()
        self._tally_index = SelectorIndex()
        self.new_layout()

    def add_pod(self, pod: PodInfo, node_name: str) -> None:
        node = self._placed[pod.key] = self._info(node_name)
        node.add(pod)
        for label in pod.labels.items():
            self._pods_by_label.setdefault(label, set()).add(pod.key)
        self._count(pod, node, 1)

    def remove_pod(self, key: Key) -> PodInfo | None:
        node = self._placed.pop(key, None)
        if node is None:
            return None
        pod = node.pods[key]
        node.remove(pod)
        for label in pod.labels.items():
            self._pods_by_label[label].remove(key)
            if not self._pods_by_label[label]:
                del self._pods_by_label[label]
        self._count(pod, node, -1)
        return pod

    @contextmanager
    def without(self, pods: list[PodInfo], node: NodeInfo) -> Iterator[None]:
        """Takes pods off a node for a trial, in which they may be added and removed again. It counts as no change."""
        self._is_on_trial = True
        try:
            for pod in pods:
                self.remove_pod(pod.key)
            yield
        finally:
            for pod in pods:
                if pod.key not in node.pods:
                    self.add_pod(pod, node.name)
            self._is_on_trial = False

    def mark_changed(self, node_name: str) -> None:
        """Has a node judged again, because something outside the snapshot has changed for it."""
        if node := self.nodes.get(node_name):
            self._touch(node)

    def note_start(self, key: Key) -> None:
        """A placed pod has a new start time. That matters only to preemption, in choosing its victims."""
        self._touch(self._placed[key], changes_fit=False)

    def pod(self, key: Key) -> PodInfo | None:
        node = self._placed.get(key)
        return node.pods[key] if node else None

    def node_of(self, key: Key) -> str:
        node = self._placed.get(key)
        return node.name if node else ""

    def nominate(self, pod: PodInfo, node_name: str) -> None:
        self.withdraw_nomination(pod.key)
        node = self._nominated[pod.key] = self._info(node_name)
        node.nominees[pod.key] = pod
        self._touch(node)

    def withdraw_nomination(self, key: Key) -> str:
        """Returns the node that the pod was nominated for, or ""."""
        node = self._nominated.pop(key, None)
        if node is None:
            return ""
        del node.nominees[key]
        self._touch(node)
        return node.name

    def changed_since(self, generation: int) -> Iterator[NodeInfo]:
        for node in reversed(self._changed_at):
            if self._changed_at[node] <= generation:
                return
            if node.node:
                yield node

    def nodes_labelled(self, label: Label) -> Collection[NodeInfo]:
        return self._nodes_by_label.get(label, {}).values()

    def nodes_that_may_match(self, selector: LabelSelector) -> Collection[NodeInfo]:
        """The nodes that the selector matches, and perhaps more."""
        choices = demanded_labels(selector)
        if not choices:
            return self.nodes.values()
        narrowest = min(choices, key=lambda labels: sum(len(self.nodes_labelled(label)) for label in labels))
        if len(narrowest) == 1:
            return self.nodes_labelled(narrowest[0])
        return [node for label in narrowest for node in self.nodes_labelled(label)]

    def shared_domain(self, node: NodeInfo, topology_key: str) -> str | bool:
        """A node's domain if it shares it, True if it is alone in it, and False if it has none."""
        domain = node.labels.get(topology_key)
        if domain is None:
            return False
        return domain if len(self._nodes_by_label[topology_key, domain]) > 1 else True

    def derived(self, key: Hashable, derive: Callable[[], Value]) -> Value:
        """Remembers a value until the layout changes."""
        if key not in self._derived:
            self._derived[key] = derive()
            if len(self._derived) > _MOST_DERIVED:
                self._derived.popitem(last=False)
        self._derived.move_to_end(key)
        value: Value = self._derived[key]
        return value

    def selects(self, selector: PodSelector | None, pod: PodInfo) -> bool:
        if selector is None or (pod.is_terminating and not selector.counts_terminating):
            return False
        if pod.namespace not in selector.namespaces:
            wanted = selector.namespace_labels
            if wanted is None or not matches_labels(wanted, self._namespace_labels(pod.namespace)):
                return False
        return matches_labels(selector.labels, pod.labels)

    def tally(self, *wanted: PodSelector | None) -> Tally:
        """Of the pods that all of these select. It stays up to date for the rest of a cycle at least."""
        selectors = tuple(selector for selector in wanted if selector)
        if len(selectors) < len(wanted):
            return Tally(None)
        if selectors not in self._tallies:
            tally = self._tallies[selectors] = Tally(selectors)
            self._tally_index.add(selectors, selectors[0].labels)
            for key in self._pods_that_may_match(selectors[0].labels):
                node = self._placed[key]
                if all(self.selects(selector, node.pods[key]) for selector in selectors):
                    tally.count(node, 1)
        self._tallies.move_to_end(selectors)
        return self._tallies[selectors]

    def drop_unused_tallies(self) -> None:
        """Call it between cycles."""
        while len(self._tallies) > _MOST_TALLIES:
            selectors, _ = self._tallies.popitem(last=False)
            self._tally_index.remove(selectors)

    def terms_about(self, pod: PodInfo) -> list[tuple[AffinityTerm, Tally]]:
        """The affinity terms of placed pods that select this pod, each with a tally of the pods that have it."""
        terms = self._term_index.candidates(pod.labels)
        return [(term, self._term_holders[term]) for term in terms if self.selects(term.selector, pod)]

    def _pods_that_may_match(self, selector: LabelSelector) -> Iterable[Key]:
        choices = demanded_labels(selector)
        if not choices:
            return self._placed
        narrowest = min(choices, key=lambda labels: sum(len(self._pods_by_label.get(label, ())) for label in labels))
        return [key for label in narrowest for key in self._pods_by_label.get(label, ())]

    def _count(self, pod: PodInfo, node: NodeInfo, step: int) -> None:
        adjust(self.priorities, pod.priority, step)
        for claim in pod.claims:
            adjust(self.claim_users, (pod.namespace, claim), step)
        for selectors in self._tally_index.candidates(pod.labels):
            if all(self.selects(selector, pod) for selector in selectors):
                self._tallies[selectors].count(node, step)
        for term in pod.terms:
            self._count_holder(term, node, step)
        if not self._is_on_trial:
            self._touch(node)

    def _count_holder(self, term: AffinityTerm, node: NodeInfo, step: int) -> None:
        if term.selector is None:
            return
        if term not in self._term_holders:
            self._term_holders[term] = Tally(term)
            self._term_index.add(term, term.selector.labels)
        self._term_holders[term].count(node, step)
        # The plugins of a trial hold this very tally, and must see the pod come back.
        if not self._term_holders[term].by_node and not self._is_on_trial:
            del self._term_holders[term]
            self._term_index.remove(term)

    def _info(self, name: str) -> NodeInfo:
        if name not in self._known:
            self._known[name] = NodeInfo(name)
        return self._known[name]

    def _touch(self, node: NodeInfo, *, changes_fit: bool = True) -> None:
        if node.node or node.pods or node.nominees:
            self.generation += 1
            self._changed_at[node] = self.generation
            self._changed_at.move_to_end(node)
            if changes_fit:
                node.fit_changed_at = self.generation
        else:
            del self._known[node.name]
            self._changed_at.pop(node, None)
