"""Compiles the built-in types in schemas/ for each version of Kubernetes, each when it is first asked for."""

import threading
from functools import cache
from pathlib import Path

import msgspec

from apiserver.catalog.schema import Field, Form, Schema
from apiserver.meta import Object

_PACKAGE = Path(__file__).parent.parent
# A wheel has the data inside the package, and a checkout has it alongside.
DATA = _PACKAGE / "schemas" if (_PACKAGE / "schemas").is_dir() else _PACKAGE.parent / "schemas"

DEFAULT_MINOR = 34
# Servers in several threads share the schemas, and none may see one half built.
_compiling = threading.RLock()


class Types:
    """The built-in types of one minor version. A type that it does not have yet is in its earliest form."""

    def __init__(self, minor: int) -> None:
        self.minor = minor
        self._compiled: dict[str, Schema] = {}

    def of_kind(self, api_version: str, kind: str) -> Schema:
        """Raises KeyError for a kind that is not built in."""
        package = package_of(api_version)
        return self.named(f"{package}.{kind}" if kind in _definitions(package) else f"meta.v1.{kind}")

    def named(self, name: str) -> Schema:
        """The schema of a type such as `core.v1.PodSpec`. Raises KeyError if there is none."""
        with _compiling:
            if name not in self._compiled:
                package, _, type_name = name.rpartition(".")
                definition = msgspec.json.decode(_definitions(package)[type_name])
                # Registered before its fields are, since a type may contain itself.
                schema = self._compiled[name] = Schema(Form.STRUCT, name, atomic=definition.get("atomic", False))
                for key, facts in definition["fields"].items():
                    if facts.get("since", self.minor) <= self.minor <= facts.get("until", self.minor):
                        schema.fields[key] = self._field(key, self._facts_then(facts))
            return self._compiled[name]

    def _facts_then(self, facts: Object) -> Object:
        for minor, earlier in reversed(facts.get("before", {}).items()):
            if self.minor < int(minor):
                facts = {key: value for key, value in {**facts, **earlier}.items() if value is not None}
        return facts

    def _field(self, name: str, facts: Object) -> Field:
        schema = self._schema(facts["type"], facts)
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
            gate=facts.get("gate", ""),
        )

    def _schema(self, expression: str, facts: Object) -> Schema:
        if expression.startswith("[]"):
            return Schema(Form.LIST, items=self._schema(expression[2:], facts), wrapped=facts.get("wrapped", False))
        if expression.startswith("{}"):
            return Schema(Form.MAP, items=self._schema(expression[2:], facts))
        if "." in expression:
            return self.named(expression)
        return Schema(Form(expression), enum=tuple(facts.get("enum", ())))


@cache
def types_of(minor: int) -> Types:
    return Types(minor)


# For the types that every version has alike, such as Status. All others come from the server's Release.
schema_named = types_of(DEFAULT_MINOR).named
schema_of_kind = types_of(DEFAULT_MINOR).of_kind


def package_of(api_version: str) -> str:
    """`rbac.authorization.k8s.io/v1` keeps its types in `rbac.v1`."""
    group, _, version = api_version.rpartition("/")
    return f"{group.partition('.')[0] or 'core'}.{version}"


@cache
def _packages() -> dict[str, Path]:
    return {file.stem: file for file in (DATA / "types").iterdir()}


@cache
def _definitions(package: str) -> dict[str, msgspec.Raw]:
    return msgspec.json.decode(_packages()[package].read_bytes(), type=dict[str, msgspec.Raw])
