"""StorageClasses."""

from collections.abc import Iterable

from apiserver.apis.core.persistentvolumes import node_label_warnings
from apiserver.apis.shared.classes import (
    is_default_storage_class,
)
from apiserver.meta import Object, names
from apiserver.meta.checks import all_of, each, fields, immutable, one_of, required, unique, unless_empty
from apiserver.meta.problems import Problems, duplicate, forbidden, invalid, too_long
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, Column, Table, value_at
from apiserver.registry.validation import Validation

_MOST_PARAMETERS = 512
_LARGEST_MAP = 256 * 1024


def small_map(mapping: dict[str, str]) -> Problems:
    size = sum(len(key.encode()) + len(value.encode()) for key, value in mapping.items())
    return [too_long("", _LARGEST_MAP)] if size > _LARGEST_MAP else ()


def parameters(mapping: dict[str, str]) -> Problems:
    if len(mapping) > _MOST_PARAMETERS:
        return [too_long("", _MOST_PARAMETERS)]
    return [*([invalid("", "", "a key can not be empty")] if "" in mapping else ()), *small_map(mapping)]


def frozen(obj: Object, old: Object, *fixed: str) -> Problems:
    return [forbidden(name, f"updates to {name} are forbidden") for name in fixed if obj.get(name) != old.get(name)]


def _distinct_terms(terms: list[Object]) -> Problems:
    # An empty term is refused too, and upstream calls it a duplicate.
    seen: set[object] = {frozenset()}
    for index, term in enumerate(terms):
        by_key = {rule["key"]: frozenset(rule["values"] or ()) for rule in term.get("matchLabelExpressions", ())}
        if (meaning := frozenset(by_key.items())) in seen:
            yield duplicate(f"[{index}].matchLabelExpressions", "")
        seen.add(meaning)


provisioner = required(lambda name: names.qualified_name(name.lower()))
_requirements = all_of(each(fields(key=names.qualified_name, values=required(unique()))), unique("key"))
_CLASS = fields(
    provisioner=provisioner,
    parameters=parameters,
    reclaimPolicy=unless_empty(one_of("Delete", "Retain")),
    volumeBindingMode=one_of("Immediate", "WaitForFirstConsumer"),
    allowedTopologies=all_of(each(fields(matchLabelExpressions=_requirements)), _distinct_terms),
)
_FIXED = immutable("volumeBindingMode")


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_CLASS(obj), *frozen(obj, old, "parameters", "provisioner", "reclaimPolicy"), *_FIXED(obj, old)]


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    for position, term in enumerate(obj.get("allowedTopologies", ())):
        for index, rule in enumerate(term.get("matchLabelExpressions", ())):
            path = f"allowedTopologies[{position}].matchLabelExpressions[{index}].key"
            yield from node_label_warnings(path, [rule["key"]])


def _name_cell(obj: Object, _: float) -> str:
    name: str = obj["metadata"]["name"]
    return f"{name} (default)" if is_default_storage_class(obj) else name


class StorageClasses(Strategy):
    table = Table(
        Column("Name", _name_cell, format="name"),
        Column("Provisioner", value_at("provisioner")),
        Column("ReclaimPolicy", value_at("reclaimPolicy")),
        Column("VolumeBindingMode", value_at("volumeBindingMode")),
        Column("AllowVolumeExpansion", value_at("allowVolumeExpansion", absent=False)),
        AGE,
    )
    validation = Validation(_CLASS, _validate_update, warnings=_warnings)
    deletion = Deletion(returns_object=True)

    def default(self, obj: Object) -> None:
        obj.setdefault("reclaimPolicy", "Delete")
        obj.setdefault("volumeBindingMode", "Immediate")


STRATEGY = StorageClasses
