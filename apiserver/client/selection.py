"""Finds the workloads, budgets and Services whose selector matches an object, without trying all of them.

The index is a tree. A selector's path has a step for each label that it requires, in the order of their keys. A look-up
follows only the steps that the object's labels offer, so the many apps that share one label cost nothing.
"""

from collections.abc import Iterator

from apiserver.client.objects import labels_of
from apiserver.client.protocols import Index
from apiserver.meta import Object
from apiserver.meta.selectors import LabelSelector, from_object, matches_labels

# The index holds each beginning of a path, so its size grows with the square of this.
_MOST_STEPS = 12
# It follows a whole path. No label has this character.
_END = "$"


def selector_of(owner: Object) -> LabelSelector:
    selector = owner["spec"]["selector"]
    if owner["kind"] in ("ReplicationController", "Service"):
        return from_object({"matchLabels": selector})
    return from_object(selector)


def by_selector(owner: Object) -> list[str]:
    """By each beginning of the selector's paths, and by each whole path with `_END`."""
    if owner["spec"].get("selector") is None:
        return []
    paths = [owner["metadata"]["namespace"]]
    beginnings = paths.copy()
    for choices in _steps(selector_of(owner)):
        paths = [f"{path} {choice}" for path in paths for choice in choices]
        beginnings += paths
    return [*beginnings, *(path + _END for path in paths)]


def _steps(selector: LabelSelector) -> list[list[str]]:
    """Each step's choices: "KEY=VALUE", or "KEY" for any value. Only one step may fork, or the paths would multiply."""
    steps: dict[str, list[str]] = {}
    has_forked = False
    for term in selector:
        if term.operator == "In" and (len(term.values) == 1 or not has_forked):
            steps[term.key] = [f"{term.key}={value}" for value in term.values]
            has_forked |= len(term.values) > 1
        elif term.operator in ("In", "Exists"):
            steps.setdefault(term.key, [term.key])
    return [steps[key] for key in sorted(steps)[:_MOST_STEPS]]


def selecting(index: Index, obj: Object) -> list[Object]:
    """Those of an index made with `by_selector` that select the object."""
    namespace = obj["metadata"]["namespace"]
    if not index.keys(namespace):
        return []
    labels = labels_of(obj)
    candidates = _below(index, namespace, sorted(labels.items()))
    return [owner for owner in candidates if matches_labels(selector_of(owner), labels)]


def _below(index: Index, path: str, labels: list[tuple[str, str]]) -> Iterator[Object]:
    """The owners whose path is this one, or goes on from it through some of the labels."""
    yield from index.objects(path + _END)
    for position, (key, value) in enumerate(labels, 1):
        for longer in (f"{path} {key}={value}", f"{path} {key}"):
            if index.keys(longer):
                yield from _below(index, longer, labels[position:])
