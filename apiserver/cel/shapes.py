"""What a schema tells CEL about a value: its type, how large it can be, and how it compares."""

import base64
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from apiserver.catalog.custom_formats import duration_nanos, instant_nanos
from apiserver.catalog.custom_lists import identity
from apiserver.cel.budget import spend
from apiserver.cel.values import ABSENT, Duration, Timestamp, equal
from apiserver.meta import Object

UNBOUNDED = 2**64 - 1
# What the schema leaves unbounded is still bounded by the size of a request.
REQUEST_BYTES = 3 * 1024 * 1024
_RESERVED = re.compile(
    "true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return|var"
    "|void|while"
)
_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_TEXT = {"type": "string"}
_METADATA = {"type": "object", "properties": {"name": _TEXT, "generateName": _TEXT}}
# By a schema's type or format: the CEL type, the fewest bytes that a value takes as JSON, and the most that count.
_SCALARS = {"boolean": ("bool", 4, 0), "integer": ("int", 1, 0), "number": ("double", 1, 0)}
_TIMES = {"duration": ("duration", 3, 32), "date": ("timestamp", 12, 12), "date-time": ("timestamp", 21, 32)}
_READERS: dict[str, Callable[[Any], Any]] = {
    "double": float,
    "bytes": base64.urlsafe_b64decode,
    "duration": lambda text: Duration(duration_nanos(text)),
    "timestamp": lambda text: Timestamp(instant_nanos(text)),
}


@dataclass(eq=False, slots=True)
class Shape:
    type: str
    # The most items, entries or bytes.
    most: int = UNBOUNDED
    least_bytes: int = 2
    # Of a list's items, a map's values, or an optional's value.
    items: "Shape | None" = None
    # By their names in expressions, each with its name in JSON.
    fields: Mapping[str, tuple[str, "Shape"]] = field(default_factory=dict)
    list_type: str = ""
    list_keys: tuple[str, ...] = ()
    key_type: str = "string"
    # Whether the value is JSON that a schema describes. Any other is a CEL value already.
    has_schema: bool = False
    _by_json_name: dict[str, "Shape"] | None = None

    def reader(self) -> Callable[[Any], Any] | None:
        """What turns JSON into this type, if anything must. An object's fields are turned as they are selected."""
        inner = self.items.reader() if self.items else _READERS.get(self.type)
        if inner is None or not self.has_schema:
            return None

        def read(value: Any) -> Any:
            if value is None:
                return None
            if not self.items:
                return inner(value)
            spend(len(value))
            if self.type == "list":
                return [inner(item) for item in value]
            return {key: inner(item) for key, item in value.items()}

        return read

    def equal(self, left: Any, right: Any) -> bool:
        """The order of a set or of a keyed list does not count, at any depth."""
        kind = type(left)
        if kind is not type(right) or kind not in (list, dict):
            return equal(left, right)
        spend(len(left))
        if len(left) != len(right):
            return False
        if kind is dict:
            for key, item in left.items():
                other = right.get(key, ABSENT)
                if not (item == other if type(item) is str else self._member(key).equal(item, other)):
                    return False
            return True
        if self.list_type in ("set", "map"):
            others = {identity(item, self.list_keys): item for item in right}
            right = [others.get(identity(item, self.list_keys), ABSENT) for item in left]
        return all(map((self.items or UNKNOWN).equal, left, right))

    def _member(self, name: str) -> "Shape":
        if self._by_json_name is None:
            self._by_json_name = dict(self.fields.values())
        return self._by_json_name.get(name) or self.items or UNKNOWN

    def join(self, left: list[Any], right: list[Any]) -> list[Any]:
        """`+` on a set is a union, and on a keyed list a merge in which the right side wins."""
        spend(len(left) + len(right))
        return list({identity(item, self.list_keys): item for item in (*left, *right)}.values())


UNKNOWN = Shape("dyn")


def shape_of(schema: Object, *, is_resource: bool = False) -> Shape | None:
    """None for a value that expressions cannot see, because its schema gives it no type."""
    shape = _shape_of(schema, is_resource)
    if shape:
        shape.has_schema = True
    return shape


