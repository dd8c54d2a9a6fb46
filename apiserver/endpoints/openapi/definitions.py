"""The built-in types as OpenAPI schemas, under upstream's names."""

from functools import cache

from apiserver.catalog.builtin import DEFAULT_MINOR, Types, package_of
from apiserver.catalog.resources import known_resources, metrics_resources
from apiserver.catalog.scalars import ZEROS
from apiserver.catalog.schema import Field, Form, Schema
from apiserver.meta import Object

KINDS = "x-kubernetes-group-version-kind"
_MACHINERY = "io.k8s.apimachinery.pkg"
_META = f"{_MACHINERY}.apis.meta.v1"
_EXTENSIONS = "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1"
_HOMES = {
    "meta.v1": _META,
    "apiextensions.v1": _EXTENSIONS,
    "metrics.v1": "io.k8s.metrics.pkg.apis.metrics.v1",
    "metrics.v1beta1": "io.k8s.metrics.pkg.apis.metrics.v1beta1",
    "apiregistration.v1": "io.k8s.kube-aggregator.pkg.apis.apiregistration.v1",
}
_SCALARS: dict[Form, Object] = {
    Form.STRING: {"type": "string"},
    Form.BOOLEAN: {"type": "boolean"},
    Form.INT32: {"type": "integer", "format": "int32"},
    Form.INT64: {"type": "integer", "format": "int64"},
    Form.DOUBLE: {"type": "number", "format": "double"},
    Form.BYTES: {"type": "string", "format": "byte"},
}
_DATE_TIME = {"type": "string", "format": "date-time"}
# Types that write their own JSON: each one's name and schema.
_OPAQUE: dict[Form, tuple[str, Object]] = {
    Form.QUANTITY: (f"{_MACHINERY}.api.resource.Quantity", {"type": "string"}),
    Form.INT_OR_STRING: (f"{_MACHINERY}.util.intstr.IntOrString", {"type": "string", "format": "int-or-string"}),
    Form.TIME: (f"{_META}.Time", _DATE_TIME),
    Form.MICRO_TIME: (f"{_META}.MicroTime", _DATE_TIME),
    Form.DURATION: (f"{_META}.Duration", {"type": "string"}),
    Form.FIELDS: (f"{_META}.FieldsV1", {"type": "object"}),
    Form.RAW: (f"{_MACHINERY}.runtime.RawExtension", {"type": "object"}),
    Form.JSON: (f"{_EXTENSIONS}.JSON", {}),
    Form.SCHEMA_OR_ARRAY: (f"{_EXTENSIONS}.JSONSchemaPropsOrArray", {}),
    Form.SCHEMA_OR_BOOL: (f"{_EXTENSIONS}.JSONSchemaPropsOrBool", {}),
    Form.SCHEMA_OR_STRINGS: (f"{_EXTENSIONS}.JSONSchemaPropsOrStringArray", {}),
}
# What v3 can say, and v2 cannot.
_UNIONS: dict[Form, Object] = {
    Form.QUANTITY: {"oneOf": [{"type": "string"}, {"type": "number"}]},
    Form.INT_OR_STRING: {"format": "int-or-string", "oneOf": [{"type": "integer"}, {"type": "string"}]},
}


def group_version_kind(api_version: str, kind: str) -> Object:
    group, _, version = api_version.rpartition("/")
    return {"group": group, "kind": kind, "version": version}


@cache
def _api_versions() -> dict[str, str]:
    return {
        package_of(resource.api_version): resource.api_version
        for resource in (*known_resources(DEFAULT_MINOR), *metrics_resources(DEFAULT_MINOR))
    }


class Definitions:
    """The schemas of one document. Referring to a built-in type adds it, and all that it refers to."""

    def __init__(self, types: Types, *, v3: bool, has_enums: bool) -> None:
        self._has_enums = has_enums
        self._types = types
        self.v3 = v3
        self.schemas: Object = {}

    def reference(self, name: str) -> Object:
        return {"$ref": f"#/{'components/schemas' if self.v3 else 'definitions'}/{name}"}

    def of_kind(self, api_version: str, kind: str) -> Object:
        return self._inline(self._types.of_kind(api_version, kind))

    def of_meta(self, name: str) -> Object:
        return self._inline(self._types.named(f"meta.v1.{name}"))

    def annotated(self, schema: Object, notes: Object) -> Object:
        """In v3, whatever stands beside a reference is ignored."""
        return {"allOf": [schema], **notes} if self.v3 and "$ref" in schema else {**schema, **notes}

    def _inline(self, schema: Schema) -> Object:
        if schema.form in _SCALARS:
            scalar = _SCALARS[schema.form]
            return {**scalar, "enum": schema.enum} if schema.enum and self._has_enums else scalar
        if schema.form in _OPAQUE:
            name, definition = _OPAQUE[schema.form]
            self.schemas[name] = _UNIONS.get(schema.form, definition) if self.v3 else definition
            return self.reference(name)
        if schema.items:
            items = self._inline(schema.items)
            if self.v3 and (default := _zero_default(schema.items)):
                items = self.annotated(items, default)
            is_list = schema.form is Form.LIST
            return {"type": "array", "items": items} if is_list else {"type": "object", "additionalProperties": items}
        package, _, type_name = schema.name.rpartition(".")
        name = f"{_HOMES.get(package) or f'io.k8s.api.{package}'}.{type_name}"
        if name not in self.schemas:
            # Entered before its fields are, since a type may contain itself.
            self.schemas[name] = definition = {"type": "object"}
            definition.update(self._struct(schema))
        return self.reference(name)

    def _struct(self, schema: Schema) -> Object:
        fields = dict(sorted(schema.fields.items()))
        package, _, kind = schema.name.rpartition(".")
        is_kind = "kind" in fields and not fields["kind"].proto
        return _present(
            {
                "required": [name for name, field in schema.fields.items() if field.required],
                "properties": {name: self._property(field) for name, field in fields.items()},
                "x-kubernetes-map-type": schema.atomic and "atomic",
                KINDS: is_kind and [group_version_kind(_api_versions().get(package, "v1"), kind)],
            }
        )

    def _property(self, field: Field) -> Object:
        notes = _present(
            {
                "x-kubernetes-list-map-keys": field.schema.list_keys,
                "x-kubernetes-list-type": field.schema.list_type,
                "x-kubernetes-map-type": field.map_type,
                "x-kubernetes-patch-merge-key": field.merge_key,
                "x-kubernetes-patch-strategy": field.patch_strategy,
            }
        )
        if self.v3 and field.default is not None:
            notes["default"] = field.default
        elif self.v3 and not field.pointer and (field.schema.form is Form.STRUCT or not field.omit_empty):
            notes.update(_zero_default(field.schema))
        return self.annotated(self._inline(field.schema), notes)


def _zero_default(schema: Schema) -> Object:
    if schema.form is Form.STRUCT:
        return {"default": {}}
    return {"default": ZEROS[schema.form]} if schema.form in _SCALARS and schema.form in ZEROS else {}


def _present(facts: Object) -> Object:
    return {key: value for key, value in facts.items() if value}
