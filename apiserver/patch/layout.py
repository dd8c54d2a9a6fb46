"""How a schema divides a value into the fields that managers own."""

from functools import cached_property
from typing import Any

from apiserver.catalog.scalars import ZEROS
from apiserver.catalog.schema import ANY, Field, Form, Schema
from apiserver.codec.json import encode, encode_sorted
from apiserver.patch import ShapeError

# The step to an item that has none of its list's keys.
NO_KEYS = "k:{}"


class _Children(dict[str, tuple[str, "Layout"]]):
    """For each member of an object: the step to it, and its layout. A named field's are made when first asked for."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    def __missing__(self, name: str) -> tuple[str, "Layout"]:
        field = self._schema.fields.get(name)
        if field is None:
            return "f:" + name, layout_of(self._schema.items or ANY)
        child = self[name] = ("f:" + name, Layout(field.schema, field))
        return child


class Layout:
    def __init__(self, schema: Schema, field: Field | None = None) -> None:
        self.schema = schema
        # dict or list where a value's parts are owned one by one, and None where it is owned whole.
        self.container: Any = _container(schema, field)
        # The fields that tell a list's items apart, in order, each with its default. A set has none.
        self.keys = _keys(schema, field) if self.container is list else {}
        # Most lists have one key, a name, and their steps are quicker to spell than to encode.
        self._only_key = next(iter(self.keys)) if len(self.keys) == 1 else ""
        self._start_of_step = "k:{" + encode(self._only_key).decode() + ":"
        self.children = _Children(schema)
        self.is_built_in = bool((schema.items or schema).name)
        # False for a map of scalars, such as labels.
        self.has_nested_fields = bool(schema.fields or _container(schema.items or ANY, None))

    def at(self, step: str) -> "Layout":
        """The layout that a step of a field set leads to."""
        return self.children[step[2:]][1] if step[0] == "f" else self.item

    @cached_property
    def element(self) -> "Layout":
        """Of a map's values."""
        return layout_of(self.schema.items or ANY)

    @cached_property
    def item(self) -> "Layout":
        """Of a list's items."""
        return self.element if self.keys else _WHOLE

    def step_to(self, item: Any) -> str:
        """The step to an item of a list: by its keys, or in a set by its value."""
        if not self.keys or type(item) is not dict:
            return "v:" + encode_sorted(item).decode()
        if self._only_key and type(key := item.get(self._only_key)) is str:
            return f"{self._start_of_step}{encode(key).decode()}}}"
        keys = {}
        for name, default in self.keys.items():
            if name in item:
                keys[name] = item[name]
            elif default is not None:
                keys[name] = default
        text = encode(keys).decode()
        # The keys are in order already, unless one of them holds an object.
        return "k:" + (text if text.count("{") == 1 else encode_sorted(keys).decode())

    def keys_omitted(self) -> ShapeError:
        return ShapeError(f"an item omits all key fields: {', '.join(self.keys)}")


def layout_of(schema: Schema) -> Layout:
    layout: Layout | None = schema.compiled.get("layout")
    if layout is None:
        layout = schema.compiled["layout"] = Layout(schema)
    return layout


def _container(schema: Schema, field: Field | None) -> type | None:
    if schema.form is Form.LIST:
        if schema.list_type:
            return None if schema.list_type == "atomic" else list
        return list if field and "merge" in field.patch_strategy else None
    if schema.form not in (Form.STRUCT, Form.MAP, Form.JSON):
        return None
    if field and field.map_type:
        return None if field.map_type == "atomic" else dict
    return None if schema.atomic else dict


def _keys(schema: Schema, field: Field | None) -> dict[str, Any]:
    names = schema.list_keys
    if not schema.list_type and field and field.merge_key:
        names = (field.merge_key,)
    item_fields = (schema.items or ANY).fields
    return {name: _default(item_fields.get(name)) for name in sorted(names)}


def _default(field: Field | None) -> Any:
    if field is None:
        return None
    if field.default is not None:
        return field.default
    return None if field.omit_empty or field.pointer else ZEROS.get(field.schema.form)


_WHOLE = Layout(Schema(Form.RAW))
