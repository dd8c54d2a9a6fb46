"""Finds the workloads and budgets whose selector matches an object, without trying all of them."""

from apiserver.client.indexes import label_values
from apiserver.client.objects import labels_of
from apiserver.client.protocols import Index
from apiserver.meta import Object
from apiserver.meta.selectors import LabelSelector, from_object, matches_labels


def selector_of(owner: Object) -> LabelSelector:
    selector = owner["spec"]["selector"]
    if owner["kind"] == "ReplicationController":
        return from_object({"matchLabels": selector})
    return from_object(selector)


def by_selector(owner: Object) -> list[str]:
    """By the values of one label that the selector requires. One that requires none is under its namespace."""
    if owner["spec"].get("selector") is None:
        return []
    namespace = owner["metadata"]["namespace"]
    for term in selector_of(owner):
        if term.operator == "In":
            return label_values(namespace, ((term.key, value) for value in term.values))
    return [namespace]


def selecting(index: Index, obj: Object) -> list[Object]:
    """Those of an index made with `by_selector` that select the object."""
    namespace = obj["metadata"]["namespace"]
    labels = labels_of(obj)
    values = (namespace, *label_values(namespace, labels.items()))
    candidates = (owner for value in values for owner in index.objects(value))
    return [owner for owner in candidates if matches_labels(selector_of(owner), labels)]
