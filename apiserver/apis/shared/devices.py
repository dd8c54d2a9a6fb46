"""How pools, devices and their taints are named and found. The scheduler and device taint eviction must agree."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from apiserver.client.objects import annotation
from apiserver.client.protocols import Index
from apiserver.meta import Object
from apiserver.meta.checks import at

DEVICE_CLASSES = "deviceclasses.resource.k8s.io"
TAINT_RULES = "devicetaintrules.resource.k8s.io"
# Every class can be asked for as an extended resource under this prefix, whatever its extendedResourceName.
IMPLICIT_RESOURCE = "deviceclass.resource.kubernetes.io/"
EXTENDED_CLAIM = "resource.kubernetes.io/extended-resource-claim"
# No name has this character.
_ANY = "*"


class DeviceId(NamedTuple):
    driver: str
    pool: str
    device: str

    @classmethod
    def of(cls, result: Object) -> "DeviceId":
        """For an allocation's result, or an entry of `status.devices`."""
        return cls(result["driver"], result["pool"], result["device"])

    @property
    def pool_id(self) -> str:
        return f"{self.driver}/{self.pool}"


def results_of(claim: Object | None) -> list[Object]:
    return at(claim, "status", "allocation", "devices", "results") or []


def is_for_extended_resources(claim: Object) -> bool:
    return annotation(claim, EXTENDED_CLAIM) == "true"


def pool_id(resource_slice: Object) -> str:
    return f"{resource_slice['spec']['driver']}/{resource_slice['spec']['pool']['name']}"


def by_pool(resource_slice: Object) -> list[str]:
    return [pool_id(resource_slice)]


def current_slices(slices: list[Object]) -> list[Object]:
    """While a driver replaces a pool's slices, only those of the newest generation count. They come by name."""
    newest = max((each["spec"]["pool"]["generation"] for each in slices), default=0)
    current = (each for each in slices if each["spec"]["pool"]["generation"] == newest)
    return sorted(current, key=lambda each: each["metadata"]["name"])


def devices_in(slices: list[Object]) -> Iterator[tuple[DeviceId, Object]]:
    for spec in (each["spec"] for each in slices):
        for device in spec.get("devices") or ():
            yield DeviceId(spec["driver"], spec["pool"]["name"], device["name"]), device


def by_selected_device(rule: Object) -> list[str]:
    """An index of DeviceTaintRules. A rule without a selector selects nothing, and an empty selector everything."""
    selector = rule["spec"].get("deviceSelector")
    return [] if selector is None else [" ".join(selector.get(part, _ANY) for part in DeviceId._fields)]


def selector_forms(device: DeviceId) -> list[str]:
    """Each value of `by_selected_device` that selects a device."""
    return [" ".join(form) for form in product(*((part, _ANY) for part in device))]


def rules_for(rules: Index | None, device: DeviceId) -> list[Object]:
    return [rule for form in selector_forms(device) for rule in rules.objects(form)] if rules else []
