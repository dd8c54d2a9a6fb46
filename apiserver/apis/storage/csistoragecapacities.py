"""CSIStorageCapacities."""

from collections.abc import Iterable

from apiserver.apis.core.persistentvolumes import node_label_warnings
from apiserver.apis.shared.volume_spec import non_negative_amount
from apiserver.meta import Object, names
from apiserver.meta.checks import fields, immutable
from apiserver.meta.problems import Problems
from apiserver.meta.selectors import from_object, label_selector
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

_CAPACITY = fields(nodeTopology=label_selector, storageClassName=names.dns_subdomain, capacity=non_negative_amount)
_FIXED = immutable("nodeTopology", "storageClassName")


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_CAPACITY(obj), *_FIXED(obj, old)]


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    return node_label_warnings("nodeTopology", (term.key for term in from_object(obj.get("nodeTopology", {}))))


class CSIStorageCapacities(Strategy):
    updates_unconditionally = False
    table = Table(NAME, Column("Created At", value_at("metadata.creationTimestamp"), type="date"))
    validation = Validation(_CAPACITY, _validate_update, warnings=_warnings)


STRATEGY = CSIStorageCapacities
