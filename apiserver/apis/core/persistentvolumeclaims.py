"""PersistentVolumeClaims."""

from collections.abc import Iterable

from apiserver.apis.shared.claim_spec import ACCESS_MODES, CLAIM_KIND, claim_spec, default_claim_spec, round_quantities
from apiserver.apis.shared.classes import (
    STORAGE_CLASS_ANNOTATION,
    requested_size,
    storage_class_of,
)
from apiserver.apis.shared.volume_spec import non_negative_amount
from apiserver.attributes import Attributes
from apiserver.meta import Object, names
from apiserver.meta.checks import at, entries, fields, one_of
from apiserver.meta.features import minor_version
from apiserver.meta.problems import Problems, forbidden, invalid, under, unsupported
from apiserver.meta.quantity import amount
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Status
from apiserver.registry.tables import AGE, NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

UNSET = "<unset>"
_ATTRIBUTES_CLASS = "volumeAttributesClassName"
# All that `dataSource` could name before `dataSourceRef` came.
_PLAIN_SOURCES = (("", CLAIM_KIND), ("snapshot.storage.k8s.io", "VolumeSnapshot"))
_RESIZE_STATES = (
    *("ControllerResizeInProgress", "ControllerResizeInfeasible"),
    *("NodeResizePending", "NodeResizeInProgress", "NodeResizeInfeasible"),
)


def access_modes_text(holder: Object) -> str:
    return ",".join(short for mode, short in ACCESS_MODES.items() if mode in holder.get("accessModes", ()))


def phase_cell(obj: Object, _: float) -> str:
    return "Terminating" if "deletionTimestamp" in obj["metadata"] else obj["status"].get("phase", "")


def _capacity_cell(claim: Object, _: float) -> str:
    return (at(claim, "status", "capacity", "storage") or "0") if "volumeName" in claim["spec"] else ""


def _modes_cell(claim: Object, _: float) -> str:
    return access_modes_text(claim["status"]) if "volumeName" in claim["spec"] else ""


def _sync_data_sources(spec: Object, old: Object) -> None:
    """Drops a source that this version cannot use, and fills `dataSource` and `dataSourceRef` from each other."""
    if at(spec, "dataSourceRef", "namespace") and "dataSourceRef" not in old:
        del spec["dataSourceRef"]
    source = spec.get("dataSource")
    reference = spec.get("dataSourceRef")
    if source and not reference:
        if "dataSource" in old or (source["apiGroup"] or "", source["kind"]) in _PLAIN_SOURCES:
            spec["dataSourceRef"] = dict(source)
        else:
            del spec["dataSource"]
    elif reference and not source and not reference.get("namespace"):
        spec["dataSource"] = {name: reference[name] for name in ("apiGroup", "kind", "name")}


def _comparable(spec: Object, ignored: set[str]) -> Object:
    """The spec with its quantities as numbers. `storage` among the ignored fields is the requested size."""
    amounts = {
        (side, name): amount(text)
        for side, stated in spec["resources"].items()
        for name, text in stated.items()
        if not (side == "requests" and name == "storage" and name in ignored)
    }
    return {name: value for name, value in spec.items() if name not in ignored} | {"resources": amounts}


