"""Looks at each autoscaler every 15 seconds, and at once when its spec or the pods' usage is changed."""

from dataclasses import dataclass

from apiserver.client.indexes import by_label, selected
from apiserver.client.objects import key_of
from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.controllers.horizontal_pod_autoscaler import proposals
from apiserver.controllers.horizontal_pod_autoscaler.adapters import Adapters
from apiserver.controllers.horizontal_pod_autoscaler.behavior import ScalingHistory
from apiserver.controllers.horizontal_pod_autoscaler.proposals import MetricError, Proposal, Target
from apiserver.controllers.shared.groups import Groups
from apiserver.controllers.shared.pods import PODS
from apiserver.controllers.shared.scales import get_scale, scalable_resource
from apiserver.machines.usage import PodUsage
from apiserver.meta import Object
from apiserver.meta.conditions import is_true, with_condition
from apiserver.meta.errors import ApiError
from apiserver.meta.selectors import LabelSelector, parse_labels
from apiserver.meta.times import timestamp
from apiserver.meta.well_known import LARGEST_COUNT
from apiserver.turns import give_way

_PERIOD_SECONDS = 15
_ABLE = "AbleToScale"
_ACTIVE = "ScalingActive"
_LIMITED = "ScalingLimited"
_AT_ZERO = "ScaledToZero"
_MESSAGES = {
    "SucceededGetScale": "the target's current scale was read",
    "ScalingDisabled": "scaling is disabled while the target has zero replicas",
    "ReadyForNewScale": "no recent recommendation holds the size back",
    "ScaleUpStabilized": "a recent recommendation was lower, and holds for its stabilization window",
    "ScaleDownStabilized": "a recent recommendation was higher, and holds for its stabilization window",
    "DesiredWithinRange": "the desired count is within the acceptable range",
    "ScaleUpLimit": "the desired count is rising faster than the policy allows",
    "ScaleDownLimit": "the desired count is falling faster than the policy allows",
    "TooManyReplicas": "the desired count is above maxReplicas",
    "TooFewReplicas": "the desired count is below minReplicas",
    "ScaledToZero": "the autoscaler has scaled the target to zero",
    "NotScaledToZero": "the autoscaler has not scaled the target to zero",
}


