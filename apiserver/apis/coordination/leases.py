"""Leases."""

from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.checks import fields, non_negative, positive
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

_LEASE = fields(spec=fields(leaseDurationSeconds=positive, leaseTransitions=non_negative))
# Coordinated leader election is switched off.
_DISABLED_FIELDS = ("strategy", "preferredHolder")


class Leases(Strategy):
    creates_on_update = True
    updates_unconditionally = False
    table = Table(NAME, Column("Holder", value_at("spec.holderIdentity")), AGE)
    validation = Validation(_LEASE, demands_qualified_finalizers=False)

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        for name in _DISABLED_FIELDS:
            obj["spec"].pop(name, None)

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        for name in _DISABLED_FIELDS:
            if name not in old["spec"]:
                obj["spec"].pop(name, None)


STRATEGY = Leases
