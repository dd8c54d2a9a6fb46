"""How large each of a Deployment's ReplicaSets should be next. Lists of them come in the order of their revisions."""

from apiserver.client.objects import annotation
from apiserver.controllers.shared.numbers import share, whole_number
from apiserver.meta import Object

# On a ReplicaSet: its Deployment's replicas when it was last scaled, without and with the surge.
DESIRED_REPLICAS = "deployment.kubernetes.io/desired-replicas"
MAX_REPLICAS = "deployment.kubernetes.io/max-replicas"


def size(replica_set: Object | None) -> int:
    return int(replica_set["spec"]["replicas"]) if replica_set else 0


def _available(replica_set: Object | None) -> int:
    """A set that was just scaled down still reports the pods that it is about to lose."""
    if replica_set is None:
        return 0
    return min(size(replica_set), int(replica_set["status"].get("availableReplicas", 0)))


def max_surge(deployment: Object) -> int:
    rolling = deployment["spec"]["strategy"].get("rollingUpdate")
    return share(rolling["maxSurge"], deployment["spec"]["replicas"], round_up=True) if rolling else 0


def max_unavailable(deployment: Object) -> int:
    wanted: int = deployment["spec"]["replicas"]
    rolling = deployment["spec"]["strategy"].get("rollingUpdate")
    if not rolling:
        return 0
    unavailable = share(rolling["maxUnavailable"], wanted, round_up=False)
    # Both may round to zero, and a rollout needs room on one side.
    if not unavailable and not max_surge(deployment):
        unavailable = 1
    return min(unavailable, wanted)


def next_new_size(deployment: Object, new: Object | None, old: list[Object]) -> int:
    """In a rolling update, the new set grows into the room that the old ones have left."""
    wanted: int = deployment["spec"]["replicas"]
    room = wanted + max_surge(deployment) - sum(map(size, old))
    return min(wanted, max(size(new), room))


def next_old_sizes(deployment: Object, new: Object, old: list[Object]) -> list[int]:
    """In a rolling update, the old sets shrink as far as availability allows. Unavailable pods go first."""
    sizes = [size(each) for each in old]
    least_available = deployment["spec"]["replicas"] - max_unavailable(deployment)
    spare = sum(sizes) + _available(new) - least_available
    for floors in ([_available(each) for each in old], [0] * len(old)):
        for index, floor in enumerate(floors):
            cut = max(0, min(spare, sizes[index] - floor))
            sizes[index] -= cut
            spare -= cut
    return sizes


def was_scaled(deployment: Object, sets: list[Object]) -> bool:
    """Whether `replicas` has changed since the sets that have pods were last sized."""
    known = {whole_number(annotation(each, DESIRED_REPLICAS)) for each in sets if size(each)}
    return bool(known - {None, deployment["spec"]["replicas"]})


def scaled_sizes(deployment: Object, new: Object | None, old: list[Object]) -> list[int]:
    """The sizes that follow `replicas` without taking a rollout further: of the old sets, and then of the new one."""
    wanted = deployment["spec"]["replicas"]
    sets = [*old, new] if new else old
    active = [each for each in sets if size(each)]
    if len(active) <= 1:
        chosen = active or sets[-1:]
        return [wanted if each is chosen[0] else 0 for each in sets]
    if new and _available(new) == size(new) == wanted:
        return [*(0 for _ in old), wanted]
    if "rollingUpdate" not in deployment["spec"]["strategy"]:
        return [size(each) for each in sets]
    return _proportional_sizes(deployment, sets)


def _proportional_sizes(deployment: Object, sets: list[Object]) -> list[int]:
    """Midway through a rollout, each set keeps its share. What rounding leaves over goes to the largest."""
    wanted = deployment["spec"]["replicas"]
    if not wanted:
        return [0] * len(sets)
    sizes = [size(each) for each in sets]
    total = sum(sizes)
    allowed = wanted + max_surge(deployment)
    left = allowed - total
    is_growing = left > 0
    # Of two with one size, the newer grows first and the older shrinks first.
    order = sorted(range(len(sets)), key=lambda index: (-sizes[index], -index if is_growing else index))
    for index in order:
        if not left:
            break
        allowed_before = whole_number(annotation(sets[index], MAX_REPLICAS)) or total
        change = int(sizes[index] * allowed / allowed_before + 0.5) - sizes[index]
        change = min(change, left) if is_growing else max(change, left)
        sizes[index] += change
        left -= change
    sizes[order[0]] = max(0, sizes[order[0]] + left)
    return sizes
