"""IPAddresses. Each is named for an address, and says which object holds it."""

from apiserver.meta import Object, addresses, names
from apiserver.meta.checks import fields, immutable, required
from apiserver.meta.problems import Problems
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table
from apiserver.registry.validation import Validation

_parent = fields(
    group=names.dns_subdomain,
    resource=required(names.path_segment),
    name=required(names.path_segment),
    namespace=names.path_segment,
)
_ADDRESS = fields(spec=fields(parentRef=required(_parent)))
_FIXED = immutable("spec.parentRef")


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
