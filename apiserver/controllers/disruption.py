"""Works out how many evictions each PodDisruptionBudget allows."""

from dataclasses import dataclass, field
from typing import NamedTuple

from apiserver.apis.shared.pod.spec import is_ready
from apiserver.client.indexes import by_label, selected
from apiserver.client.objects import controller_of, is_deleting, key_of, labels_of
from apiserver.client.protocols import Key
from apiserver.client.selection import by_selector, selecting, selector_of
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.controllers.shared.groups import Groups
from apiserver.controllers.shared.numbers import share
from apiserver.controllers.shared.pods import PODS, is_active
from apiserver.controllers.shared.scales import get_scale
from apiserver.meta import Object, errors
from apiserver.meta.conditions import condition, with_condition
from apiserver.meta.errors import ApiError
from apiserver.meta.selectors import matches_labels
from apiserver.meta.times import epoch_seconds, timestamp
from apiserver.meta.well_known import LARGEST_COUNT
from apiserver.turns import give_way

# Upstream's DeletionTimeout: how long a pod counts as disrupted if no deletion follows its eviction.
_DELETION_SECONDS = 120
_HEALTHY = "healthy"
_UNMANAGED = "unmanaged"


class _Owner(NamedTuple):
    """The group of the pods that have one controller."""

    uid: str


@dataclass
class _Selection:
    selector: Object | None
    # The names of the pods that have to be looked at again.
    changed: dict[str, None]
    pods: Groups[Object] = field(default_factory=Groups)


class DisruptionController(Controller):
    resource = "poddisruptionbudgets.policy"
    component = "controllermanager"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._selections: dict[Key, _Selection] = {}
        self._budgets_by_selector = self.informer.index(by_selector)
        self._pods = self.watch(PODS, self._on_pod_change)
        self._pods.index(by_label)
        self._replica_sets = self.informers.informer("replicasets.apps")

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        if not self._selections:
            return
        for pod in filter(None, (old, new)):
            for budget in selecting(self._budgets_by_selector, pod):
                if selection := self._selections.get(key_of(budget)):
                    selection.changed[pod["metadata"]["name"]] = None
                self.queue.add(key_of(budget))

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if old and (new is None or new["spec"].get("selector") != old["spec"].get("selector")):
            self._selections.pop(key_of(old), None)
        super().on_change(old, new)

    async def reconcile(self, obj: Object) -> None:
        spec = obj["spec"]
        pods = await self._pods_of(obj)
        if not pods.all:
            self.events.normal(obj, "NoPods", "No matching pods found")
        try:
            expected = await self._expected_count(obj, pods)
        except ApiError as error:
            if error.code >= 500:
                raise
            why = f"Failed to calculate the number of expected pods: {error.message}"
            self.events.warning(obj, "CalculateExpectedPodCountFailed", why)
            await self._report(obj, {**obj["status"], "disruptionsAllowed": 0}, "SyncFailed", error.message)
            return
        if "maxUnavailable" in spec:
            needed = max(0, expected - share(spec["maxUnavailable"], expected, round_up=True))
        else:
            needed = share(spec.get("minAvailable", 0), expected, round_up=True)
        disrupted = self._still_disrupted(obj, pods)
        healthy = pods.count(_HEALTHY) - sum(name in pods[_HEALTHY] for name in disrupted)
        allowed = max(0, healthy - needed) if expected else 0
        status = {
            "observedGeneration": obj["metadata"].get("generation", 0),
            "expectedPods": expected,
            "desiredHealthy": needed,
            "currentHealthy": healthy,
            "disruptionsAllowed": allowed,
            "disruptedPods": disrupted,
        }
        await self._report(obj, status, "SufficientPods" if allowed else "InsufficientPods")

    async def _report(self, budget: Object, status: Object, reason: str, message: str = "") -> None:
        wanted = {
            "type": "DisruptionAllowed",
            "status": str(status["disruptionsAllowed"] > 0),
            "reason": reason,
            "message": message,
            "observedGeneration": status.get("observedGeneration", 0),
        }
        conditions = with_condition(budget["status"].get("conditions", []), wanted, self.clock.now())
        await self.client.update_status(self.resource, budget, {**status, "conditions": conditions})

    async def _pods_of(self, budget: Object) -> Groups[Object]:
        if budget["spec"].get("selector") is None:
            return Groups()
        key = key_of(budget)
        namespace = budget["metadata"]["namespace"]
        selector = selector_of(budget)
        selection = self._selections.get(key)
        if selection is None or selection.selector != budget["spec"]["selector"]:
            names = {pod["metadata"]["name"]: None for pod in selected(self._pods, namespace, selector)}
            selection = _Selection(budget["spec"]["selector"], names)
            self._selections[key] = selection
        for name in list(selection.changed):
            await give_way()
            del selection.changed[name]
            pod = self._pods.get(name, namespace)
            if pod and matches_labels(selector, labels_of(pod)):
                selection.pods.put(name, pod, _groups_of(pod))
            else:
                selection.pods.discard(name)
        return selection.pods

    def _still_disrupted(self, budget: Object, pods: Groups[Object]) -> dict[str, str]:
        """The pods whose eviction was granted, and that are not being deleted yet."""
        disrupted = {}
        for name, since in budget["status"].get("disruptedPods", {}).items():
            pod = pods.all.get(name)
            if pod is None or is_deleting(pod):
                continue
            expiry = epoch_seconds(since) + _DELETION_SECONDS
            if expiry > self.clock.now():
                disrupted[name] = since
                self.queue.requeue_at(key_of(budget), expiry)
            else:
                why = f"The budget {'/'.join(key_of(budget))} granted an eviction at {since}, but the pod remains"
                self.events.warning(pod, "NotDeleted", why)
        return disrupted

    async def _expected_count(self, budget: Object, pods: Groups[Object]) -> int:
        """For a percentage or `maxUnavailable`, the expected count is the scale of the pods' owners."""
        spec = budget["spec"]
        if isinstance(spec.get("minAvailable"), int):
            return len(pods.all)
        if "minAvailable" not in spec and "maxUnavailable" not in spec:
            return 0
        if pods.count(_UNMANAGED):
            why = "Some selected pods are unmanaged, and only a whole number in spec.minAvailable can account for them"
            self.events.warning(budget, "UnmanagedPods", why)
        wanted = {}
        for owner in [group for group in pods.occupied() if isinstance(group, _Owner)]:
            scale = await self._scale_of_owner(next(iter(pods[owner].values())))
            wanted[scale["metadata"]["uid"]] = scale["spec"].get("replicas", 0)
        return min(sum(wanted.values()), LARGEST_COUNT)

    async def _scale_of_owner(self, pod: Object) -> Object:
        """A Deployment counts in place of its ReplicaSets."""
        namespace, name = key_of(pod)
        owner = controller_of(pod)
        replica_set = self._replica_sets.get(owner["name"], namespace)
        is_owner = replica_set is not None and replica_set["metadata"]["uid"] == owner["uid"]
        if replica_set and is_owner and controller_of(replica_set).get("kind") == "Deployment":
            owner = controller_of(replica_set)
        scale = await get_scale(self.client, owner, namespace)
        if scale["metadata"]["uid"] != owner["uid"]:
            raise errors.bad_request(f'found no controllers for pod "{name}"')
        return scale


