"""What Kubernetes adds to OpenAPI: sets and keyed lists have no repeats, and embedded resources are whole."""

from collections.abc import Callable
from typing import Any

from apiserver.catalog.custom import EMBEDDED, LIST_KEYS, LIST_TYPE, part
from apiserver.catalog.custom_lists import identity
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, all_of, each, entries, fields, holds
from apiserver.meta.metadata import check_metadata
from apiserver.meta.problems import Problems, duplicate, invalid, missing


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


def _only(kind: type, check: Check) -> Check:
    return lambda value: check(value) if type(value) is kind else ()


def _everywhere(schema: Object, check_for: Callable[[Object], Check | None]) -> Check | None:
    """Checks each value whose schema has a check, and goes nowhere else."""
    if schema.get("type") == "string":
        return None
    checks = [own] if (own := check_for(schema)) else []
    properties = schema.get("properties", {}).items()
    if by_name := {name: check for name, inner in properties if (check := _everywhere(inner, check_for))}:
        checks.append(_only(dict, fields(**by_name)))
    if (inner := part(schema, "items")) and (check := _everywhere(inner, check_for)):
        checks.append(_only(list, each(check)))
    if (inner := part(schema, "additionalProperties")) and (check := _everywhere(inner, check_for)):
        checks.append(_only(dict, entries(value=check)))
    return all_of(*checks) if checks else None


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
    return _everywhere(schema, lambda inner: _only(dict, _EMBEDDED) if inner.get(EMBEDDED) else None) or (lambda _: ())
