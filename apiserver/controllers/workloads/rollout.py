"""The arithmetic of a Deployment: how large each of its ReplicaSets should be next, and what its status says."""

from apiserver.apis.shared.pod.spec import condition
from apiserver.controllers.cluster import with_condition
from apiserver.controllers.workloads.owning import share
from apiserver.meta import Object
from apiserver.meta.times import epoch_seconds, timestamp

_DONE, _LATE = "NewReplicaSetAvailable", "ProgressDeadlineExceeded"
_NO_DEADLINE = 2**31 - 1


def size(replica_set: Object | None) -> int:
    return int(replica_set["spec"]["replicas"]) if replica_set else 0


def _available(replica_set: Object | None) -> int:
    """A set that was just scaled down still reports the pods that it is about to lose."""
    return min(size(replica_set), replica_set["status"].get("availableReplicas", 0)) if replica_set else 0


def margins(deployment: Object) -> tuple[int, int]:
    """How many pods there may be too many, and how many too few available."""
    wanted, rolling = deployment["spec"]["replicas"], deployment["spec"]["strategy"].get("rollingUpdate")
    if not rolling or not wanted:
        return 0, 0
    surge = share(rolling["maxSurge"], wanted, round_up=True)
    unavailable = share(rolling["maxUnavailable"], wanted, round_up=False)
    return surge, min(unavailable if surge else max(unavailable, 1), wanted)


def rolling_step(deployment: Object, new: Object | None, old: list[Object]) -> tuple[int, list[int]]:
    """The next sizes. Old sets come oldest first, and lose the pods that are not available before any other."""
    wanted, (surge, unavailable) = deployment["spec"]["replicas"], margins(deployment)
    sizes, least_available = list(map(size, old)), wanted - unavailable
    new_size = min(wanted, max(size(new), wanted + surge - sum(sizes)))
    new_available = min(_available(new), new_size)
    spare = sum(sizes) + new_available - least_available
    for floors in (list(map(_available, old)), [0] * len(old)):
        for index, floor in enumerate(floors):
            cut = max(0, min(spare, sizes[index] - floor))
            sizes[index], spare = sizes[index] - cut, spare - cut
    return new_size, sizes


def paused_sizes(deployment: Object, sets: list[Object]) -> list[int]:
    """A paused Deployment rolls no further, but still scales. The sets come oldest first."""
    wanted, sizes = deployment["spec"]["replicas"], list(map(size, sets))
    is_midway = sum(map(bool, sizes)) > 1
    excess = sum(sizes) - min(max(sum(sizes), wanted), wanted + (margins(deployment)[0] if is_midway else 0))
    for index in sorted(range(len(sets)), key=lambda index: (sizes[index], index), reverse=True):
        cut = min(excess, sizes[index])
        sizes[index], excess = sizes[index] - cut, excess - cut
    return sizes


def status_of(deployment: Object, new: Object | None, old: list[Object], now: float) -> Object:
    sets = [*old, new] if new else old
    counted = ("replicas", "readyReplicas", "availableReplicas")
    status: Object = {name: sum(each["status"].get(name, 0) for each in sets) for name in counted}
    status["updatedReplicas"] = new["status"]["replicas"] if new else 0
    status["unavailableReplicas"] = max(0, sum(map(size, sets)) - status["availableReplicas"])
    status["observedGeneration"] = deployment["metadata"].get("generation", 0)
    conditions = [each for each in deployment["status"].get("conditions", ()) if each["type"] != "ReplicaFailure"]
    failures = [found for each in reversed(sets) if (found := condition(each, "ReplicaFailure"))]
    has_moved = any(status[name] != deployment["status"].get(name, 0) for name in (*counted, "updatedReplicas"))
    for wanted in (
        _availability(deployment, status),
        _progress(deployment, status, new, has_moved, now),
        *failures[:1],
    ):
        known = condition(deployment, wanted["type"])
        is_news = wanted["reason"] != known.get("reason") or (has_moved and wanted["reason"] == "ReplicaSetUpdated")
        updated = known.get("lastUpdateTime") if not is_news else None
        conditions = with_condition(conditions, {**wanted, "lastUpdateTime": updated or timestamp(now)}, now)
    return {**status, "conditions": conditions}


def deadline(deployment: Object) -> float | None:
    """When a rollout that is under way will count as stuck."""
    progress, seconds = condition(deployment, "Progressing"), deployment["spec"]["progressDeadlineSeconds"]
    if progress.get("reason") != "ReplicaSetUpdated" or seconds == _NO_DEADLINE or not progress.get("lastUpdateTime"):
        return None
    return float(epoch_seconds(progress["lastUpdateTime"]) + seconds)


def _availability(deployment: Object, status: Object) -> Object:
    if status["availableReplicas"] >= deployment["spec"]["replicas"] - margins(deployment)[1]:
        return _condition("Available", "True", "MinimumReplicasAvailable", "Deployment has minimum availability.")
    why = "Deployment does not have minimum availability."
    return _condition("Available", "False", "MinimumReplicasUnavailable", why)


def _progress(deployment: Object, status: Object, new: Object | None, has_moved: bool, now: float) -> Object:
    if deployment["spec"].get("paused"):
        return _condition("Progressing", "Unknown", "DeploymentPaused", "Deployment is paused")
    known, subject = condition(deployment, "Progressing"), new or deployment
    named = f'{subject["kind"]} "{subject["metadata"]["name"]}"'
    counts = {status[name] for name in ("replicas", "updatedReplicas", "availableReplicas")}
    is_same_rollout = named in known.get("message", "")
    # Once a rollout is done, a pod that fails or a change of scale does not start its clock again.
    if (new and counts == {deployment["spec"]["replicas"]}) or (is_same_rollout and known.get("reason") == _DONE):
        return _condition("Progressing", "True", _DONE, f"{named} has successfully progressed.")
    is_late = known.get("reason") == _LATE or now >= (deadline(deployment) or float("inf"))
    if is_late and is_same_rollout and not has_moved:
        return _condition("Progressing", "False", _LATE, f"{named} has timed out progressing.")
    return _condition("Progressing", "True", "ReplicaSetUpdated", f"{named} is progressing.")


def _condition(type_: str, status: str, reason: str, message: str) -> Object:
    return {"type": type_, "status": status, "reason": reason, "message": message}
