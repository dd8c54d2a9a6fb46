"""Brings decoded JSON into the form that a round trip through Kubernetes' Go types gives it.

Types are checked, unknown fields dropped, empty values omitted or spelled out, and quantities and times made
canonical. Two bodies that mean the same then encode to the same bytes, whichever client wrote them.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from typing import Any

from apiserver.catalog.builtin import schema_named
from apiserver.catalog.scalars import READERS, ZEROS, MismatchError, go_type_of, mismatch
from apiserver.catalog.schema import Field, Form, Schema
from apiserver.meta.problems import Path, dotted

# Takes a value, and a list that gets a mark for each field that is dropped as unknown or as empty.
Reader = Callable[[Any, list[str]], Any]
# A refusal or a warning names only the first few.
MOST_UNKNOWN = 1000
_OMITTED: Any = object()
_UNKNOWN = "unknown"
_EMPTY = "empty"
# Go tells an empty value of these forms from an absent one, until the object is stored.
_EMPTY_OF: dict[Form, type] = {Form.LIST: list, Form.MAP: dict, Form.BYTES: str}
_NULLABLE = set(_EMPTY_OF)
_PLAIN_TYPES = {Form.STRING: str, Form.BOOLEAN: bool}
_OMITTED_WHEN_ZERO = {Form.STRING, Form.BOOLEAN, Form.INT32, Form.INT64, Form.DOUBLE, Form.BYTES}


def normalise(schema: Schema, value: Any, unknown: list[str] | None = None, empty: list[Path] | None = None) -> Any:
    """Returns a normal copy. Raises MismatchError.

    The paths of dropped fields are added to `unknown`, and those of lists, maps and bytes that were dropped for being
    empty to `empty`.
    """
    dropped: list[str] = []
    result = _reader(schema)(value, dropped)
    if unknown is not None and _UNKNOWN in dropped:
        unknown += map(dotted, islice(_paths(schema, value, (), _is_unknown), MOST_UNKNOWN))
    if empty is not None and _EMPTY in dropped:
        empty += _paths(schema, value, (), _is_empty)
    return result


def zero_value(schema: Schema) -> Any:
    return normalise(schema, {}) if schema.form is Form.STRUCT else ZEROS.get(schema.form)


def without_defaults(schema: Schema) -> Any:
    """Go's zero of a struct: its `zero_value`, less the defaults that normal form fills in."""
    zero = zero_value(schema)
    for name, field in schema.fields.items():
        if field.default is not None and field.pointer:
            del zero[name]
        elif name in zero and field.schema.form is Form.STRUCT and not field.pointer:
            zero[name] = without_defaults(field.schema)
    return zero


def with_empty_fields(schema: Schema, obj: Any, paths: Iterable[Path]) -> Any:
    """A copy that has `[]` or `{}` again at the `empty` paths where normal form has null. So Go encodes it."""
    result = deepcopy(obj)
    for *steps, last in paths:
        inner, parent = schema, result
        with suppress(LookupError, TypeError):  # Defaulting or admission may have moved it.
            for step in (*steps, last):
                inner = inner.items or inner.fields[str(step)].schema
            for step in steps:
                parent = parent[step]
            if parent[last] is None:
                parent[last] = _EMPTY_OF[inner.form]()
    return result


def _is_unknown(schema: Schema, name: str, value: Any) -> bool:
    return name not in schema.fields and not schema.items


def _is_empty(schema: Schema, name: str, value: Any) -> bool:
    return value is not None and not value and name in schema.fields and schema.fields[name].schema.form in _NULLABLE


def _paths(schema: Schema, value: Any, path: Path, is_wanted: Callable[[Schema, str, Any], bool]) -> Iterator[Path]:
    """Finds again what a reader has met, so that readers need keep no paths."""
    if schema.form is Form.LIST and schema.items:
        for index, item in enumerate(value):
            if item and type(item) is dict:
                yield from _paths(schema.items, item, (*path, index), is_wanted)
    elif schema.form in (Form.STRUCT, Form.MAP):
        for name, item in value.items():
            child = schema.fields[name].schema if name in schema.fields else schema.items
            if is_wanted(schema, name, item):
                yield (*path, name)
            elif child and item and type(item) in (dict, list):
                yield from _paths(child, item, (*path, name), is_wanted)


def _reader(schema: Schema) -> Reader:
    reader: Reader | None = schema.compiled.get("normalise")
    if reader is None:
        build = _BUILDERS.get(schema.form)
        reader = schema.compiled["normalise"] = build(schema) if build else READERS[schema.form]
    return reader


