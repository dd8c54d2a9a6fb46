"""Validates an openAPIV3Schema: its keywords, its list and map types, and its defaults."""

from functools import lru_cache
from itertools import islice
from typing import Any

from apiserver.catalog.custom import EMBEDDED, LIST_KEYS, LIST_TYPE, MAP_TYPE, PRESERVES, RESOURCE_FIELDS, part
from apiserver.catalog.scalars import MismatchError
from apiserver.cel import OverBudgetError
from apiserver.cel.budget import PER_WRITE, Meter, within
from apiserver.crds.definitions.rule_checks import compilation_problems, rule_problems
from apiserver.crds.definitions.structural import branches, descendants, has_type, notable_members, structural_problems
from apiserver.crds.resources.correlation import UNPAIRED
from apiserver.crds.resources.expressions import RuleTree
from apiserver.crds.resources.extensions import embedded_check
from apiserver.crds.resources.keywords import Keywords, naming_its_field
from apiserver.crds.resources.pruning import Dropped, pruner
from apiserver.crds.resources.schemas import version_schema
from apiserver.meta import Object
from apiserver.meta.checks import fields, holds, never, one_of
from apiserver.meta.features import minor_version
from apiserver.meta.problems import MOST_PROBLEMS, Problem, Problems, forbidden, invalid, missing, under

_UNSUPPORTED = ("id", "$ref", "additionalItems", "patternProperties", "definitions", "dependencies")
_FOREIGN = frozenset({*_UNSUPPORTED, "$schema"})
_KEYWORDS = fields(
    type=one_of("array", "boolean", "integer", "number", "object", "string"),
    uniqueItems=never("cannot be set to true, since checking it takes quadratic time"),
    **dict.fromkeys(_UNSUPPORTED, never("is not supported")),
    **{
        PRESERVES: holds(bool, "must be true or undefined"),
        MAP_TYPE: one_of("atomic", "granular"),
        LIST_TYPE: one_of("atomic", "map", "set"),
    },
)


def schema_problems(stored: bytes) -> tuple[Problem, ...]:
    """The rules that this compiles are the ones that later serve the resource."""
    return _schema_problems(stored, minor_version())


@lru_cache(maxsize=256)
def _schema_problems(stored: bytes, minor: int) -> tuple[Problem, ...]:
    """`minor` is part of the cache's key, since the version in force decides which of CEL's libraries exist."""
    compiled = version_schema(stored, True)
    root = compiled.source
    found = list(islice(_node(root, is_root=True), MOST_PROBLEMS))
    if root.get("nullable"):
        found.append(forbidden("nullable", "nullable cannot be true at the root"))
    if any(map(_is_beyond_structure, descendants(root))):
        return tuple(found or [invalid("", "", "it uses a keyword that is not supported")])
    if deeper := list(structural_problems(root)) or _default_problems(root):
        return (*found, *deeper)
    return (*found, *compilation_problems(compiled.validator.rules, [problem.field for problem in found]))


def _is_beyond_structure(schema: Object) -> bool:
    is_tuple = type(schema.get("items")) is list
    is_foreign = not _FOREIGN.isdisjoint(schema) and any(map(schema.get, _FOREIGN))
    return is_tuple or is_foreign or schema.get(PRESERVES) is False


def _node(schema: Object, *, is_root: bool = False, in_metadata: bool = False, no_defaults: str = "") -> Problems:
    yield from _KEYWORDS(schema)
    yield from _collection(schema)
    yield from rule_problems(schema)
    if schema.get("type") == "null":
        yield forbidden("type", "cannot be null: use nullable instead")
    if type(schema.get("items")) is list:
        yield forbidden("items", "must be a schema object and not an array")
    if "properties" in schema and schema.get("additionalProperties", True) is not True:
        yield forbidden("additionalProperties", "additionalProperties and properties are mutually exclusive")
    if no_defaults and "default" in schema:
        yield forbidden("default", f"must not be set {no_defaults}")
    if in_metadata and schema.get(EMBEDDED):
        yield forbidden(EMBEDDED, "must not be used inside of resource meta")
    for path, inner in (*notable_members(schema), *branches(schema)):
        is_own = bool(is_root or schema.get(EMBEDDED)) and path.removeprefix("properties[")[:-1] in RESOURCE_FIELDS
        why = no_defaults
        if is_own and is_root:
            why = "in the top-level apiVersion, kind or metadata"
        elif in_metadata and path == "additionalProperties":
            why = "inside additionalProperties applying to object metadata"
        yield from under(path, _node(inner, in_metadata=in_metadata or is_own, no_defaults=why))


