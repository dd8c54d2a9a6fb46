"""A pool of devices, as its ResourceSlices and the DeviceTaintRules describe it."""

from collections import Counter
from dataclasses import dataclass, field

from apiserver.apis.shared.devices import DeviceId, current_slices, devices_in, rules_for
from apiserver.apis.shared.placement import matches_node_selector
from apiserver.client.protocols import Index
from apiserver.meta import Object
from apiserver.meta.features import Features
from apiserver.scheduler.devices.amounts import in_parts

# Names one counter of a pool, or one capacity of a device that can be shared.
Supply = tuple[str, ...]
_MOST_VERDICTS = 64


@dataclass(eq=False, slots=True)
class Device:
    id: DeviceId
    described: Object
    # What has its `nodeName` or `nodeSelector`: its slice's spec, or with perDeviceNodeSelection the device itself.
    reach: Object
    # Those that keep a request away unless it tolerates them.
    taints: list[Object] = field(default_factory=list)
    counters: dict[Supply, int] = field(default_factory=dict)
    is_shareable: bool = False
    # What selectors have said of it, by their source. Many pods ask with the same few.
    verdicts: dict[str, bool] = field(default_factory=dict)

    def attribute(self, qualified_name: str) -> tuple[object, ...]:
        """Its type and value, or (). Within its driver's own domain, an attribute may go by its short name."""
        attributes: dict[str, Object] = self.described.get("attributes", {})
        short_name = qualified_name.removeprefix(f"{self.id.driver}/")
        return tuple((attributes.get(qualified_name) or attributes.get(short_name, {})).items())

    def is_selected_by(self, source: str) -> bool:
        """Raises what `selects` raises."""
        if source not in self.verdicts:
            # CEL is loaded only when a pod first asks for a device.
            from apiserver.apis.shared.device_selectors import selects

            if len(self.verdicts) >= _MOST_VERDICTS:
                self.verdicts.clear()
            self.verdicts[source] = selects(source, self.id.driver, self.described)
        return self.verdicts[source]


def reaches(holder: Object, node: Object) -> bool:
    """For a slice's spec or a device."""
    if "nodeName" in holder:
        return bool(holder["nodeName"] == node["metadata"]["name"])
    return matches_node_selector(holder.get("nodeSelector"), node)


class Pool:
    """It never changes. A device that needs a feature which is off is left out."""

    def __init__(self, name: str, slices: list[Object], rules: Index | None, features: Features) -> None:
        self.name = name
        self.devices: list[Device] = []
        self.counters: dict[Supply, int] = {}
        # Why the pool is invalid, if it is.
        self.flaw = ""
        self._features = features
        self._rules = rules
        self._slices = current_slices(slices)
        self.is_complete = len(self._slices) == self._slices[0]["spec"]["pool"]["resourceSliceCount"]
        self._read_counters()
        for resource_slice in self._slices:
            self._read_devices(resource_slice)
        for device_id, count in Counter(device.id for device in self.devices).items():
            if count > 1:
                self.flaw = f"duplicate device name {device_id.device}"
        if not self.is_complete and features.minor >= 35:
            # Its counters may be in the slices that are yet to come.
            self.flaw = ""
        self.has_binding_conditions = any("bindingConditions" in device.described for device in self.devices)

    def is_offered_at(self, node: Object) -> bool:
        return any(reaches(each["spec"], node) for each in self._slices)

    def _counter_set(self, resource_slice: Object, name: str) -> Supply:
        """Before 1.35 a counter set belongs to its slice, and since then to the pool."""
        return self.name, resource_slice["metadata"]["name"] if self._features.minor < 35 else "", name

    def _read_counters(self) -> None:
        known = set()
        for resource_slice in self._slices:
            for listed in resource_slice["spec"].get("sharedCounters", ()):
                counter_set = self._counter_set(resource_slice, listed["name"])
                if counter_set in known:
                    self.flaw = f"duplicate counter set name {listed['name']}"
                known.add(counter_set)
                self.counters |= _counters(counter_set, listed)

    def _read_devices(self, resource_slice: Object) -> None:
        spec = resource_slice["spec"]
        has = self._features.has
        is_per_device = spec.get("perDeviceNodeSelection", False)
        for device_id, described in devices_in([resource_slice]):
            if (is_per_device or "consumesCounters" in described) and not has("DRAPartitionableDevices"):
                continue
            if "bindingConditions" in described and not has_binding_conditions(self._features):
                continue
            device = Device(device_id, described, described if is_per_device else spec)
            device.is_shareable = has("DRAConsumableCapacity") and described.get("allowMultipleAllocations", False)
            if has("DRADeviceTaints"):
                ruled = (rule["spec"]["taint"] for rule in rules_for(self._rules, device_id))
                taints = (*described.get("taints", ()), *ruled)
                device.taints = [taint for taint in taints if taint["effect"] in ("NoSchedule", "NoExecute")]
            for consumed in described.get("consumesCounters", ()):
                device.counters |= _counters(self._counter_set(resource_slice, consumed["counterSet"]), consumed)
            for *_, counter_set, counter in device.counters.keys() - self.counters.keys():
                self.flaw = f"counter {counter} not found in counter set {counter_set}"
            self.devices.append(device)


def has_binding_conditions(features: Features) -> bool:
    """Drivers report the conditions in `status.devices`, so the feature needs both gates."""
    return features.has("DRADeviceBindingConditions") and features.has("DRAResourceClaimDeviceStatus")


def _counters(counter_set: Supply, holder: Object) -> dict[Supply, int]:
    return {(*counter_set, name): in_parts(counter["value"]) for name, counter in holder.get("counters", {}).items()}
