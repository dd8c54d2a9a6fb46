"""A claim's `status.allocation`: how it is written from the picks, and when its devices are ready."""

import math
from collections.abc import Mapping

from apiserver.apis.shared.devices import DeviceId, results_of
from apiserver.meta import Object
from apiserver.meta.features import Features
from apiserver.meta.names import new_uid
from apiserver.meta.times import epoch_seconds, timestamp
from apiserver.scheduler.devices.amounts import share_of
from apiserver.scheduler.devices.options import Option
from apiserver.scheduler.devices.pools import Device, has_binding_conditions
from apiserver.scheduler.devices.search import Pick

# The default of upstream's bindingTimeout.
_BINDING_SECONDS = 600


def allocation_of(
    spec: Object, picks: list[Pick], classes: Mapping[str, Object], node_name: str, features: Features, now: float
) -> Object:
    options = list(dict.fromkeys(pick.option for pick in picks))
    config = _config_of_classes(options, classes, features)
    for entry in spec["devices"].get("config", ()):
        names = entry.get("requests", ())
        if not names or any(option.is_among(names) for option in options):
            config.append({"source": "FromClaim", **entry})
    allocation: Object = {"devices": {"results": list(map(_result, picks)), "config": config}}
    if term := _node_term([pick.device for pick in picks], node_name):
        allocation["nodeSelector"] = {"nodeSelectorTerms": [term]}
    if has_binding_conditions(features):
        allocation["allocationTimestamp"] = timestamp(now)
    return allocation


def _config_of_classes(options: list[Option], classes: Mapping[str, Object], features: Features) -> list[Object]:
    """Since 1.35, the requests that have one class share its entries."""
    sharing: dict[tuple[str, str], list[str]] = {}
    for option in options:
        group = (option.asked["deviceClassName"], option.name if features.minor < 35 else "")
        sharing.setdefault(group, []).append(option.name)
    return [
        {"source": "FromClass", "requests": names, **entry}
        for (class_name, _), names in sharing.items()
        for entry in classes[class_name]["spec"].get("config", ())
    ]


def _result(pick: Pick) -> Object:
    option, device = pick
    result: Object = {"request": option.name, **device.id._asdict()}
    if option.is_admin:
        result["adminAccess"] = True
    if "tolerations" in option.asked:
        result["tolerations"] = option.asked["tolerations"]
    for name in device.described.keys() & {"bindingConditions", "bindingFailureConditions"}:
        result[name] = device.described[name]
    if device.is_shareable:
        result |= {"shareID": new_uid(), "consumedCapacity": share_of(device.described, option.asked)}
    return result


def _node_term(devices: list[Device], node_name: str) -> Object:
    """Selects the nodes that can reach all of the devices. It is empty if every node can."""
    if any("nodeName" in device.reach or device.described.get("bindsToNode") for device in devices):
        return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
    merged: Object = {}
    for device in devices:
        for term in device.reach.get("nodeSelector", {}).get("nodeSelectorTerms", ()):
            for side, requirements in term.items():
                known = merged.setdefault(side, [])
                known += [requirement for requirement in requirements if requirement not in known]
    return merged


def binding_deadline(claim: Object) -> float | None:
    """When the wait for an allocated claim's binding conditions ends. None if they hold, and the past if one failed."""
    reported = {
        (DeviceId.of(entry), entry.get("shareID")): entry.get("conditions") or ()
        for entry in claim["status"].get("devices", ())
    }
    is_ready = True
    for result in results_of(claim):
        conditions = reported.get((DeviceId.of(result), result.get("shareID")), ())
        holding = {each["type"] for each in conditions if each["status"] == "True"}
        if not holding.isdisjoint(result.get("bindingFailureConditions", ())):
            return -math.inf
        is_ready &= holding.issuperset(result.get("bindingConditions", ()))
    if is_ready:
        return None
    since = claim["status"]["allocation"].get("allocationTimestamp")
    return epoch_seconds(since) + _BINDING_SECONDS if since else math.inf
