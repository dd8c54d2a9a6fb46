"""A custom resource's normal form, without the fields that its schema lacks.

A value of the wrong type is left as it is, for validation to report.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from apiserver.catalog.builtin import schema_named
from apiserver.catalog.custom import EMBEDDED, PRESERVES, part
from apiserver.catalog.normalise import MOST_UNKNOWN, normalise
from apiserver.catalog.scalars import MismatchError, mismatch
from apiserver.meta import Object
from apiserver.meta.problems import shortened

_UNCHANGED = frozenset({str, bool, type(None)})
_INT64 = range(-(2**63), 2**63)


class Dropped:
    """The paths of the fields that pruning has dropped. Each starts with a dot."""

    __slots__ = ("includes_misfits", "paths")

    def __init__(self, *, includes_misfits: bool = False) -> None:
        self.paths: list[str] = []
        # For a value from storage, which must stay readable whatever its schema has come to say. A field that cannot
        # be read, such as an embedded resource's `apiVersion: 1`, is then dropped instead of refused.
        self.includes_misfits = includes_misfits

    def add(self, path: str) -> None:
        if len(self.paths) < MOST_UNKNOWN:
            self.paths.append(shortened(path))

    def place(self, start: int, step: str) -> None:
        """Says that the paths from this one on lie under a step."""
        step = shortened(step)
        self.paths[start:] = [shortened(step + path) for path in self.paths[start:]]


# Returns a copy. Raises MismatchError for broken metadata.
Pruner = Callable[[Any, Dropped], Any]


def plain(value: Any, _: Dropped | None = None) -> Any:
    """A copy with each number as Go would write it: 2.0 is 2, and what an int64 cannot hold is a double."""
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in _UNCHANGED else plain(item) for key, item in value.items()}
    if kind is list:
        return [item if type(item) in _UNCHANGED else plain(item) for item in value]
    if kind is int and value not in _INT64:
        if value.bit_length() > 1023:
            raise MismatchError("the number is too large")
        return float(value)
    return int(value) if kind is float and value.is_integer() and int(value) in _INT64 else value


def _metadata(value: Any, dropped: Dropped) -> Any:
    schema = schema_named("meta.v1.ObjectMeta")
    unknown: list[str] = []
    try:
        metadata = normalise(schema, {} if value is None else value, unknown)
    except MismatchError:
        if not dropped.includes_misfits or type(value) is not dict:
            raise
        metadata = {}
        for name, item in value.items():
            with suppress(MismatchError):
                metadata |= normalise(schema, {name: item})
    for path in unknown:
        dropped.add(f".{path}")
    return metadata


def _text(value: Any, _: Dropped) -> Any:
    if type(value) is not str:
        raise mismatch(value, "string")
    return value


_OWN_FIELDS: dict[str, Pruner] = {"apiVersion": _text, "kind": _text, "metadata": _metadata}


def _drops_null(schema: Object | None) -> bool:
    return schema is not None and not schema.get("nullable") and schema.get("default") is None


def pruner(schema: Object, *, is_resource: bool = False, in_preserved_list: bool = False) -> Pruner:
    preserves = in_preserved_list or schema.get(PRESERVES, False)
    is_resource = is_resource or schema.get(EMBEDDED, False)
    has_parts = schema.get("properties") or "items" in schema or "additionalProperties" in schema
    if preserves and not is_resource and not has_parts:
        return plain
    return _Node(schema, is_resource=is_resource, preserves=preserves).prune


class _Node:
    """One node of a schema. The pruners of its parts are made when a body first has them."""

    def __init__(self, schema: Object, *, is_resource: bool, preserves: bool) -> None:
        self._schema = schema
        self._preserves = preserves
        self._properties = schema.get("properties", {})
        self._values = part(schema, "additionalProperties")
        self._fields: dict[str, Pruner] = dict(_OWN_FIELDS) if is_resource else {}
        # Under which names a scalar needs no pruner: under any, or under these.
        self._keeps_any_scalar = not is_resource and (preserves or "additionalProperties" in schema)
        self._keeps_scalar = self._properties.keys() - _OWN_FIELDS.keys() if is_resource else self._properties

    @cached_property
    def _others(self) -> Pruner | None:
        """For the fields that the schema does not name. None if those are dropped."""
        if "additionalProperties" in self._schema:
            return pruner(self._values or {})
        return plain if self._preserves else None

    @cached_property
    def _items(self) -> Pruner:
        return pruner(part(self._schema, "items") or {}, in_preserved_list=self._preserves)

    def _field(self, name: str) -> Pruner | None:
        if name not in self._properties:
            return self._others
        return self._fields.setdefault(name, pruner(self._properties[name]))

    def prune(self, value: Any, dropped: Dropped) -> Any:
        if type(value) is not dict:
            return self._prune_list(value, dropped) if type(value) is list else plain(value)
        result = value.copy()
        for name, item in value.items():
            kind = type(item)
            is_normal = kind is str or kind is bool or (kind is int and -(2**63) <= item < 2**63)
            if is_normal and (self._keeps_any_scalar or name in self._keeps_scalar):
                continue
            prune = self._fields.get(name) or self._field(name)
            if prune is None:
                dropped.add(f".{name}")
                del result[name]
            elif item is None and prune is not _metadata and _drops_null(self._properties.get(name, self._values)):
                del result[name]
            else:
                seen = len(dropped.paths)
                try:
                    result[name] = prune(item, dropped)
                except MismatchError as error:
                    if not dropped.includes_misfits:
                        raise error.under(f".{name}") from None
                    del result[name]
                if len(dropped.paths) > seen:
                    dropped.place(seen, f".{name}")
        return result

    def _prune_list(self, value: list[Any], dropped: Dropped) -> list[Any]:
        result = value.copy()
        for index, item in enumerate(value):
            if type(item) is not str:
                seen = len(dropped.paths)
                result[index] = self._items(item, dropped)
                if len(dropped.paths) > seen:
                    dropped.place(seen, f"[{index}]")
        return result
