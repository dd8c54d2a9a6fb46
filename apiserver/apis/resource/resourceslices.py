"""ResourceSlices: the devices that a driver offers."""

from apiserver.apis.resource import capacity, devices
from apiserver.apis.resource.versions import DeviceStrategy, flat_device
from apiserver.apis.shared.pod.affinity import node_selector
from apiserver.apis.shared.volume_spec import csi_driver_name
from apiserver.attributes import Attributes
from apiserver.meta import Object, names
from apiserver.meta.checks import (
    all_of,
    entries,
    fields,
    holds,
    immutable,
    matches,
    max_bytes,
    non_negative,
    positive,
    required,
)
from apiserver.meta.features import minor_version
from apiserver.meta.problems import Problems, invalid, missing, under
from apiserver.meta.times import timestamp
from apiserver.registry.strategy import text_at
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

_MOST_ATTRIBUTES = 32
_WAYS_TO_NAME_NODES = ("nodeName", "nodeSelector", "allNodes")

_NUMBER = r"(?:0|[1-9]\d*+)"
_PRERELEASE = rf"(?:{_NUMBER}|\d*+[A-Za-z-][0-9A-Za-z-]*+)"
_semantic_version = matches(
    rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_PRERELEASE}(?:\.{_PRERELEASE})*)?(?:\+[0-9A-Za-z-]++(?:\.[0-9A-Za-z-]++)*)?",
    "must be a version as semver.org 2.0.0 defines it",
)


def _has_one_value(attribute: Object) -> Problems:
    if len(attribute) != 1:
        why = "exactly one value must be specified"
        yield invalid("", attribute, why) if attribute or minor_version() >= 35 else missing("", why)


def _is_not_overdescribed(device: Object) -> Problems:
    if (count := len(device.get("attributes", ())) + len(device.get("capacity", ()))) > _MOST_ATTRIBUTES:
        yield invalid("", count, f"may have at most {_MOST_ATTRIBUTES} attributes and capacities in all")


def _has_one_of(holder: Object, *ways: str) -> Problems:
    stated = [name for name in ways if holder.get(name)]
    if len(stated) != 1:
        why = f"needs exactly one of {', '.join(ways)}"
        yield invalid("", stated, why) if stated else missing("", why)


def _has_one_term(selector: Object) -> Problems:
    terms = selector["nodeSelectorTerms"] or ()
    if len(terms) != 1:
        yield invalid("nodeSelectorTerms", terms, "must have exactly one term")


_is_true = holds(bool, "must be either unset or true")
_nodes_of_device = fields(nodeName=names.dns_subdomain, nodeSelector=node_selector, allNodes=_is_true)


def _says_which_nodes(spec: Object) -> Problems:
    yield from _has_one_of(spec, *_WAYS_TO_NAME_NODES, "perDeviceNodeSelection")
    for index, device in enumerate(spec.get("devices") or ()):
        if spec.get("perDeviceNodeSelection"):
            yield from under(
                f"devices[{index}]", [*_nodes_of_device(device), *_has_one_of(device, *_WAYS_TO_NAME_NODES)]
            )
        elif not device.keys().isdisjoint(_WAYS_TO_NAME_NODES):
            yield invalid(f"devices[{index}]", device["name"], "may name its nodes only with perDeviceNodeSelection")


def _taints(taints: list[Object]) -> Problems:
    return devices.listing(16 if minor_version() >= 35 else 4, devices.taint)(taints)


_attribute = fields(_has_one_value, string=max_bytes(64), version=all_of(_semantic_version, max_bytes(64)))
_description = fields(
    _is_not_overdescribed,
    capacity.request_policies,
    devices.binding_conditions,
    attributes=entries(key=devices.attribute_name, value=_attribute),
    capacity=entries(key=devices.attribute_name),
    taints=_taints,
    consumesCounters=capacity.consumed_counters,
)
_device = fields(_description, name=names.dns_label)
_device_of_1_32 = fields(name=names.dns_label, basic=required(_description))


def _devices(listed: list[Object]) -> Problems:
    is_advanced = minor_version() >= 35 and any("taints" in each or "consumesCounters" in each for each in listed)
    return devices.named_listing(64 if is_advanced else 128, _device)(listed)


_common = fields(
    _says_which_nodes,
    capacity.counters_in_slice,
    driver=csi_driver_name,
    pool=fields(name=devices.pool_name, generation=non_negative, resourceSliceCount=positive),
    nodeName=names.dns_subdomain,
    nodeSelector=all_of(node_selector, _has_one_term),
    allNodes=_is_true,
    perDeviceNodeSelection=_is_true,
    sharedCounters=capacity.shared_counters,
)


def _spec(spec: Object) -> Problems:
    """Since 1.33 a problem has the path of v1, in whichever version it was sent."""
    listed = spec.get("devices") or []
    flat = list(map(flat_device, listed))
    is_old = minor_version() < 33
    yield from _common({**spec, "devices": flat})
    yield from under("devices", devices.named_listing(128, _device_of_1_32)(listed) if is_old else _devices(flat))


_SLICE = fields(spec=_spec)
_FIXED = immutable("spec.driver", "spec.nodeName", "spec.pool.name")


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_SLICE(obj), *_FIXED(obj, old)]


class ResourceSlices(DeviceStrategy):
    generation_fields = ("spec",)
    selectable_fields = {path: text_at(path) for path in ("spec.nodeName", "spec.driver")}
    table = Table(
        NAME,
        Column("Node", value_at("spec.nodeName")),
        Column("Driver", value_at("spec.driver")),
        Column("Pool", value_at("spec.pool.name")),
        AGE,
    )
    validation = Validation(_SLICE, _validate_update)

    def default(self, obj: Object) -> None:
        for device in obj["spec"].get("devices") or ():
            if self.resource.version == "v1beta1" and self.context.release.minor >= 33:
                device.setdefault("basic", {})
            for taint in flat_device(device).get("taints", ()):
                taint.setdefault("timeAdded", timestamp(self.context.clock.now()))

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        # Upstream counts the change before it drops anything.
        if obj["spec"] != old["spec"]:
            obj["metadata"]["generation"] = old["metadata"].get("generation", 0) + 1


STRATEGY = ResourceSlices
