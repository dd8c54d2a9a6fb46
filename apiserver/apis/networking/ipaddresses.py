"""IPAddresses. Each is named for an address, and says which object holds it."""

from apiserver.meta import Object, addresses, names
from apiserver.meta.checks import fields, immutable, required
from apiserver.meta.problems import Problems
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table
from apiserver.registry.validation import Validation

# Marks the addresses that API servers hold for Services, and may reclaim.
MANAGER_LABEL, MANAGER = "ipaddress.kubernetes.io/managed-by", "ipallocator.k8s.io"

_parent = fields(
    group=names.dns_subdomain,
    resource=required(names.path_segment),
    name=required(names.path_segment),
    namespace=names.path_segment,
)
_ADDRESS = fields(spec=fields(parentRef=required(_parent)))
_FIXED = immutable("spec.parentRef")


def parent_reference(service: Object) -> Object:
    return {"resource": "services", "namespace": service["metadata"]["namespace"], "name": service["metadata"]["name"]}


def address_object(address: addresses.Address, service: Object) -> Object:
    labels = {"ipaddress.kubernetes.io/ip-family": addresses.family(address), MANAGER_LABEL: MANAGER}
    return {"metadata": {"name": str(address), "labels": labels}, "spec": {"parentRef": parent_reference(service)}}


def _parent_cell(obj: Object, _: float) -> str:
    parent = obj["spec"]["parentRef"]
    resource = f"{parent['resource']}.{parent.get('group', '')}".removesuffix(".").lower()
    return "/".join(filter(None, (resource, parent.get("namespace"), parent["name"])))


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_ADDRESS(obj), *_FIXED(obj, old)]


class IPAddresses(Strategy):
    # Upstream's rows have an age, for which it defines no column.
    table = Table(NAME, Column("ParentRef", _parent_cell), Column("", AGE.cell))
    validation = Validation(_ADDRESS, _validate_update, check_name=addresses.canonical_ip)


STRATEGY = IPAddresses
