"""ResourceSlices: the devices that a driver offers."""

from apiserver.apis.resource import devices
from apiserver.apis.shared.pod.affinity import node_selector
from apiserver.apis.shared.volume_spec import csi_driver_name
from apiserver.attributes import Attributes
from apiserver.meta import Object, names
from apiserver.meta.checks import all_of, entries, fields, holds, immutable, matches, max_bytes, non_negative, positive
from apiserver.meta.problems import Problems, invalid, missing
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy, text_at
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

_MOST_ATTRIBUTES = 32
# Their features (partitions, taints, binding conditions, consumable capacity) are switched off.
_DISABLED_IN_SPEC = ("perDeviceNodeSelection", "sharedCounters")
_DISABLED_IN_DEVICES = (
    *("consumesCounters", "nodeName", "nodeSelector", "allNodes", "taints"),
    *("bindsToNode", "bindingConditions", "bindingFailureConditions", "allowMultipleAllocations"),
)

_NUMBER = r"(?:0|[1-9]\d*+)"
_PRERELEASE = rf"(?:{_NUMBER}|\d*+[A-Za-z-][0-9A-Za-z-]*+)"
_semantic_version = matches(
    rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_PRERELEASE}(?:\.{_PRERELEASE})*)?(?:\+[0-9A-Za-z-]++(?:\.[0-9A-Za-z-]++)*)?",
    "must be a version as semver.org 2.0.0 defines it",
)


def _has_one_value(attribute: Object) -> Problems:
    if len(attribute) != 1:
        why = "exactly one value must be specified"
        yield invalid("", attribute, why) if attribute else missing("", why)


def _is_not_overdescribed(device: Object) -> Problems:
    if (count := len(device.get("attributes", ())) + len(device.get("capacity", ()))) > _MOST_ATTRIBUTES:
        yield invalid("", count, f"may have at most {_MOST_ATTRIBUTES} attributes and capacities in all")


def _says_which_nodes(spec: Object) -> Problems:
    stated = [name for name in ("nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection") if spec.get(name)]
    if len(stated) != 1:
        why = "needs exactly one of nodeName, nodeSelector and allNodes"
        yield invalid("", stated, why) if stated else missing("", why)


def _has_one_term(selector: Object) -> Problems:
    terms = selector["nodeSelectorTerms"] or ()
    if len(terms) != 1:
        yield invalid("nodeSelectorTerms", terms, "must have exactly one term")


_attribute = fields(_has_one_value, string=max_bytes(64), version=all_of(_semantic_version, max_bytes(64)))
_device = fields(
    _is_not_overdescribed,
    name=names.dns_label,
    attributes=entries(key=devices.attribute_name, value=_attribute),
    capacity=entries(key=devices.attribute_name),
)
_SLICE = fields(
    spec=fields(
        _says_which_nodes,
        driver=csi_driver_name,
        pool=fields(name=devices.pool_name, generation=non_negative, resourceSliceCount=positive),
        nodeName=names.dns_subdomain,
        nodeSelector=all_of(node_selector, _has_one_term),
        allNodes=holds(bool, "must be either unset or true"),
        devices=devices.named_listing(128, _device),
    )
)
_FIXED = immutable("spec.driver", "spec.nodeName", "spec.pool.name")


def _drop_disabled_fields(spec: Object) -> None:
    devices.drop_fields([spec], *_DISABLED_IN_SPEC)
    devices.drop_fields(spec["devices"], *_DISABLED_IN_DEVICES)
    for device in spec["devices"] or ():
        devices.drop_fields(list(device.get("capacity", {}).values()), "requestPolicy")


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_SLICE(obj), *_FIXED(obj, old)]


class ResourceSlices(Strategy):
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
    deletion = Deletion(returns_object=True)

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        _drop_disabled_fields(obj["spec"])

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        # Upstream counts the change before it drops anything.
        if obj["spec"] != old["spec"]:
            obj["metadata"]["generation"] = old["metadata"].get("generation", 0) + 1
            _drop_disabled_fields(obj["spec"])


STRATEGY = ResourceSlices
