"""A stored CustomResourceDefinition, read only as far as serving it needs. Its schemas stay bytes."""

import msgspec

from apiserver.meta import Object

_ANYTHING = b'{"type":"object","x-kubernetes-preserve-unknown-fields":true}'


class _Part(msgspec.Struct, rename="camel"):
    pass


class _Validation(_Part):
    root: msgspec.Raw = msgspec.field(name="openAPIV3Schema", default=msgspec.Raw(_ANYTHING))


class Version(_Part):
    name: str
    served: bool = False
    storage: bool = False
    deprecated: bool = False
    deprecation_warning: str = ""
    schema: _Validation = msgspec.field(default_factory=_Validation)
    subresources: Object = {}
    additional_printer_columns: list[Object] = []
    selectable_fields: list[Object] = []


class Spec(_Part):
    group: str
    names: Object
    scope: str
    versions: list[Version]
    conversion: Object = {}
    # Only definitions from before apiextensions.k8s.io/v1 have it.
    preserve_unknown_fields: bool = False


class _Metadata(_Part):
    name: str
    uid: str = ""
    deletion_timestamp: str | None = None
    annotations: dict[str, str] = {}
    finalizers: list[str] = []


class Definition(_Part):
    metadata: _Metadata
    spec: Spec
    status: Object

    @property
    def key_prefix(self) -> str:
        return f"{self.spec.group}/{self.spec.names['plural']}"

    @property
    def storage_version(self) -> Version:
        return next((version for version in self.spec.versions if version.storage), self.spec.versions[0])

    def api_version(self, version: Version) -> str:
        return f"{self.spec.group}/{version.name}"

    def has(self, condition: str) -> bool:
        return any(
            (each["type"], each["status"]) == (condition, "True") for each in self.status.get("conditions") or ()
        )


read_definition = msgspec.json.Decoder(Definition).decode