def _groups_of(pod: Object) -> list[str | _Owner]:
    owner = controller_of(pod)
    groups: list[str | _Owner] = [_Owner(owner["uid"]) if owner else _UNMANAGED]
    if is_ready(pod) and not is_deleting(pod):
        groups.append(_HEALTHY)
    return groups


def _announced_disruption(pod: Object) -> Object:
    """The condition of a pod that was marked for deletion by anyone but its kubelet, and is not being deleted."""
    target = condition(pod, "DisruptionTarget")
    is_announced = target.get("status") == "True" and target.get("reason") != "TerminationByKubelet"
    return target if is_announced and is_active(pod) else {}


class StaleDisruptionController(Controller):
    """Resets a DisruptionTarget condition that no deletion has followed, which a Job's failure policy would misread."""

    resource = PODS
    component = "controllermanager"

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if new and _announced_disruption(new):
            self.queue.add(key_of(new))

    async def reconcile(self, obj: Object) -> None:
        target = _announced_disruption(obj)
        if not target:
            return
        expiry = epoch_seconds(target.get("lastTransitionTime") or timestamp(0)) + _DELETION_SECONDS
        if expiry > self.clock.now():
            self.queue.requeue_at(key_of(obj), expiry)
            return
        withdrawn = {"type": "DisruptionTarget", "status": "False"}
        conditions = with_condition(obj["status"]["conditions"], withdrawn, self.clock.now())
        await self.client.update_status(PODS, obj, {**obj["status"], "conditions": conditions})


CONTROLLERS = (DisruptionController, StaleDisruptionController)
