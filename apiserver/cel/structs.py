"""The types with which a MutatingAdmissionPolicy describes a change. Compare upstream's cel/mutation.

`Object.spec{replicas: 1}` is a part of an object, named by the path of its field. `JSONPatch{...}` is one operation.
"""

import base64
from typing import Any

from apiserver.cel import EvaluationError
from apiserver.cel.budget import spend
from apiserver.cel.library.table import define, type_name
from apiserver.cel.types import DYN, STRING, Type
from apiserver.cel.values import Struct, UInt

ESCAPE_KEY = "jsonpatch.escapeKey"
_PATCH_FIELDS = {"op": STRING, "path": STRING, "from": STRING, "value": DYN}

define(f"{ESCAPE_KEY}(string): string", lambda key: key.replace("~", "~0").replace("/", "~1"))


def is_struct(name: str) -> bool:
    return name == "JSONPatch" or name.partition(".")[0] == "Object"


def field_type(struct: str, name: str) -> Type | None:
    """No schema is known when a policy is compiled, so an Object may have any field."""
    return _PATCH_FIELDS.get(name) if struct == "JSONPatch" else DYN


def to_json(value: Any, expected: str = "") -> Any:
    """Raises EvaluationError. `expected` is the name that a struct must have at this place, if that is known."""
    kind = type(value)
    if kind is Struct:
        if expected not in ("", value.name):
            why = f'unexpected type name "{value.name}", expected "{expected}", which matches field name path'
            raise EvaluationError(f"type mismatch: {why}")
        spend(len(value.fields))
        prefix = "" if value.name == "JSONPatch" else value.name
        return {name: to_json(item, prefix and f"{prefix}.{name}") for name, item in value.fields.items()}
    if kind is list:
        spend(len(value))
        return [to_json(item, expected) for item in value]
    if kind is dict:
        spend(len(value))
        if any(type(key) is not str for key in value):
            raise EvaluationError("a map's keys must be strings to become JSON")
        return {key: to_json(item, expected) for key, item in value.items()}
    return _scalar(value)


def _scalar(value: Any) -> Any:
    kind = type(value)
    if kind is str:
        # One long text can stand in many places, and each becomes a copy.
        spend(len(value) // 10)
        return value
    if kind is bytes:
        spend(len(value) // 10)
        return base64.b64encode(value).decode()
    if kind is UInt:
        return int(value)
    if value is None or kind in (bool, int, float):
        return value
    raise EvaluationError(f"a value of type {type_name(kind)} cannot become JSON")
