"""Whether a value has the shape that its schema gives, so that each of its fields can have an owner.

It follows structured-merge-diff's typed/validate.go, and kube-openapi's schemaconv for what a schema leaves open.
Only types and names are checked. Null fits everywhere.
"""

from typing import Any

from apiserver.catalog.scalars import JSON_TYPES
from apiserver.catalog.schema import ANY, Form, Schema
from apiserver.meta.problems import shortened
from apiserver.patch import ShapeError

_NUMERIC = ("numeric (int or float)", (int, float))
# Upstream's word for each form, and its Python types. The other forms take any value.
_EXPECTED: dict[Form, tuple[str, tuple[type, ...]]] = {
    Form.STRUCT: ("map", (dict,)),
    Form.MAP: ("map", (dict,)),
    Form.LIST: ("list", (list,)),
    Form.STRING: ("string", (str,)),
    Form.BYTES: ("string", (str,)),
    Form.BOOLEAN: ("boolean", (bool,)),
    Form.INT32: _NUMERIC,
    Form.INT64: _NUMERIC,
    Form.DOUBLE: _NUMERIC,
}
# The usual type of each form that has no parts. A member of that type needs no further look.
_SCALARS = {form: types[0] for form, (_, types) in _EXPECTED.items() if types[0] not in (dict, list)}


def check_shape(schema: Schema, value: Any, *, is_open: bool = False) -> None:
    """Raises ShapeError. Below an object that preserves unknown fields, every object `is_open` to them."""
    if value is None or schema.form not in _EXPECTED:
        return
    word, types = _EXPECTED[schema.form]
    if type(value) not in types:
        raise ShapeError(f"expected {word}, got {JSON_TYPES[type(value)]}")
    if type(value) is list:
        _check_items(schema.items or ANY, value, is_open)
    elif type(value) is dict:
        _check_fields(schema, value, is_open or (schema.form is Form.STRUCT and schema.items is not None))


def _check_items(schema: Schema, items: list[Any], is_open: bool) -> None:
    for index, item in enumerate(items):
        try:
            check_shape(schema, item, is_open=is_open)
        except ShapeError as error:
            raise error.under(f"[{index}]") from None


def _check_fields(schema: Schema, members: dict[str, Any], is_open: bool) -> None:
    # An object whose schema names no field is free-form. A built-in type, such as ObjectMeta, never is.
    takes_any_name = not schema.name and (is_open or not schema.fields)
    scalars = schema.compiled.get("scalar types")
    if scalars is None:
        scalars = schema.compiled["scalar types"] = {
            name: _SCALARS.get(f.schema.form) for name, f in schema.fields.items()
        }
    of_others = _SCALARS.get(schema.items.form) if schema.items else None
    for name, member in members.items():
        if type(member) is scalars.get(name, of_others):
            continue
        inner = schema.fields[name].schema if name in schema.fields else schema.items
        try:
            if inner:
                check_shape(inner, member, is_open=is_open)
            elif not takes_any_name:
                raise ShapeError("field not declared in schema")
        except ShapeError as error:
            raise error.under(f".{shortened(name)}") from None
