"""ResourceClaims. A scheduler allocates devices to one, and reserves it for pods, through /status."""

from ipaddress import ip_interface

from apiserver.apis.conditions import conditions
from apiserver.apis.resource import devices, requests
from apiserver.apis.resource.status_rights import lacking_rights
from apiserver.apis.resource.versions import DeviceStrategy
from apiserver.apis.shared.devices import DeviceId, results_of
from apiserver.apis.shared.pod.affinity import node_selector
from apiserver.apis.shared.volume_spec import csi_driver_name
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, all_of, fields, immutable, matches, max_bytes, max_items, one_of, required
from apiserver.meta.problems import Problem, Problems, forbidden, invalid, under
from apiserver.registry.subresources import Status
from apiserver.registry.tables import AGE, NAME, Column, Table
from apiserver.registry.validation import Validation

_CLAIM = fields(spec=requests.check_spec)
_FIXED = immutable("spec")


def _identity(device: Object) -> str:
    return "/".join(filter(None, (*DeviceId.of(device), device.get("shareID"))))


def _interface_address(text: str) -> Problems:
    try:
        is_canonical = "%" not in text and str(ip_interface(text)) == text
    except ValueError:
        is_canonical = False
    return () if is_canonical else [invalid("", text, "must be an address and a prefix length in canonical form")]


_share_id = matches(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", "must be a UUID in lower case, with its dashes")
_device = fields(driver=csi_driver_name, pool=devices.pool_name, device=names.dns_label, shareID=_share_id)
_network = fields(
    interfaceName=max_bytes(256), hardwareAddress=max_bytes(128), ips=devices.listing(16, _interface_address, str)
)
_device_status = fields(
    _device, conditions=all_of(max_items(8), conditions), data=devices.json_object, networkData=_network
)
_consumers = devices.named_listing(256, fields(resource=required(), name=required(), uid=required()), "uid")


def _allocation(spec: Object) -> Check:
    result = fields(_device, devices.binding_conditions, request=requests.reference_to_request(spec))
    source = required(one_of("FromClaim", "FromClass"))
    config = fields(requests.references_to_requests(spec), devices.configuration, source=source)
    allocated = fields(results=devices.listing(requests.MOST_REQUESTS, result), config=devices.listing(64, config))
    return fields(devices=allocated, nodeSelector=node_selector)


def _as_set(consumers: list[Object]) -> set[frozenset[tuple[str, str]]]:
    return {frozenset(consumer.items()) for consumer in consumers}


def _check_status(obj: Object, old: Object) -> Problems:
    status = obj["status"]
    before = old["status"]
    allocated = set(map(_identity, results_of(obj)))

    def is_allocated(device: Object) -> Problems:
        return () if _identity(device) in allocated else [invalid("", _identity(device), "must be an allocated device")]

    reported = devices.listing(
        len(status.get("devices", ())), all_of(_device_status, is_allocated), _identity, "deviceID"
    )
    yield from fields(reservedFor=_consumers, devices=reported)(status)
    if consumers := status.get("reservedFor"):
        if "allocation" not in status:
            yield forbidden("reservedFor", "may not be specified when `allocation` is not set")
        elif "deletionTimestamp" in obj["metadata"] and _as_set(consumers) - _as_set(before.get("reservedFor", [])):
            yield forbidden("reservedFor", "may not gain entries once the claim is being deleted")
    if "allocation" in status:
        if "allocation" in before:
            yield from immutable("allocation")(status, before)
        else:
            yield from under("allocation", _allocation(obj["spec"])(status["allocation"]))


class ClaimStatus(Status):
    keeps_metadata = ("labels", "annotations", "finalizers", "ownerReferences")
    # Upstream lets the writer own the metadata that it sends, though it ignores that.
    unowned = ("spec",)

    def prepare(self, obj: Object, old: Object, attributes: Attributes) -> None:
        super().prepare(obj, old, attributes)
        status = obj["status"]
        # A device's entry in `status.devices` is dropped when the device is deallocated.
        released = set(map(_identity, results_of(old))) - set(map(_identity, results_of(obj)))
        if kept := [device for device in status.pop("devices", ()) if _identity(device) not in released]:
            status["devices"] = kept

    def validate(self, obj: Object, old: Object) -> Problems:
        return under("status", _check_status(obj, old))


def _state(obj: Object, _: float) -> str:
    status = obj["status"]
    is_deleted = "deletionTimestamp" in obj["metadata"]
    states = {"deleted": is_deleted, "allocated": "allocation" in status, "reserved": "reservedFor" in status}
    return ",".join(name for name, holds in states.items() if holds) or "pending"


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_FIXED(obj, old), *_CLAIM(obj)]


async def _conclude(
    context: Context, attributes: Attributes, obj: Object, old: Object | None, problems: list[Problem]
) -> None:
    if old is None:
        listed = obj["spec"]["devices"]["requests"]
        problems += await requests.check_admin_access(context, attributes, "spec.devices.requests", listed)
        return
    if context.release.has("DRAResourceClaimGranularStatusAuthorization"):
        problems += await lacking_rights(context, attributes, obj, old)
    if results_of(obj) != results_of(old):
        problems += await requests.check_admin_access(
            context, attributes, "status.allocation.devices.results", results_of(obj)
        )


class ResourceClaims(DeviceStrategy):
    table = Table(NAME, Column("State", _state), AGE)
    subresources = {"status": ClaimStatus()}
    validation = Validation(_CLAIM, _validate_update, conclude=_conclude)

    def default(self, obj: Object) -> None:
        requests.default_spec(obj["spec"], self.context.release.minor)


STRATEGY = ResourceClaims
