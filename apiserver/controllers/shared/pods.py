"""Pods as their owners see them: made from a template, and ranked by which should go first."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from apiserver.apis.shared.pod.annotations import deletion_cost
from apiserver.apis.shared.pod.spec import STATUS_LISTS, containers, is_finished, is_ready
from apiserver.client.objects import annotation, controlled_by, is_deleting, key_of
from apiserver.codec import json
from apiserver.controllers.shared.groups import Groups
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.features import Features
from apiserver.meta.times import epoch_seconds
from apiserver.meta.well_known import DELETION_COST_ANNOTATION

PODS = "pods"
_LONGEST_NAME = 253
_PHASE_ORDER = {"Unknown": 1, "Running": 2}
# Of pods with one rank, only this many are compared further: those that changed last.
_MOST_COMPARED = 500


def pod_from(template: Object, owner: Object, labels: dict[str, str] | None = None) -> Object:
    """A new pod, which the caller may change."""
    given = json.deep_copy(template)
    namespace, name = key_of(owner)
    metadata = {
        "namespace": namespace,
        "generateName": f"{name}-"[:_LONGEST_NAME],
        "labels": {**given["metadata"].get("labels", {}), **(labels or {})},
        **{field: given["metadata"][field] for field in ("annotations", "finalizers") if field in given["metadata"]},
        "ownerReferences": [controlled_by(owner)],
    }
    return {"metadata": metadata, "spec": given["spec"]}


def is_active(pod: Object) -> bool:
    return not is_finished(pod) and not is_deleting(pod)


def restart_counts(pod: Object) -> list[int]:
    return [state["restartCount"] for state in containers(pod["status"], STATUS_LISTS[:2])]


class Rank(NamedTuple):
    """A group of active pods. Those of the lowest rank are the first to be deleted."""

    is_bound: bool
    phase: int
    is_ready: bool
    deletion_cost: int


def rank_of(pod: Object, features: Features) -> Rank:
    phase = _PHASE_ORDER.get(pod["status"].get("phase"), 0)
    stated = annotation(pod, DELETION_COST_ANNOTATION, "") if features.has("PodDeletionCost") else ""
    cost = deletion_cost(stated) if stated else None
    return Rank("nodeName" in pod["spec"], phase, is_ready(pod), cost or 0)


def most_expendable(
    pods: Groups[Object], count: int, crowding: Callable[[Object], int] = lambda pod: 0
) -> list[Object]:
    """The pods to delete first: lowest rank, then on a crowded node, ready last, restarted most, created last."""

    def expendability(pod: Object) -> tuple[float, ...]:
        ready_since = condition(pod, "Ready").get("lastTransitionTime") if is_ready(pod) else None
        return (
            crowding(pod),
            epoch_seconds(ready_since) if ready_since else float("inf"),
            max(restart_counts(pod), default=0),
            epoch_seconds(pod["metadata"]["creationTimestamp"]),
        )

    if count <= 0:
        return []
    chosen: list[Object] = []
    for rank in sorted(group for group in pods.occupied() if isinstance(group, Rank)):
        if len(chosen) >= count:
            break
        chosen += sorted(islice(reversed(pods[rank].values()), _MOST_COMPARED), key=expendability, reverse=True)
    return chosen[:count]
