"""Judges one run of a story by several real ones. Whatever varies between those is left out."""

from itertools import permutations
from typing import NamedTuple


class Difference(NamedTuple):
    step: int
    text: str


def differences(real_runs, run):
    """Each run is a result of `marks_of`."""
    ever = set().union(*real_runs)
    always = ever.intersection(*real_runs)
    found = [Difference(mark.step, f"lacks {mark}") for mark in always - run.keys()]
    found += [Difference(mark.step, f"adds {mark}") for mark in run.keys() - ever if mark.sort != "lag"]
    for first, second in permutations(always & run.keys(), 2):
        if (first.step, first.sort) != (second.step, second.sort) or run[first].revision <= run[second].revision:
            continue
        is_ordered = all(real[first].revision < real[second].revision for real in real_runs)
        if is_ordered and not any(_can_race(first.sort, each[first], each[second]) for each in (*real_runs, run)):
            found.append(Difference(first.step, f"has {second} before {first}"))
    return sorted(found)


def _can_race(sort, first, second):
    """Whether nothing orders two sightings. A few real runs may show them in one order all the same, by chance."""
    if sort == "event":
        return first.uid != second.uid or first.what == second.what
    if first.uid == second.uid:
        return sort != "state"
    # A pod goes just after it has ended. It tells nothing that another write got in between.
    if (second.kind, second.what) == ("Pod", "gone"):
        return True
    if (second.kind, second.what) == ("ReplicaSet", "gone") and first.kind == "Pod":
        return first.owner_uid != second.uid
    # The garbage collector has several workers.
    if first.kind == second.kind == "ReplicaSet" and second.what in ("is being deleted", "gone"):
        return True
    # Whether a controller waits for a node is always compared.
    if _is_a_nodes_doing(first) != _is_a_nodes_doing(second):
        return False
    # Pods are written in batches, and by another controller than the one that writes a Deployment's ReplicaSets.
    return {first.kind, second.kind} in ({"Pod"}, {"Pod", "Deployment"}, {"Pod", "ReplicaSet"})


def _is_a_nodes_doing(sighting):
    return sighting.kind == "Pod" and sighting.what in ("is ready", "has succeeded", "has failed", "gone")
