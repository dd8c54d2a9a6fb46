"""Works out how many evictions each PodDisruptionBudget allows."""

from apiserver.apis.shared.pod.spec import is_ready
from apiserver.cacher.records import Record
from apiserver.context import Context
from apiserver.controllers.cluster import is_deleting, key_of, record_key, with_condition
from apiserver.controllers.controller import Controller
from apiserver.controllers.workloads.owning import PODS, controller_of, share
from apiserver.meta import Object
from apiserver.meta.selectors import from_object
from apiserver.meta.times import epoch_seconds

# Upstream's patience with a pod whose eviction was granted, and that is not yet being deleted.
_EVICTION_SECONDS = 120


class Budgets(Controller):
    resource = "poddisruptionbudgets.policy"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.follows[PODS] = self._notice_pod

    def _notice_pod(self, record: Record) -> None:
        self.queue_namespace(record_key(record)[0])

    async def reconcile(self, obj: Object) -> None:
        spec, pods = obj["spec"], []
        if "selector" in spec:
            pods = await self.cluster.objects(PODS, key_of(obj)[0], labels=from_object(spec["selector"]))
        staying = {key_of(pod)[1]: pod for pod in pods if not is_deleting(pod)}
        evicted = {
            name: since
            for name, since in obj["status"].get("disruptedPods", {}).items()
            if name in staying and not self.has_come(key_of(obj), epoch_seconds(since) + _EVICTION_SECONDS)
        }
        is_relative = "maxUnavailable" in spec or isinstance(spec.get("minAvailable"), str)
        expected = await self._intended(pods) if is_relative else len(pods)
        needed = share(spec.get("minAvailable", 0), expected, round_up=True)
        if "maxUnavailable" in spec:
            needed = max(0, expected - share(spec["maxUnavailable"], expected, round_up=True))
        healthy = sum(is_ready(pod) for name, pod in staying.items() if name not in evicted)
        allowed = max(0, healthy - needed) if expected else 0
        seen = {"observedGeneration": obj["metadata"].get("generation", 0)}
        verdict = {"status": str(allowed > 0), "reason": "SufficientPods" if allowed else "InsufficientPods"}
        wanted = {"type": "DisruptionAllowed", **verdict, "message": "", **seen}
        status = {
            **seen,
            "expectedPods": expected,
            "desiredHealthy": needed,
            "currentHealthy": healthy,
            "disruptionsAllowed": allowed,
            "disruptedPods": evicted,
            "conditions": with_condition(obj["status"].get("conditions", []), wanted, self.clock.now()),
        }
        await self.cluster.set_status(self.resource, obj, status)

    async def _intended(self, pods: list[Object]) -> int:
        """How many pods their owners want. A Deployment counts in place of its ReplicaSets."""
        sizes = {}
        for pod in {controller_of(pod).get("uid"): pod for pod in pods}.values():
            owner = await self._manager_of(pod)
            if owner and owner["kind"] == "ReplicaSet":
                owner = await self._manager_of(owner) or owner
            if owner:
                sizes[owner["metadata"]["uid"]] = owner.get("spec", {}).get("replicas", 0)
        return sum(sizes.values())

    async def _manager_of(self, obj: Object) -> Object | None:
        reference = controller_of(obj)
        resource = self.cluster.registry.catalog.for_kind(reference.get("apiVersion", ""), reference.get("kind", ""))
        return await self.cluster.recent(resource.name, reference["name"], key_of(obj)[0]) if resource else None


CONTROLLERS = (Budgets,)
