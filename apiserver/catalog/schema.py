"""The one compiled form of a type, which decoding, patching, protobuf and OpenAPI all work from."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Form(StrEnum):
    STRUCT = "struct"
    MAP = "map"
    LIST = "list"
    STRING = "string"
    BOOLEAN = "boolean"
    INT32 = "int32"
    INT64 = "int64"
    DOUBLE = "double"
    BYTES = "bytes"
    QUANTITY = "quantity"
    INT_OR_STRING = "int-or-string"
    TIME = "time"
    MICRO_TIME = "micro-time"
    DURATION = "duration"
    # Any JSON. The three differ only in their names and in how protobuf wraps them.
    JSON = "json"
    RAW = "raw"
    FIELDS = "fields"
    # The unions inside a CustomResourceDefinition's schema.
    SCHEMA_OR_ARRAY = "schema-or-array"
    SCHEMA_OR_BOOL = "schema-or-bool"
    SCHEMA_OR_STRINGS = "schema-or-strings"


@dataclass(eq=False, slots=True)
class Field:
    name: str
    schema: "Schema"
    # A pointer tells an explicit zero from an absent value. Other fields with `omit_empty` drop their zero.
    pointer: bool = False
    omit_empty: bool = False
    omit_zero: bool = False
    required: bool = False
    default: Any = None
    # Protobuf field numbers: several where the field belongs to an embedded struct, none for kind and apiVersion.
    proto: tuple[int, ...] = ()
    patch_strategy: str = ""
    merge_key: str = ""
    # "atomic" or "granular", where the field overrides what its type says.
    map_type: str = ""
    # The feature gate without which a write drops it.
    gate: str = ""


@dataclass(eq=False, slots=True, repr=False)
class Schema:
    form: Form
    # Set for built-in structs, as in "core.v1.Pod".
    name: str = ""
    fields: dict[str, Field] = field(default_factory=dict)
    # A list's items or a map's values. A struct that has them also accepts fields that it does not name.
    items: "Schema | None" = None
    # Field ownership treats an atomic struct or map as one value.
    atomic: bool = False
    list_type: str = ""
    list_keys: tuple[str, ...] = ()
    enum: tuple[Any, ...] = ()
    # A named list, which protobuf holds in a message of its own.
    wrapped: bool = False
    # What other layers compile from this schema, each under a key of its own. It lives as long as the schema.
    compiled: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Schema {self.name or self.form}>"


ANY = Schema(Form.JSON)
