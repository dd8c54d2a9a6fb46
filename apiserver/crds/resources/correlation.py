"""Pairs the parts of an updated object with their old values, for transition rules and for ratcheting.

Fields pair by name, and the items of a keyed list by their keys. The items of any other list have no old value.
"""

from typing import Any

from apiserver.catalog.custom import LIST_KEYS, part
from apiserver.catalog.custom_lists import identity
from apiserver.codec.json import is_same
from apiserver.meta import Object

UNPAIRED: Any = object()


def old_field(old: Any, name: str) -> Any:
    return old.get(name, UNPAIRED) if type(old) is dict else UNPAIRED


def old_items(schema: Object, items: list[Any], old: Any) -> list[Any]:
    if type(old) is not list or LIST_KEYS not in schema:
        return [UNPAIRED] * len(items)
    keys = tuple(schema[LIST_KEYS])
    by_key = {identity(item, keys): item for item in reversed(old)}
    return [by_key.get(identity(item, keys), UNPAIRED) for item in items]


def is_unchanged(schema: Object, value: Any, old: Any) -> bool:
    """The order of a keyed list does not count."""
    if old is UNPAIRED or type(value) is not type(old):
        return False
    if type(value) is str:
        return bool(value == old)
    if is_same(value, old):
        return True
    if type(value) not in (dict, list) or len(value) != len(old):
        return False
    if type(value) is dict:
        properties = schema.get("properties", {})
        values = part(schema, "additionalProperties") or {}
        return all(is_unchanged(properties.get(key, values), item, old_field(old, key)) for key, item in value.items())
    pairs = zip(value, old_items(schema, value, old) if LIST_KEYS in schema else old, strict=True)
    return all(is_unchanged(part(schema, "items") or {}, item, before) for item, before in pairs)
