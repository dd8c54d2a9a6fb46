"""Shapes as protobuf messages, which are the only objects with typed fields that the checker knows."""

from google.protobuf import descriptor_pb2, descriptor_pool, duration_pb2, struct_pb2, timestamp_pb2
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field

from apiserver.cel.library.table import TYPES
from apiserver.cel.shapes import Shape
from apiserver.cel.tree import OPAQUE_PACKAGE
from apiserver.meta import Object

_SCALARS = {
    "bool": Field.TYPE_BOOL,
    "int": Field.TYPE_INT64,
    "double": Field.TYPE_DOUBLE,
    "string": Field.TYPE_STRING,
    "bytes": Field.TYPE_BYTES,
}
# A field cannot hold a collection of collections, so the inner one has items of any type.
_MESSAGES = {"timestamp": "Timestamp", "duration": "Duration", "dyn": "Value", "list": "ListValue", "map": "Struct"}
_IMPORTS = (duration_pb2.DESCRIPTOR, struct_pb2.DESCRIPTOR, timestamp_pb2.DESCRIPTOR)
_OPAQUE_TYPES = descriptor_pb2.FileDescriptorProto(
    name="opaque.proto",
    package=OPAQUE_PACKAGE,
    message_type=[descriptor_pb2.DescriptorProto(name=name) for name in TYPES if name[0].isupper()],
)


class Descriptors:
    def __init__(self) -> None:
        self._file = descriptor_pb2.FileDescriptorProto(
            name="schema.proto", package="schema", dependency=[imported.name for imported in _IMPORTS]
        )
        self._names: dict[Shape, str] = {}

    def declare(self, shape: Shape) -> Object:
        """The type, as the checker's configuration spells it."""
        if shape.items:
            key = [{"type_name": "string"}] if shape.type == "map" else []
            name = "optional_type" if shape.type == "optional" else shape.type
            return {"type_name": name, "params": [*key, self.declare(shape.items)]}
        return {"type_name": self._message(shape) if shape.type == "object" else shape.type}

    def pool(self) -> descriptor_pool.DescriptorPool:
        pool = descriptor_pool.DescriptorPool()
        for imported in _IMPORTS:
            pool.AddSerializedFile(imported.serialized_pb)
        for file in (_OPAQUE_TYPES, self._file):
            pool.AddSerializedFile(file.SerializeToString())
        return pool

    def _message(self, shape: Shape) -> str:
        if shape not in self._names:
            message = self._file.message_type.add(name=f"Object{len(self._names)}")
            self._names[shape] = f"schema.{message.name}"
            for index, (name, (_, child)) in enumerate(shape.fields.items()):
                # Above the numbers that protobuf reserves.
                field = message.field.add(name=name, number=20_000 + index, json_name=f"field{index}")
                field.label = Field.LABEL_REPEATED if child.items else Field.LABEL_OPTIONAL
                if child.type == "map":
                    self._set_map(field, child, message)
                else:
                    self._set_type(field, child.items or child)
        return self._names[shape]

    def _set_map(self, field: Field, shape: Shape, owner: descriptor_pb2.DescriptorProto) -> None:
        assert shape.items
        name = "".join(word[:1].upper() + word[1:] for word in field.name.split("_")) + "Entry"
        if name[0].isdigit() or any(other.name == name for other in owner.nested_type):
            field.label = Field.LABEL_OPTIONAL
            self._set_type(field, shape)
            return
        entry = owner.nested_type.add(name=name, options=descriptor_pb2.MessageOptions(map_entry=True))
        entry.field.add(name="key", number=1, type=Field.TYPE_STRING, label=Field.LABEL_OPTIONAL)
        self._set_type(entry.field.add(name="value", number=2, label=Field.LABEL_OPTIONAL), shape.items)
        field.type, field.type_name = Field.TYPE_MESSAGE, f".schema.{owner.name}.{name}"

    def _set_type(self, field: Field, shape: Shape) -> None:
        if shape.type in _SCALARS:
            field.type = _SCALARS[shape.type]
        else:
            name = self._message(shape) if shape.type == "object" else f"google.protobuf.{_MESSAGES[shape.type]}"
            field.type, field.type_name = Field.TYPE_MESSAGE, f".{name}"
