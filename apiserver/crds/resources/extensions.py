"""What Kubernetes adds to OpenAPI: sets and keyed lists have no repeats, and embedded resources are whole."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from apiserver.catalog.custom import EMBEDDED, LIST_KEYS, LIST_TYPE, part
from apiserver.catalog.custom_lists import identity
from apiserver.catalog.scalars import MismatchError
from apiserver.cel.budget import foresee
from apiserver.crds.resources.pruning import Dropped, pruner
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, all_of, each, fields, holds
from apiserver.meta.metadata import check_metadata
from apiserver.meta.problems import MOST_PROBLEMS, Problems, duplicate, invalid, missing, under

# Of searching a schema, in the units of CEL's budget.
_COST_PER_PROPERTY = 10
_IDENTIFYING = ("apiVersion", "kind", "metadata")
_read_identity = pruner({}, is_resource=True)


def _managed_fields_entry(entry: Object) -> Problems:
    if entry.get("operation") not in ("Apply", "Update"):
        yield invalid("operation", entry.get("operation", ""), "must be Apply or Update")
    if entry.get("fieldsType", "FieldsV1") != "FieldsV1":
        yield invalid("fieldsType", entry["fieldsType"], "must be FieldsV1")


def _has_type(resource: Object) -> Problems:
    return [missing(name, "must not be empty") for name in ("apiVersion", "kind") if name not in resource]


_EMBEDDED = fields(
    _has_type,
    apiVersion=holds(lambda text: text and text.count("/") < 2, "must be a version, or a group and a version"),
    kind=lambda kind: names.dns_1035_label(kind.lower()),
    metadata=all_of(
        lambda metadata: check_metadata({"name": "unnamed", **metadata}, names.path_segment),
        fields(managedFields=each(_managed_fields_entry)),
    ),
)


def _whole_resource(value: Any) -> Problems:
    if type(value) is not dict:
        return ()
    try:
        # A default is not pruned, and one in a map's values was not checked with its definition. So it may be anything.
        identity = _read_identity({name: value[name] for name in _IDENTIFYING if name in value}, Dropped())
    except MismatchError as error:
        return [invalid(error.path.lstrip("."), value, error.why)]
    return _EMBEDDED(identity)


def _everywhere(schema: Object | None, check_for: Callable[[Object], Check | None]) -> Check | None:
    """Checks each value whose schema has a check, and goes nowhere else."""
    if not schema or schema.get("type") == "string":
        return None
    own = check_for(schema)
    properties = schema.get("properties", {}).items()
    foresee(len(properties) * _COST_PER_PROPERTY)
    by_name = {name: check for name, inner in properties if (check := _everywhere(inner, check_for))}
    of_items = _everywhere(part(schema, "items"), check_for)
    of_values = _everywhere(part(schema, "additionalProperties"), check_for)
    if not (by_name or of_items or of_values):
        return own

    def parts(value: Any) -> Iterator[tuple[str, Check, Any]]:
        if type(value) is dict:
            yield from ((name, by_name[name], item) for name, item in value.items() if name in by_name)
        if type(value) is dict and of_values:
            yield from ((f"[{key}]", of_values, item) for key, item in value.items())
        if type(value) is list and of_items:
            yield from ((f"[{index}]", of_items, item) for index, item in enumerate(value))

    def check_all(value: Any) -> Problems:
        found = list(islice(own(value), MOST_PROBLEMS)) if own else []
        for step, check, item in parts(value):
            found += under(step, check(item))
            if len(found) >= MOST_PROBLEMS:
                return found[:MOST_PROBLEMS]
        return found

    return check_all


def distinct_check(schema: Object) -> Check | None:
    keys = tuple(schema.get(LIST_KEYS, ()))

    def check_items(items: Any) -> Problems:
        if type(items) is not list:
            return
        seen: dict[Any, int] = {}
        for index, item in enumerate(items):
            if keys and item is not None and type(item) is not dict:
                yield invalid(f"[{index}]", item, "must be an object for an array of list-type map")
                return
            mark = identity(item, keys)
            seen[mark] = seen.get(mark, 0) + 1
            if seen[mark] == 2:
                yield duplicate(
                    f"[{index}]", {key: item[key] for key in keys if key in item} if keys and item else item
                )

    return check_items if schema.get(LIST_TYPE) in ("set", "map") else None


def list_check(schema: Object) -> Check:
    return _everywhere(schema, distinct_check) or (lambda _: ())


def embedded_check(schema: Object) -> Check:
    return _everywhere(schema, lambda inner: _whole_resource if inner.get(EMBEDDED) else None) or (lambda _: ())