def _spec_changes(claim: Object, old: Object) -> Problems:
    spec = claim["spec"]
    before = old["spec"]
    annotated, was_annotated = (at(obj, "metadata", "annotations", STORAGE_CLASS_ANNOTATION) for obj in (claim, old))
    may_change = set() if "volumeName" in before else {"volumeName"}
    if claim["status"]["phase"] == "Bound":
        may_change |= {"storage"} if "requests" in spec["resources"] else set()
        may_change |= {_ATTRIBUTES_CLASS} if _ATTRIBUTES_CLASS in spec or minor_version() >= 34 else set()
    # A claim without a class may be given one, and may move its class from the annotation to the field.
    named = None if "storageClassName" in before else spec.get("storageClassName")
    if named is not None and was_annotated in (None, named):
        may_change.add("storageClassName")
    has_moved = named is not None and named == was_annotated and annotated is None
    if not has_moved and (annotated or "") != (was_annotated or ""):
        yield invalid(f"metadata.annotations.{STORAGE_CLASS_ANNOTATION}", annotated, "field is immutable")
    if _comparable(spec, may_change) != _comparable(before, may_change):
        why = f"spec is immutable after creation except resources.requests and {_ATTRIBUTES_CLASS} for bound claims"
        yield forbidden("spec", why)
    size = requested_size(claim)
    if size < requested_size(old) and size <= amount(at(old, "status", "capacity", "storage") or "0"):
        yield forbidden("spec.resources.requests.storage", "field can not be less than status.capacity")
    if spec["volumeMode"] != before["volumeMode"]:
        yield invalid("volumeMode", spec["volumeMode"], "field is immutable")
    is_cleared = spec.get(_ATTRIBUTES_CLASS) != before.get(_ATTRIBUTES_CLASS) and not spec.get(_ATTRIBUTES_CLASS)
    if is_cleared and _ATTRIBUTES_CLASS in before and minor_version() < 34:
        yield forbidden(f"spec.{_ATTRIBUTES_CLASS}", "may not be cleared once set")
    elif is_cleared and "currentVolumeAttributesClassName" in old["status"]:
        yield forbidden(f"spec.{_ATTRIBUTES_CLASS}", "may not be cleared once a class has been applied")


def _resource_key(name: str) -> Problems:
    is_native = "/" not in name or "kubernetes.io/" in name
    return names.qualified_name(name) or (
        [unsupported("", name, ["storage"])] if is_native and name != "storage" else ()
    )


def _allocated(resources: dict[str, str]) -> Problems:
    for name, text in resources.items():
        yield from _resource_key(name) or under(f"[{name}]", non_negative_amount(text))


_CLAIM = fields(spec=claim_spec)
_status = fields(
    capacity=entries(value=non_negative_amount),
    allocatedResources=_allocated,
    allocatedResourceStatuses=entries(key=_resource_key, value=one_of(*_RESIZE_STATES), keyed=False),
)


def _validate_update(obj: Object, old: Object) -> Problems:
    # A source's group cannot change, so a claim from before groups were checked keeps its own.
    had_group = any(at(old, "spec", name, "apiGroup") is not None for name in ("dataSource", "dataSourceRef"))
    problems = [problem for problem in _CLAIM(obj) if not (had_group and problem.field.endswith(".apiGroup"))]
    return [*problems, *_spec_changes(obj, old)]


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    if STORAGE_CLASS_ANNOTATION in obj["metadata"].get("annotations", ()):
        yield f"metadata.annotations[{STORAGE_CLASS_ANNOTATION}]: deprecated: use spec.storageClassName"
    for side, stated in obj["spec"]["resources"].items():
        size = stated.get("storage", "0")
        if amount(size).denominator != 1:
            yield f'spec.resources.{side}[storage]: fractional byte value "{size}" is invalid, must be an integer'


class PersistentVolumeClaims(Strategy):
    subresources = {"status": Status(_status)}
    table = Table(
        NAME,
        Column("Status", phase_cell),
        Column("Volume", value_at("spec.volumeName")),
        Column("Capacity", _capacity_cell),
        Column("Access Modes", _modes_cell),
        Column("StorageClass", lambda obj, _: storage_class_of(obj) or ""),
        Column("VolumeAttributesClass", lambda obj, _: obj["spec"].get(_ATTRIBUTES_CLASS, UNSET)),
        AGE,
        Column("VolumeMode", value_at("spec.volumeMode", UNSET), priority=1),
    )
    validation = Validation(_CLAIM, _validate_update, warnings=_warnings)
    deletion = Deletion(returns_object=True)

    def default(self, obj: Object) -> None:
        default_claim_spec(obj["spec"])
        obj["status"].setdefault("phase", "Pending")
        round_quantities(obj["status"], "capacity", "allocatedResources")

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        obj["status"]["phase"] = "Pending"
        _sync_data_sources(obj["spec"], {})

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        _sync_data_sources(obj["spec"], old["spec"])


STRATEGY = PersistentVolumeClaims