def _list_reader(schema: Schema) -> Reader:
    items = schema.items
    assert items
    read = _reader(items)
    plain = _PLAIN_TYPES.get(items.form)

    def read_list(value: Any, dropped: list[str]) -> Any:
        if type(value) is not list:
            raise mismatch(value, go_type_of(schema))
        result = []
        try:
            for item in value:
                if type(item) is not plain:
                    item = zero_value(items) if item is None else read(item, dropped)
                result.append(item)
        except MismatchError as error:
            raise error.under(f"[{len(result)}]") from None
        return result

    return read_list


def _null_in_a_map(items: Schema) -> Any:
    """Null bytes come back from storage as empty ones."""
    return "" if items.form is Form.BYTES else zero_value(items)


def _map_reader(schema: Schema) -> Reader:
    items = schema.items
    assert items
    read = _reader(items)
    plain = _PLAIN_TYPES.get(items.form)

    def read_map(value: Any, dropped: list[str]) -> Any:
        if type(value) is not dict:
            raise mismatch(value, go_type_of(schema))
        result = value.copy()
        for key, item in value.items():
            if type(item) is not plain:
                try:
                    result[key] = _null_in_a_map(items) if item is None else read(item, dropped)
                except MismatchError as error:
                    raise error.under(f"[{key}]") from None
        return result

    return read_map


def _union_reader(schema: Schema) -> Reader:
    """Reads a part of a CustomResourceDefinition's schema that is either a schema or something else."""
    other = bool if schema.form is Form.SCHEMA_OR_BOOL else list

    def read_union(value: Any, _: list[str]) -> Any:
        properties = schema_named("apiextensions.v1.JSONSchemaProps")
        if type(value) is dict:
            return normalise(properties, value)
        if type(value) is not other:
            raise mismatch(value, go_type_of(properties))
        if type(value) is list:
            return [item if type(item) is str else normalise(properties, item) for item in value]
        return value

    return read_union


def _drops_zero(field: Field) -> bool:
    """Whether a zero means the same as leaving the field out."""
    form = field.schema.form
    return form in (Form.LIST, Form.MAP) or (form in _OMITTED_WHEN_ZERO and not field.pointer)


def _when_absent(field: Field) -> Any:
    """What Go writes for a field that was left out. A struct stands for its own zero value."""
    if field.default is not None and (field.default or field.pointer):
        return field.default
    if field.omit_zero or (field.omit_empty and (field.pointer or _drops_zero(field))):
        return _OMITTED
    if field.pointer:
        return None
    return field.schema if field.schema.form is Form.STRUCT else ZEROS.get(field.schema.form)


def _struct_reader(schema: Schema) -> Reader:
    # A field is compiled when a body first uses it: most never are, and a type may contain itself.
    plans: dict[str, tuple[Reader, bool]] = {}
    plain_type = {name: _PLAIN_TYPES.get(field.schema.form) for name, field in schema.fields.items()}.get
    absent = [(name, zero) for name, f in schema.fields.items() if (zero := _when_absent(f)) is not _OMITTED]

    def read_struct(value: Any, dropped: list[str]) -> Any:
        if type(value) is not dict:
            raise mismatch(value, go_type_of(schema))
        result = value.copy()
        for name, item in value.items():
            if type(item) is plain_type(name) and item:
                continue
            if name not in plans:
                if not (field := schema.fields.get(name)):
                    dropped.append(_UNKNOWN)
                    del result[name]
                    continue
                plans[name] = (_reader(field.schema), _drops_zero(field))
            read, drops_zero = plans[name]
            if item is not None:
                try:
                    item = read(item, dropped)
                except MismatchError as error:
                    raise error.in_field(schema, name) from None
            if item or (item is not None and not drops_zero):
                result[name] = item
                continue
            del result[name]
            if item is not None and schema.fields[name].schema.form in _NULLABLE:
                dropped.append(_EMPTY)
        for name, zero in absent:
            if name not in result:
                result[name] = _reader(zero)({}, dropped) if type(zero) is Schema else zero
        return result

    return read_struct


_BUILDERS: dict[Form, Callable[[Schema], Reader]] = {
    Form.STRUCT: _struct_reader,
    Form.MAP: _map_reader,
    Form.LIST: _list_reader,
    Form.SCHEMA_OR_ARRAY: _union_reader,
    Form.SCHEMA_OR_BOOL: _union_reader,
    Form.SCHEMA_OR_STRINGS: _union_reader,
}