def is_reserved(name: str) -> bool:
    return bool(_RESERVED.fullmatch(name))


def _shape_of(schema: Object, is_resource: bool) -> Shape | None:
    if schema.get("x-kubernetes-int-or-string"):
        return Shape("dyn", _most_bytes(schema), 1)
    kind = schema.get("type", "")
    if kind in _SCALARS:
        name, least, most = _SCALARS[kind]
        return Shape(name, most, least)
    if kind == "string":
        return _text_shape(schema)
    if kind == "array":
        return _collection_shape("list", schema, schema.get("items"), "maxItems", 1)
    if kind != "object":
        return None
    values = schema.get("additionalProperties")
    if type(values) is dict:
        return _collection_shape("map", schema, values, "maxProperties", 6)
    return _object_shape(schema, is_resource or schema.get("x-kubernetes-embedded-resource", False))


def spellings(name: str) -> list[str]:
    """The ways in which an expression can name a field. Some names have none."""
    if is_reserved(name):
        return [f"__{name}__", name]
    if not re.fullmatch(r"[A-Za-z_./-][\w./-]*", name, re.ASCII):
        return []
    return [re.sub(r"__|[./-]", lambda mark: _ESCAPES[mark[0]], name)]


def _most_bytes(schema: Object) -> int:
    return max(0, int(schema["maxLength"])) * 4 if "maxLength" in schema else REQUEST_BYTES - 2


def _text_shape(schema: Object) -> Shape:
    if schema.get("format") in _TIMES:
        name, least, most = _TIMES[schema["format"]]
        return Shape(name, most, least)
    if schema.get("format") == "byte":
        return Shape("bytes", max(0, schema.get("maxLength", REQUEST_BYTES - 2)))
    if "enum" in schema and "maxLength" not in schema:
        return Shape("string", max((len(word) for word in schema["enum"] if type(word) is str), default=0))
    return Shape("string", _most_bytes(schema))


def _collection_shape(name: str, schema: Object, inner: Any, limit: str, punctuation: int) -> Shape | None:
    items = shape_of(inner) if type(inner) is dict else None
    if not items:
        return None
    most = max(0, schema.get(limit, (REQUEST_BYTES - 2) // (items.least_bytes + punctuation)))
    keys = tuple(schema.get("x-kubernetes-list-map-keys", ()))
    return Shape(name, most, items=items, list_type=schema.get("x-kubernetes-list-type", ""), list_keys=keys)


def _object_shape(schema: Object, is_resource: bool) -> Shape:
    properties = schema.get("properties", {})
    if is_resource:
        declared = properties.get("metadata", {}).get("properties", {})
        if not ({"kind", "apiVersion"} <= properties.keys() and {"name", "generateName"} <= declared.keys()):
            properties = {**properties, "kind": _TEXT, "apiVersion": _TEXT, "metadata": _METADATA}
    fields = _Fields(properties)
    shape = Shape("object", 0, fields=fields)
    for name in properties.keys() & schema.get("required", ()):
        if properties[name].get("default") is None and (child := fields.shape_named(name)):
            shape.least_bytes += len(name) + child.least_bytes + 4
    return shape


class _Fields(Mapping[str, tuple[str, Shape]]):
    """An object's fields, worked out when they are first asked for. Rules reach only a small part of a large schema."""

    def __init__(self, properties: Object) -> None:
        self._properties = properties
        self._shapes: dict[str, Shape | None] = {}

    def shape_named(self, name: str) -> Shape | None:
        """Always the same one, in every thread, since the checker tells objects apart by their shapes."""
        if name not in self._shapes:
            self._shapes.setdefault(name, shape_of(self._properties[name]))
        return self._shapes[name]

    @cached_property
    def _by_spelling(self) -> dict[str, tuple[str, Shape]]:
        shapes = ((name, self.shape_named(name)) for name in self._properties)
        return {spelling: (name, shape) for name, shape in shapes if shape for spelling in spellings(name)}

    def __getitem__(self, spelling: str) -> tuple[str, Shape]:
        return self._by_spelling[spelling]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_spelling)

    def __len__(self) -> int:
        return len(self._by_spelling)
