"""Deletes the pods that use a device with a NoExecute taint, and writes each DeviceTaintRule's progress.

It follows upstream's pkg/controller/devicetainteviction.
"""

import math
from collections import Counter
from collections.abc import Iterator

from apiserver.apis.shared import devices
from apiserver.apis.shared.devices import TAINT_RULES, DeviceId, results_of
from apiserver.apis.shared.placement import is_tolerated
from apiserver.apis.shared.resource_claims import RESOURCE_CLAIMS, by_consumer
from apiserver.client.disruption import disrupt
from apiserver.client.objects import is_deleting, key_of
from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.conditions import condition, with_condition
from apiserver.meta.times import epoch_seconds
from apiserver.meta.well_known import RESOURCE_SLICES
from apiserver.turns import give_way

_REASON = "DeviceTaintManagerEviction"
_IN_PROGRESS = "EvictionInProgress"


def _by_pool(claim: Object) -> list[str]:
    return [DeviceId.of(result).pool_id for result in results_of(claim)]


def _by_selector_form(claim: Object) -> list[str]:
    return [form for result in results_of(claim) for form in devices.selector_forms(DeviceId.of(result))]


def _eviction_time(taint: Object, result: Object) -> float:
    """Only a toleration that names the effect delays eviction. One without `tolerationSeconds` prevents it."""
    seconds = [
        max(toleration.get("tolerationSeconds", math.inf), 0)
        for toleration in result.get("tolerations", ())
        if toleration.get("effect") == "NoExecute"
        and is_tolerated({"tolerations": [toleration]}, {**taint, "effect": "NoExecute"})
    ]
    added = epoch_seconds(taint["timeAdded"]) if taint.get("timeAdded") else 0
    return math.inf if math.inf in seconds else added + min(seconds, default=0)


def _counted(count: int, one: str, several: str) -> str:
    return f"{count} {one if count == 1 else several}"


