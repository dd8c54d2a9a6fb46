"""Compiles the built-in types in schemas/, each when it is first asked for."""

import threading
from functools import cache
from pathlib import Path

import msgspec

from apiserver.catalog.schema import Field, Form, Schema
from apiserver.meta import Object

_PACKAGE = Path(__file__).parent.parent
# A wheel has the data inside the package, and a checkout has it alongside.
DATA = _PACKAGE / "schemas" if (_PACKAGE / "schemas").is_dir() else _PACKAGE.parent / "schemas"

_compiled: dict[str, Schema] = {}
# Servers in several threads share the schemas, and none may see one half built.
_compiling = threading.RLock()


def package_of(api_version: str) -> str:
    """`rbac.authorization.k8s.io/v1` keeps its types in `rbac.v1`."""
    group, _, version = api_version.rpartition("/")
    return f"{group.partition('.')[0] or 'core'}.{version}"


def schema_of_kind(api_version: str, kind: str) -> Schema:
    """Raises KeyError for a kind that is not built in."""
    name = f"{package_of(api_version)}.{kind}"
    return schema_named(name if kind in _definitions(package_of(api_version)) else f"meta.v1.{kind}")


def schema_named(name: str) -> Schema:
    """The schema of a type such as `core.v1.PodSpec`. Raises KeyError if there is none."""
    with _compiling:
        if name not in _compiled:
            package, _, type_name = name.rpartition(".")
            definition = msgspec.json.decode(_definitions(package)[type_name])
            # Registered before its fields are, since a type may contain itself.
            schema = _compiled[name] = Schema(Form.STRUCT, name, atomic=definition.get("atomic", False))
            schema.fields.update((key, _field(key, facts)) for key, facts in definition["fields"].items())
        return _compiled[name]


@cache
def _packages() -> dict[str, Path]:
    return {file.stem: file for file in (DATA / "types").iterdir()}


@cache
def _definitions(package: str) -> dict[str, msgspec.Raw]:
    return msgspec.json.decode(_packages()[package].read_bytes(), type=dict[str, msgspec.Raw])


def _field(name: str, facts: Object) -> Field:
    schema = _schema(facts["type"], facts)
    if schema.form is Form.LIST:
        schema.list_type = facts.get("listType", "")
        schema.list_keys = tuple(facts.get("listMapKeys", ()))
    return Field(
        name,
        schema,
        pointer=facts.get("pointer", False),
        omit_empty=facts.get("omitempty", False),
        omit_zero=facts.get("omitzero", False),
        required=facts.get("required", False),
        default=facts.get("default"),
        proto=tuple(facts["proto"]),
        patch_strategy=facts.get("patchStrategy", ""),
        merge_key=facts.get("patchMergeKey", ""),
        map_type=facts.get("mapType", ""),
    )


def _schema(expression: str, facts: Object) -> Schema:
    if expression.startswith("[]"):
        return Schema(Form.LIST, items=_schema(expression[2:], facts), wrapped=facts.get("wrapped", False))
    if expression.startswith("{}"):
        return Schema(Form.MAP, items=_schema(expression[2:], facts))
    if "." in expression:
        return schema_named(expression)
    return Schema(Form(expression), enum=tuple(facts.get("enum", ())))
