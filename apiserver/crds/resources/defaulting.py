"""Fills in the defaults of a custom resource's schema."""

from collections.abc import Callable
from typing import Any

import msgspec

from apiserver.catalog.custom import part
from apiserver.codec import json
from apiserver.crds.resources.pruning import plain
from apiserver.meta import Object, errors
from apiserver.storage.protocol import LARGEST_VALUE


class Room:
    """The bytes that defaults may still add. A default in a list's items is repeated for each, so they multiply."""

    __slots__ = ("_left",)

    def __init__(self, size: int = LARGEST_VALUE) -> None:
        self._left = size

    def take(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise errors.too_large(f"with its defaults, an object may take at most {LARGEST_VALUE} bytes in storage")


# Changes a value in place. Raises a 413 when the room is used up.
Defaulter = Callable[[Any, Room], None]


class _Default:
    def __init__(self, schema: Object, name: str = "") -> None:
        self.name = name
        self.is_nullable = schema.get("nullable", False)
        self._encoded = json.encode(plain(schema["default"]))
        self._size = len(self._encoded) + len(f'"{name}":,')

    def make(self, room: Room) -> Any:
        room.take(self._size)
        return msgspec.json.decode(self._encoded)


def defaulter(schema: Object) -> Defaulter | None:
    """Returns the function that applies a schema's defaults, or None if it has none at any depth."""
    return _for_members(schema) or (_for_fields(schema) if "properties" in schema else None)


def _for_members(schema: Object) -> Defaulter | None:
    """For a list's items, or a map's values."""
    member = part(schema, "items") or part(schema, "additionalProperties")
    if not member:
        return None
    default = _Default(member) if member.get("default") is not None and not member.get("nullable") else None
    deeper = defaulter(member)
    if not default and not deeper:
        return None
    container: Any = list if "items" in schema else dict

    def default_members(value: Any, room: Room) -> None:
        if type(value) is not container:
            return
        keys = range(len(value)) if container is list else value
        for key in keys:
            if default and value[key] is None:
                value[key] = default.make(room)
            if deeper:
                deeper(value[key], room)

    return default_members


def _for_fields(schema: Object) -> Defaulter | None:
    properties = schema.get("properties", {})
    defaults = [_Default(inner, name) for name, inner in properties.items() if inner.get("default") is not None]
    deeper = {name: found for name, inner in properties.items() if (found := defaulter(inner))}

    def default_fields(value: Any, room: Room) -> None:
        if type(value) is not dict:
            return
        for default in defaults:
            name = default.name
            if value.get(name) is None and not (default.is_nullable and name in value):
                value[name] = default.make(room)
        if deeper:
            for name, item in value.items():
                if name in deeper:
                    deeper[name](item, room)

    return default_fields if defaults or deeper else None