class _UndecidedError(Exception):
    """The metrics give no number of replicas."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass
class _Pass:
    autoscaler: Object
    status: Object
    now: float
    has_measured: bool = False

    def set_condition(self, type_: str, holds: bool, reason: str, message: str = "") -> None:
        wanted = {"type": type_, "status": str(holds), "reason": reason, "message": message or _MESSAGES[reason]}
        self.status["conditions"] = with_condition(self.status.get("conditions", []), wanted, self.now)


class HorizontalController(Controller):
    resource = "horizontalpodautoscalers.v2.autoscaling"
    component = "horizontal-pod-autoscaler"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._pods = self.informers.informer(PODS)
        self._pods.index(by_label)
        self._adapters = Adapters(context)
        self._histories: dict[Key, ScalingHistory] = {}
        # The autoscalers' names, grouped by the uids of the pods that each measured in its last pass.
        self._by_pod: Groups[str] = Groups()
        self.subscriptions.append(context.machines.usage.subscribe(self._on_usage_change))

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if old and (new is None or new["metadata"]["uid"] != old["metadata"]["uid"]):
            self._histories.pop(key_of(old), None)
        if not old or not new or old["spec"] != new["spec"]:
            super().on_change(old, new)

    def _on_usage_change(self) -> None:
        for autoscaler in self.informer.objects():
            self.queue.add(key_of(autoscaler))

    async def forget(self, key: Key) -> None:
        self._histories.pop(key, None)
        self._by_pod.discard("/".join(key))

    async def reconcile(self, obj: Object) -> None:
        self.queue.requeue_after(key_of(obj), _PERIOD_SECONDS)
        work = _Pass(obj, dict(obj["status"]), self.clock.now())
        try:
            scale = await get_scale(self.client, obj["spec"]["scaleTargetRef"], obj["metadata"]["namespace"])
        except ApiError as error:
            self.events.warning(obj, "FailedGetScale", error.message)
            work.set_condition(_ABLE, False, "FailedGetScale", f"the target's scale cannot be read: {error.message}")
        else:
            work.set_condition(_ABLE, True, "SucceededGetScale")
            await self._follow_metrics(work, scale)
        # This is not done before the reconcile, or two autoscalers of the same pods could miss each other.
        if not work.has_measured:
            self._by_pod.discard("/".join(key_of(obj)))
        if work.status != obj["status"]:
            # A retry would take one more step of scaling before its time, so this write must not conflict.
            namespace, name = key_of(obj)
            await self.client.change(self.resource, name, namespace, lambda it: it.update(status=work.status), "status")

    async def _follow_metrics(self, work: _Pass, scale: Object) -> None:
        obj = work.autoscaler
        current = scale["spec"].get("replicas", 0)
        history = self._histories.setdefault(key_of(obj), ScalingHistory(current, work.now))
        work.status["currentReplicas"] = current
        work.status["currentMetrics"] = None
        if self.context.release.has("HPAGeneration"):
            work.status["observedGeneration"] = obj["metadata"].get("generation", 0)
        try:
            desired, why = await self._decide(work, scale, history)
        except _UndecidedError as error:
            work.set_condition(_ACTIVE, False, error.reason, f"the replica count cannot be computed: {error}")
            self.events.warning(obj, "FailedComputeMetricsReplicas", str(error))
            return
        if desired != current:
            try:
                await self._rescale(obj, desired)
            except ApiError as error:
                self.events.warning(obj, "FailedRescale", f"New size: {desired}; reason: {why}; error: {error.message}")
                work.set_condition(_ABLE, False, "FailedUpdateScale", f"the target cannot be scaled: {error.message}")
                return
            history.note_change(desired - current, work.now)
            self.events.normal(obj, "SuccessfulRescale", f"New size: {desired}; reason: {why}")
            work.set_condition(_ABLE, True, "SucceededRescale", f"the target was scaled to {desired}")
            work.status["lastScaleTime"] = timestamp(work.now)
            if self._marks_zero:
                work.set_condition(_AT_ZERO, not desired, "NotScaledToZero" if desired else _AT_ZERO)
        work.status["desiredReplicas"] = desired

    @property
    def _marks_zero(self) -> bool:
        """From 1.36 on, ScaledToZero shows whether it was the autoscaler or a user who scaled the target to 0."""
        return self.context.release.has("HPAScaleToZero") and self.context.release.minor >= 36

    def _may_leave_zero(self, autoscaler: Object) -> bool:
        if self.context.release.minor < 36:
            return not autoscaler["spec"]["minReplicas"]
        return self._marks_zero and is_true(autoscaler, _AT_ZERO)

    async def _rescale(self, autoscaler: Object, replicas: int) -> None:
        target = autoscaler["spec"]["scaleTargetRef"]
        resource = scalable_resource(self.client, target)
        namespace = autoscaler["metadata"]["namespace"]
        await self.client.patch(
            resource, target["name"], namespace, {"spec": {"replicas": replicas}}, subresource="scale"
        )

    async def _decide(self, work: _Pass, scale: Object, history: ScalingHistory) -> tuple[int, str]:
        """The replicas that the target should have, and why."""
        spec = work.autoscaler["spec"]
        current = scale["spec"].get("replicas", 0)
        if current == 0 and not self._may_leave_zero(work.autoscaler):
            work.set_condition(_ACTIVE, False, "ScalingDisabled")
            return 0, ""
        if current > spec["maxReplicas"]:
            return spec["maxReplicas"], "Current number of replicas above Spec.MaxReplicas"
        if 0 < current < spec["minReplicas"]:
            return spec["minReplicas"], "Current number of replicas below Spec.MinReplicas"
        behavior = spec.get("behavior", {}) if self.context.release.has("HPAConfigurableTolerance") else {}
        pods = await self._measured_pods(work, scale)
        target = Target(pods, current, scale["status"]["replicas"], work.now, proposals.tolerance_in(behavior))
        proposal = await self._largest_proposal(work, target, scale["status"]["selector"])
        work.set_condition(_ACTIVE, True, "ValidMetricFound", f"the replica count follows {proposal.description}")
        decision = history.decide(spec, current, min(proposal.replicas, LARGEST_COUNT), work.now)
        work.set_condition(_ABLE, True, decision.stabilization)
        work.set_condition(_LIMITED, decision.limit != "DesiredWithinRange", decision.limit)
        if not current and decision.replicas < spec["minReplicas"]:
            return spec["minReplicas"], "Current number of replicas below Spec.MinReplicas"
        if proposal.replicas > current:
            return decision.replicas, f"{proposal.description} above target"
        return decision.replicas, "All metrics below target"

    async def _measured_pods(self, work: _Pass, scale: Object) -> list[tuple[Object, PodUsage]]:
        autoscaler = work.autoscaler
        namespace, name = key_of(autoscaler)
        pods = selected(self._pods, namespace, self._selector_in(autoscaler, scale))
        uids = [pod["metadata"]["uid"] for pod in pods]
        rivals = {rival for uid in uids for rival in self._by_pod[uid].values()} - {name}
        work.has_measured = True
        self._by_pod.put(f"{namespace}/{name}", name, uids)
        if rivals:
            why = f"its pods are controlled by multiple HPAs: also by {', '.join(sorted(rivals))}"
            self.events.warning(autoscaler, "AmbiguousSelector", why)
            raise _UndecidedError("AmbiguousSelector", why)
        measured = []
        for pod in pods:
            measured.append((pod, self.context.machines.usage_of(pod, for_scaling=True)))
            await give_way()
        return measured

    def _selector_in(self, autoscaler: Object, scale: Object) -> LabelSelector:
        text = scale["status"].get("selector")
        if not text:
            self.events.warning(autoscaler, "SelectorRequired", "selector is required")
            raise _UndecidedError("InvalidSelector", "the target's scale is missing a selector")
        try:
            return parse_labels(text)
        except ApiError as error:
            self.events.warning(autoscaler, "InvalidSelector", error.message)
            raise _UndecidedError("InvalidSelector", error.message) from None

    async def _largest_proposal(self, work: _Pass, target: Target, selector: str) -> Proposal:
        """While a metric is lacking, the others can raise the replicas but not lower them."""
        metrics = work.autoscaler["spec"]["metrics"]
        statuses: list[Object] = []
        work.status["currentMetrics"] = statuses
        proposed = []
        failures = []
        for metric in metrics:
            await give_way()
            try:
                proposed.append(await self._propose(work.autoscaler["metadata"]["namespace"], metric, target, selector))
                statuses.append(proposed[-1].status)
            except MetricError as error:
                reason = f"FailedGet{metric['type']}Metric"
                self.events.warning(work.autoscaler, reason, str(error))
                failures.append((reason, error))
                statuses.append({"type": ""})
        largest = max(proposed, key=lambda proposal: proposal.replicas, default=None)
        if largest and (not failures or largest.replicas >= target.replicas):
            return largest
        reason, first = failures[0]
        count = f"{len(failures)} invalid out of {len(metrics)}"
        raise _UndecidedError(reason, f"invalid metrics ({count}), first error is: {first}")

    async def _propose(self, namespace: str, metric: Object, target: Target, selector: str) -> Proposal:
        """Raises MetricError."""
        match metric["type"]:
            case "Pods":
                values = await self._adapters.of_pods(namespace, metric["pods"]["metric"], selector)
                return proposals.propose_for_pods(metric["pods"], values, target)
            case "Object":
                value = await self._adapters.of_object(namespace, metric["object"])
            case "External":
                value = await self._adapters.external(namespace, metric["external"]["metric"])
            case _:
                return proposals.propose_for_resource(metric, target)
        return proposals.propose_for_total(metric, value, target)
