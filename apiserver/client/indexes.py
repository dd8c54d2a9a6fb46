"""The index functions that several parts share, and look-ups by label selector."""

from collections.abc import Iterable

from apiserver.client.objects import labels_of
from apiserver.client.protocols import Informer
from apiserver.meta import Object
from apiserver.meta.selectors import LabelSelector, matches_labels


def by_owner(obj: Object) -> list[str]:
    """By each owner's uid."""
    return [owner["uid"] for owner in obj["metadata"].get("ownerReferences", ())]


def by_node(pod: Object) -> list[str]:
    """A pod that is not bound is under ""."""
    return [pod["spec"].get("nodeName", "")]


def by_claim(pod: Object) -> list[str]:
    """By "NAMESPACE/NAME" of each PersistentVolumeClaim that a pod mounts."""
    return [f"{pod['metadata']['namespace']}/{name}" for name in claim_names(pod)]


def claim_names(pod: Object) -> list[str]:
    names = []
    for volume in pod["spec"].get("volumes", ()):
        if "persistentVolumeClaim" in volume:
            names.append(volume["persistentVolumeClaim"]["claimName"])
        elif "ephemeral" in volume:
            names.append(f"{pod['metadata']['name']}-{volume['name']}")
    return names


def by_label(obj: Object) -> list[str]:
    return label_values(obj["metadata"].get("namespace", ""), labels_of(obj).items())


def label_values(namespace: str, labels: Iterable[tuple[str, str]]) -> list[str]:
    """How `by_label` spells each key and value."""
    return [f"{namespace} {key}={value}" for key, value in labels]


def selected(informer: Informer, namespace: str, selector: LabelSelector) -> list[Object]:
    """The objects of one namespace that a selector matches. The informer must have the index `by_label`."""
    index = informer.index(by_label)
    choices = [
        label_values(namespace, ((term.key, value) for value in sorted(term.values)))
        for term in selector
        if term.operator == "In"
    ]
    if choices:
        narrowest = min(choices, key=lambda values: sum(len(index.keys(value)) for value in values))
        candidates = [obj for value in narrowest for obj in index.objects(value)]
        if len(selector) == 1:
            return candidates
    else:
        candidates = informer.objects(namespace)
    return [obj for obj in candidates if matches_labels(selector, labels_of(obj))]
