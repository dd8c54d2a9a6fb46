"""/eviction: a delete that a PodDisruptionBudget can refuse."""

import msgspec

from apiserver.apis.core.pod_status import set_condition
from apiserver.apis.shared.pod.spec import is_finished, is_ready
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.conditions import condition
from apiserver.meta.errors import ApiError
from apiserver.meta.options import DeleteOptions, dry_run_problems, refuse_options
from apiserver.meta.selectors import from_object, matches_labels
from apiserver.meta.times import timestamp
from apiserver.registry.backend import Backend
from apiserver.registry.subresources import Action

_BUDGETS = "poddisruptionbudgets.policy"
# Evictions that the budget's controller has yet to confirm. Its status must stay small enough to store.
_MOST_UNCONFIRMED = 2000
_CATCH_UP_SECONDS = 10
_VIOLATION = "Cannot evict pod as it would violate the pod's disruption budget."


class Evict(Action):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def run(self, body: Object, attributes: Attributes, context: Context) -> Object:
        if body["metadata"].get("name") != attributes.name:
            raise errors.bad_request("name in URL does not match name in Eviction object")
        given = body.get("deleteOptions", {})
        options = DeleteOptions.from_object(given)
        refuse_options("DeleteOptions", [*options.problems(), *dry_run_problems(given.get("dryRun", []))])
        attributes = msgspec.structs.replace(attributes, dry_run=attributes.dry_run or "dryRun" in given)
        if not (pod := await context.client.get("pods", attributes.name, attributes.namespace)):
            raise errors.not_found(attributes.resource, attributes.name)
        _check_preconditions(attributes, options, pod)
        if budget := await _budget_at_stake(pod, context):
            await _spend(budget, attributes, context)

        def mark(current: Object) -> None:
            _check_preconditions(attributes, options, current)
            cause = {"reason": "EvictionByEvictionAPI", "message": "Eviction API: evicting"}
            set_condition(current, timestamp(context.clock.now()), type="DisruptionTarget", status="True", **cause)

        # A pod that takes this one's name meanwhile has not been weighed against any budget.
        options.uid = pod["metadata"].get("uid")
        await self._backend.update(attributes, "pods", attributes.name, mark)
        options.resource_version = None
        await self._backend.delete(attributes, "pods", attributes.name, options)
        return errors.success(code=201)


def _check_preconditions(attributes: Attributes, options: DeleteOptions, pod: Object) -> None:
    for field, wanted in (("uid", options.uid), ("resourceVersion", options.resource_version)):
        if wanted not in (None, pod["metadata"].get(field)):
            raise errors.conflict(
                attributes.resource, attributes.name, f"its {field} is not {wanted}, as the precondition asks"
            )


async def _budget_at_stake(pod: Object, context: Context) -> Object | None:
    """The budget that must pay for this pod's going, if any."""
    metadata = pod["metadata"]
    if is_finished(pod) or pod["status"].get("phase") == "Pending" or "deletionTimestamp" in metadata:
        return None
    budgets = [
        budget
        for budget in await context.client.select(_BUDGETS, metadata["namespace"])
        if "selector" in budget["spec"]
        and matches_labels(from_object(budget["spec"]["selector"]), metadata.get("labels"))
    ]
    if len(budgets) > 1:
        raise ApiError(500, "", "This pod has more than one PodDisruptionBudget, so it cannot be evicted.")
    if not budgets or is_ready(pod):
        return budgets[0] if budgets else None
    # A pod that is not ready was not counted as healthy, so the budget loses nothing by it.
    spec = budgets[0]["spec"]
    status = budgets[0]["status"]
    is_met = status["currentHealthy"] >= status["desiredHealthy"] > 0
    return None if is_met or spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow" else budgets[0]


async def _spend(budget: Object, attributes: Attributes, context: Context) -> None:
    name = budget["metadata"]["name"]
    now = timestamp(context.clock.now())

    def take_one(current: Object) -> None:
        status = current["status"]
        if status.get("observedGeneration", 0) < current["metadata"].get("generation", 0):
            raise _violation(f"The disruption budget {name} is still being processed.", _CATCH_UP_SECONDS)
        if len(status.get("disruptedPods", ())) > _MOST_UNCONFIRMED:
            resource = context.client.resource(_BUDGETS)
            raise errors.forbidden(resource, name, "too many evictions await its controller's confirmation")
        if status["disruptionsAllowed"] <= 0:
            needs = status["desiredHealthy"]
            has = status["currentHealthy"]
            raise _violation(f"The disruption budget {name} needs {needs} healthy pods and has {has} currently")
        status["disruptionsAllowed"] -= 1
        status.setdefault("disruptedPods", {})[attributes.name] = now
        if not status["disruptionsAllowed"]:
            wanted = {"status": "False", "reason": "InsufficientPods", "message": ""}
            set_condition(current, now, type="DisruptionAllowed", **wanted)
            condition(current, "DisruptionAllowed")["observedGeneration"] = status.get("observedGeneration", 0)

    if attributes.dry_run:
        take_one(budget)
    else:
        await context.client.change(_BUDGETS, name, attributes.namespace, take_one, "status")


def _violation(why: str, retry_after: int = 0) -> ApiError:
    details: Object = {"causes": [{"reason": "DisruptionBudget", "message": why}]}
    if retry_after:
        details["retryAfterSeconds"] = retry_after
    return ApiError(429, "TooManyRequests", _VIOLATION, details)
