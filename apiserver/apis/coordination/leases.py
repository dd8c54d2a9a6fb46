"""Leases."""

from apiserver.meta.checks import fields, non_negative, positive
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

_LEASE = fields(spec=fields(leaseDurationSeconds=positive, leaseTransitions=non_negative))


class Leases(Strategy):
    creates_on_update = True
    updates_unconditionally = False
    table = Table(NAME, Column("Holder", value_at("spec.holderIdentity")), AGE)
    validation = Validation(_LEASE, demands_qualified_finalizers=False)


STRATEGY = Leases
