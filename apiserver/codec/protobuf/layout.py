"""Where a struct's fields lie in its message."""

from dataclasses import replace

from apiserver.catalog.schema import Field, Form, Schema


def layout(schema: Schema) -> dict[int, Field | Schema]:
    """By number: a field, or an embedded struct, which protobuf nests although JSON shows its fields inline."""
    places: dict[int, Field | Schema] = {}
    for field in schema.fields.values():
        if len(field.proto) == 1:
            places[field.proto[0]] = field
        elif field.proto:
            embedded = places.setdefault(field.proto[0], Schema(Form.STRUCT))
            assert isinstance(embedded, Schema)
            embedded.fields[field.name] = replace(field, proto=field.proto[1:])
    return dict(sorted(places.items()))