class DeviceTaintEviction(Controller):
    """A key with a namespace names a claim, and one without a DeviceTaintRule."""

    component = "device-taint-eviction-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        if not (context.release.has("DRADeviceTaints") and context.release.has("DynamicResourceAllocation")):
            return
        # By a rule's uid, how many pods it has evicted.
        self._evicted: Counter[str] = Counter()
        self._claims = self.watch(RESOURCE_CLAIMS, self._on_claim)
        self._claims_by_pool = self._claims.index(_by_pool)
        self._claims_by_consumer = self._claims.index(by_consumer)
        self._slices = self.watch(RESOURCE_SLICES, self._on_slice)
        self._slices_by_pool = self._slices.index(devices.by_pool)
        self._pods = self.watch("pods", self._on_pod)
        self._rules_by_device = None
        if context.release.serves(TAINT_RULES):
            self._claims_by_selector = self._claims.index(_by_selector_form)
            self._rules = self.watch(TAINT_RULES, self._on_rule)
            self._rules_by_device = self._rules.index(devices.by_selected_device)

    def _on_claim(self, old: Object | None, new: Object | None) -> None:
        for claim in filter(results_of, filter(None, (old, new))):
            self._queue_claim(claim)

    def _on_slice(self, old: Object | None, new: Object | None) -> None:
        if resource_slice := new or old:
            for key in self._claims_by_pool.keys(devices.pool_id(resource_slice)):
                self.queue.add(key)

    def _on_pod(self, old: Object | None, new: Object | None) -> None:
        if (pod := new or old) and _is_evictable(old) != _is_evictable(new):
            for claim in self._claims_by_consumer.objects(pod["metadata"]["uid"]):
                self._queue_claim(claim)

    def _on_rule(self, old: Object | None, new: Object | None) -> None:
        if new is None:
            assert old
            self._evicted.pop(old["metadata"]["uid"], None)
        elif old is None or old["spec"] != new["spec"]:
            self.queue.add(key_of(new))
            for form in devices.by_selected_device(new):
                for key in self._claims_by_selector.keys(form):
                    self.queue.add(key)

    def _queue_claim(self, claim: Object) -> None:
        self.queue.add(key_of(claim))
        for result in results_of(claim):
            for rule in devices.rules_for(self._rules_by_device, DeviceId.of(result)):
                self.queue.add(key_of(rule))

    async def handle(self, key: Key) -> None:
        namespace, name = key
        if namespace and (claim := self._claims.get(name, namespace)):
            await self._evict_users(claim)
        elif not namespace and (rule := self._rules.get(name)):
            await self._report(rule)

    async def _evict_users(self, claim: Object) -> None:
        evictions = [each for result in results_of(claim) for each in self._evictions(result) if each[0] < math.inf]
        if not evictions:
            return
        due = min(moment for moment, _ in evictions)
        if due > self.clock.now():
            self.queue.requeue_at(key_of(claim), due)
            return
        rules = {rule["metadata"]["uid"]: key_of(rule) for _, rule in evictions if rule}
        for pod in list(self._users_of(claim)):
            self.events.normal(pod, _REASON, "Marking for deletion")
            message = "Device Taint manager: deleting due to NoExecute taint"
            await disrupt(self.client, pod, "DeletionByDeviceTaintManager", message, self.clock.now())
            self._evicted.update(rules.keys())
            for key in rules.values():
                self.queue.add(key)

    def _evictions(self, result: Object) -> Iterator[tuple[float, Object | None]]:
        """When each NoExecute taint of an allocated device evicts, with its rule if it comes from one."""
        device_id = DeviceId.of(result)
        slices = devices.current_slices(self._slices_by_pool.objects(device_id.pool_id))
        listed = (device for each in slices for device in each["spec"].get("devices") or ())
        own = next((device.get("taints", ()) for device in listed if device["name"] == device_id.device), ())
        ruled = [(rule["spec"]["taint"], rule) for rule in devices.rules_for(self._rules_by_device, device_id)]
        for taint, rule in (*((taint, None) for taint in own), *ruled):
            if taint["effect"] == "NoExecute":
                yield _eviction_time(taint, result), rule

    def _users_of(self, claim: Object) -> Iterator[Object]:
        for consumer in claim["status"].get("reservedFor", ()):
            pod = self._pods.get(consumer["name"], claim["metadata"]["namespace"])
            if pod and pod["metadata"]["uid"] == consumer["uid"] and _is_evictable(pod):
                yield pod

    async def _report(self, rule: Object) -> None:
        generation = rule["metadata"].get("generation", 1)
        effect = rule["spec"]["taint"]["effect"]
        if effect == "None" and condition(rule, _IN_PROGRESS).get("observedGeneration") == generation:
            return
        reason, sentences = await self._progress(rule)
        if evicted := self._evicted[rule["metadata"]["uid"]]:
            sentences.append(f"{_counted(evicted, 'pod', 'pods')} evicted since starting the controller.")
        wanted = {
            "type": _IN_PROGRESS,
            "status": str(reason == "PodsPendingEviction"),
            "reason": reason,
            "message": " ".join(sentences),
            "observedGeneration": generation,
        }
        conditions = with_condition(rule["status"].get("conditions", []), wanted, self.clock.now())
        await self.client.update_status(TAINT_RULES, rule, {"conditions": conditions})

    async def _progress(self, rule: Object) -> tuple[str, list[str]]:
        """The condition's reason, and the sentences of its message."""
        taint = rule["spec"]["taint"]
        if taint["effect"] not in ("None", "NoExecute"):
            return "OtherEffect", ["Eviction only happens for the NoExecute effect."]
        allocated = 0
        pods: set[Key] = set()
        for form in devices.by_selected_device(rule):
            for claim in self._claims_by_selector.objects(form):
                await give_way()
                selected = [each for each in results_of(claim) if form in devices.selector_forms(DeviceId.of(each))]
                allocated += len(selected)
                if any(_eviction_time(taint, result) < math.inf for result in selected):
                    pods.update(map(key_of, self._users_of(claim)))
        where = _counted(len({namespace for namespace, _ in pods}), "namespace", "different namespaces")
        if taint["effect"] == "None":
            return "NoEffect", [
                f"{_counted(await self._count_published(rule), 'published device', 'published devices')} selected.",
                f"{_counted(allocated, 'allocated device', 'allocated devices')} selected.",
                f"{_counted(len(pods), 'pod', 'pods')} would be evicted in {where} if the effect was NoExecute.",
                "This is counted once for each change of the rule.",
            ]
        if pods:
            return "PodsPendingEviction", [f"{_counted(len(pods), 'pod needs', 'pods need')} to be evicted in {where}."]
        return "Completed" if self._evicted[rule["metadata"]["uid"]] else "NotStarted", []

    async def _count_published(self, rule: Object) -> int:
        wanted = set(devices.by_selected_device(rule))
        count = 0
        for pool in set(map(devices.pool_id, self._slices.objects())):
            await give_way()
            listed = devices.devices_in(devices.current_slices(self._slices_by_pool.objects(pool)))
            count += sum(not wanted.isdisjoint(devices.selector_forms(device_id)) for device_id, _ in listed)
        return count


def _is_evictable(pod: Object | None) -> bool:
    return pod is not None and "nodeName" in pod["spec"] and not is_deleting(pod)


CONTROLLERS = (DeviceTaintEviction,)
