"""CSINodes: the drivers that a node has."""

from apiserver.apis.shared.volume_spec import csi_driver_name
from apiserver.meta import Object, names
from apiserver.meta.checks import all_of, each, fields, holds, non_negative, required, unique
from apiserver.meta.features import feature_is_on, minor_version
from apiserver.meta.problems import Problems, duplicate, invalid, missing
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table
from apiserver.registry.validation import Validation

_LONGEST_NODE_ID = 256


def _topology_keys(driver: Object) -> Problems:
    seen = set()
    for key in driver["topologyKeys"] or ():
        if not key:
            yield missing("", "a topology key can not be empty")
        if key in seen:
            yield duplicate("", key)
        seen.add(key)
        yield from names.qualified_name(key)


_driver = fields(
    _topology_keys,
    name=csi_driver_name,
    nodeID=required(
        holds(lambda text: len(text.encode()) <= _LONGEST_NODE_ID, f"must be at most {_LONGEST_NODE_ID} bytes")
    ),
    allocatable=fields(count=non_negative),
)
_NODE = fields(spec=fields(drivers=all_of(each(_driver), unique("name"))))


def _drivers(node: Object) -> list[Object]:
    return node["spec"]["drivers"] or []


def _fixed_part(driver: Object) -> Object:
    return {**driver, "allocatable": None} if feature_is_on("MutableCSINodeAllocatableCount") else driver


def _validate_update(obj: Object, old: Object) -> Problems:
    """Drivers come and go, but one that stays cannot change."""
    yield from _NODE(obj)
    before = {driver["name"]: driver for driver in _drivers(old)}
    for driver in _drivers(obj):
        if _fixed_part(before.get(driver["name"], driver)) != _fixed_part(driver):
            yield invalid("spec.drivers" if minor_version() >= 33 else "CSINodeDriver", driver, "field is immutable")


class CSINodes(Strategy):
    updates_unconditionally = False
    table = Table(NAME, Column("Drivers", lambda obj, _: len(_drivers(obj)), type="integer"), AGE)
    validation = Validation(_NODE, _validate_update)
    deletion = Deletion(returns_object=True)


STRATEGY = CSINodes