def _collection(schema: Object) -> Problems:
    list_type = schema.get(LIST_TYPE)
    items = part(schema, "items")
    if MAP_TYPE in schema:
        yield from has_type(schema, "object", f"if {MAP_TYPE} is specified")
    if list_type is not None:
        yield from has_type(schema, "array", f"if {LIST_TYPE} is specified")
    if LIST_KEYS in schema and list_type != "map":
        why = f"must be map if {LIST_KEYS} is non-empty"
        yield missing(LIST_TYPE, why) if list_type is None else invalid(LIST_TYPE, list_type, why)
    if items and items.get("nullable") and list_type in ("set", "map"):
        yield forbidden("items.nullable", f"cannot be nullable when {LIST_TYPE} is {list_type}")
    if list_type == "map":
        yield from _keyed_list(schema, items)
    elif list_type == "set" and items and schema.get("type") == "array":
        keyword, default = {"array": (LIST_TYPE, "atomic"), "object": (MAP_TYPE, "")}.get(
            items.get("type", ""), ("", "")
        )
        if keyword and items.get(keyword, default) != "atomic":
            yield invalid(f"items.{keyword}", items.get(keyword), "must be atomic as item of a set")


def _keyed_list(schema: Object, items: Object | None) -> Problems:
    keys = schema.get(LIST_KEYS, [])
    why = f"if {LIST_TYPE} is map"
    if not keys:
        yield missing(LIST_KEYS, f"must not be empty {why}")
    if items is None:
        detail = f"must be a single schema {why}"
        yield invalid("items", schema["items"], detail) if "items" in schema else missing("items", detail)
        return
    properties = items.get("properties", {})
    if items.get("type") != "object":
        yield invalid("items.type", items.get("type", ""), f"must be object {why}")
    elif len(set(keys)) < len(keys) or any(key not in properties for key in keys):
        yield invalid(LIST_KEYS, keys, "entries must be names of item properties, each given once")
    required = set(items.get("required", ()))
    for key in filter(properties.__contains__, keys):
        path = f"items.properties[{key}]"
        inner = properties[key]
        if inner.get("type") in ("array", "object"):
            yield invalid(f"{path}.type", inner["type"], "a key must be of a scalar type")
        if key not in required and "default" not in inner:
            yield missing(f"{path}.default", "a key must have a default or be required")
        if inner.get("nullable"):
            yield forbidden(f"{path}.nullable", "a key cannot be nullable")


def _default_problems(root: Object) -> list[Problem]:
    try:
        return within(Meter(PER_WRITE), lambda: list(_defaults({**root, EMBEDDED: True}, None)))
    except OverBudgetError as error:
        return [invalid("", "", f"{error} in checking the defaults")]


def _defaults(schema: Object, place: tuple[str, ...] | None) -> Problems:
    """`place` leads here from the nearest resource, for a schema within its apiVersion, kind or metadata."""
    place = None if schema.get(EMBEDDED) else place
    if "default" in schema:
        yield from under("default", _default(schema, place))
    for name, inner in schema.get("properties", {}).items():
        if inner.keys().isdisjoint(("default", "properties", "items")):
            continue
        is_own = schema.get(EMBEDDED) and name in RESOURCE_FIELDS
        yield from under(f"properties[{name}]", _defaults(inner, (*(place or ()), name) if place or is_own else None))
    if items := part(schema, "items"):
        yield from under("items", _defaults(items, place and (*place, "[]")))


def _default(schema: Object, place: tuple[str, ...] | None) -> Problems:
    dropped = Dropped()
    value = schema["default"]
    try:
        if place and any(_in_a_resource(value, place)):
            return [invalid("", value, "must result in valid metadata")]
        pruned = pruner({PRESERVES: True} if place else schema)(value, dropped)
    except MismatchError as error:
        return [invalid("", value, str(error))]
    found = (
        [invalid("", value, "must not have unknown fields")]
        if any(".metadata." not in p for p in dropped.paths)
        else []
    )
    # Pruning drops a null that the schema does not allow, and here that must be reported instead.
    value = value if type(value) is dict and None in value.values() else pruned
    rules = RuleTree(schema)
    return found + (
        list(embedded_check(schema)(pruned))
        or list(map(naming_its_field, Keywords(schema).problems(value)))
        or rules.run(value, value, ratchets=False).problems
        or rules.run(value, UNPAIRED, ratchets=False).problems
    )


def _in_a_resource(value: Any, place: tuple[str, ...]) -> Problems:
    for name in reversed(place):
        value = [value] if name == "[]" else {name: value}
    schema = {EMBEDDED: True}
    return embedded_check(schema)(pruner(schema)({"apiVersion": "v1", "kind": "Example", **value}, Dropped()))
