"""The fields in which two versions of an object differ. A Secret's values are never among what it returns."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from apiserver.journal import StoredChange
from apiserver.meta import Object

# By path, the old and the new value. None stands for a field that is absent.
Fields = dict[str, tuple[Any, Any]]
HIDDEN = "(hidden)"
MOST_FIELDS = 1000
_LONGEST_VALUE = 80
# These change with every write, whatever its reason.
_BOOKKEEPING = ("generation", "managedFields", "resourceVersion")
# Tools such as kubectl, kapp and kopf copy a whole Secret into one of its annotations.
_SECRET_PATHS = ("data", "stringData", "metadata.annotations")
# The items of a list are known by one of these, if each has a value of its own for it.
_ITEM_KEYS = ("name", "type")
_PLAIN_NAME = re.compile(r"[-\w]+")


def changed_fields(change: StoredChange) -> Fields:
    """Empty for the object's removal."""
    if change.after is None:
        return {}
    found = _differences(_decoded(change.before), _decoded(change.after), "")
    if change.resource == "secrets":
        found = map(_without_secret, found)
    return {path: (old, new) for path, old, new in islice(found, MOST_FIELDS)}


def hide_secret_values(obj: Object) -> None:
    if (obj.get("apiVersion"), obj.get("kind")) == ("v1", "Secret"):
        for values in (obj.get("data", {}), obj["metadata"].get("annotations", {})):
            values.update(dict.fromkeys(values, HIDDEN))


def shown(value: Any) -> str:
    if value is None:
        return "(absent)"
    text = HIDDEN if value is HIDDEN else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _without_secret(difference: tuple[str, Any, Any]) -> tuple[str, Any, Any]:
    path, old, new = difference
    if not path.startswith(_SECRET_PATHS):
        return difference
    return path, None if old is None else HIDDEN, None if new is None else HIDDEN


def _decoded(value: bytes | None) -> Object:
    if value is None:
        return {}
    obj: Object = msgspec.json.decode(value)
    for name in _BOOKKEEPING:
        obj["metadata"].pop(name, None)
    return obj


def _differences(old: Any, new: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    if old == new:
        return
    parts = _parts(old, new)
    if parts is None:
        yield path.removeprefix("."), old, new
        return
    old_parts, new_parts = parts
    for step in old_parts | new_parts:
        yield from _differences(old_parts.get(step), new_parts.get(step), path + step)


def _parts(old: Any, new: Any) -> tuple[Object, Object] | None:
    """Both values' parts, by the step that leads to each. None for values that are compared as a whole."""
    types = {type(value) for value in (old, new) if value is not None}
    if not old and not new:
        return None
    if types == {dict}:
        return _by_field(old or {}), _by_field(new or {})
    if types != {list}:
        return None
    old = old or []
    new = new or []
    if not all(type(item) is dict for item in (*old, *new)):
        return None
    for key in _ITEM_KEYS:
        old_parts = _by_key(old, key)
        new_parts = _by_key(new, key)
        # If both have the same items, only their order has changed.
        if len(old_parts) == len(old) and len(new_parts) == len(new) and old_parts != new_parts:
            return old_parts, new_parts
    return _by_index(old), _by_index(new)


def _by_field(value: Object) -> Object:
    return {f".{name}" if _PLAIN_NAME.fullmatch(name) else f"[{json.dumps(name)}]": value[name] for name in value}


def _by_key(items: list[Object], key: str) -> Object:
    return {f"[{item[key]}]": item for item in items if type(item.get(key)) is str}


def _by_index(items: list[Object]) -> Object:
    return {f"[{index}]": item for index, item in enumerate(items)}
