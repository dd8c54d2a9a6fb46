"""Leases."""

from apiserver.meta import Object
from apiserver.meta.checks import fields, non_negative, positive
from apiserver.meta.problems import Problems
from apiserver.registry.calls import Call
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, value_at

_LEASE = fields(spec=fields(leaseDurationSeconds=positive, leaseTransitions=non_negative))
# Coordinated leader election is switched off.
_DISABLED_FIELDS = ("strategy", "preferredHolder")


class Leases(Strategy):
    creates_on_update = True
    updates_unconditionally = False
    demands_qualified_finalizers = False
    columns = (NAME, Column("Holder", value_at("spec.holderIdentity")), AGE)

    def prepare_create(self, obj: Object, call: Call) -> None:
        for name in _DISABLED_FIELDS:
            obj["spec"].pop(name, None)

    def prepare_update(self, obj: Object, old: Object, call: Call) -> None:
        for name in _DISABLED_FIELDS:
            if name not in old["spec"]:
                obj["spec"].pop(name, None)

    def validate(self, obj: Object) -> Problems:
        return _LEASE(obj)


STRATEGY = Leases
