"""How a schema divides a value into the fields that managers own."""

from functools import cached_property
from typing import Any

from apiserver.catalog.scalars import ZEROS
from apiserver.catalog.schema import ANY, Field, Form, Schema
from apiserver.codec.json import encode_sorted


class Layout:
    """`container` is dict or list where a value's parts are owned one by one, and None where it is owned whole."""

    def __init__(self, schema: Schema, field: Field | None = None) -> None:
        self.schema = schema
        # The fields that `child` has met so far.
        self.children: dict[str, tuple[str, Layout]] = {}
        self._key_defaults: dict[str, Any] = {}
        self.container: Any = None
        if schema.form is Form.LIST:
            merges = not schema.list_type and field and "merge" in field.patch_strategy
            if merges or schema.list_type in ("map", "set"):
                self.container = list
                keys = schema.list_keys or ([field.merge_key] if merges and field and field.merge_key else [])
                self._key_defaults = {key: _default((schema.items or ANY).fields.get(key)) for key in keys}
        elif schema.form in (Form.STRUCT, Form.MAP, Form.JSON):
            atomic = field.map_type == "atomic" if field and field.map_type else schema.atomic
            self.container = None if atomic else dict

    def child(self, name: str) -> tuple[str, "Layout"]:
        """The step to a member of an object, and that member's layout."""
        if name in self.children:
            return self.children[name]
        if not (field := self.schema.fields.get(name)):
            return "f:" + name, self.element
        found = self.children[name] = ("f:" + name, Layout(field.schema, field))
        return found

    @cached_property
    def element(self) -> "Layout":
        """Of a map's values."""
        return layout_of(self.schema.items or ANY)

    @cached_property
    def item(self) -> "Layout":
        return self.element if self._key_defaults else _WHOLE

    def step_to(self, item: Any) -> str:
        """The step to an item of a list: by its keys, or in a set by its value."""
        if not self._key_defaults or type(item) is not dict:
            return "v:" + encode_sorted(item).decode()
        keys = {}
        for name, default in self._key_defaults.items():
            if (value := item.get(name, default)) is not None:
                keys[name] = value
        return "k:" + encode_sorted(keys).decode()


def layout_of(schema: Schema) -> Layout:
    layout: Layout | None = schema.compiled.get("layout")
    if layout is None:
        layout = schema.compiled["layout"] = Layout(schema)
    return layout


def _default(field: Field | None) -> Any:
    if field is None or field.default is not None:
        return field and field.default
    return None if field.omit_empty or field.pointer else ZEROS.get(field.schema.form)


_WHOLE = Layout(Schema(Form.RAW))
