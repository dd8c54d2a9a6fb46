"""The resources that a definition adds to the catalog. Nothing is compiled until one of them is used."""

from dataclasses import dataclass
from functools import cached_property

from apiserver.catalog.resources import Resource, SubresourceInfo
from apiserver.catalog.schema import Schema
from apiserver.catalog.versions import version_priority
from apiserver.crds.resources.definitions import Definition, Version
from apiserver.crds.resources.schemas import VersionSchema, version_schema
from apiserver.meta import Object

# In the order in which upstream's discovery gives them.
_VERBS = ("delete", "deletecollection", "get", "list", "patch", "create", "update", "watch")


class Family:
    """What the versions of one custom resource share while a server serves them."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        # The clean-up of a deleted definition waits for these, so that it leaves no object behind.
        self.creates_under_way = 0
        versions = definition.spec.versions
        self.versions = {definition.api_version(version): self._resource(version) for version in versions}
        # Apart from the served version of the same name, because it indexes the selectable fields of them all.
        self.stored = self._resource(definition.storage_version)

    def _resource(self, version: Version) -> "CustomResource":
        definition = self.definition
        names = definition.status["acceptedNames"]
        api_version = definition.api_version(version)
        offered = {"status": (api_version, names["kind"]), "scale": ("autoscaling/v1", "Scale")}
        return CustomResource(
            family=self,
            declared=version,
            is_custom=True,
            api_version=api_version,
            kind=names["kind"],
            list_kind=names.get("listKind", names["kind"] + "List"),
            plural=definition.spec.names["plural"],
            singular=names.get("singular", ""),
            short_names=tuple(names.get("shortNames", ())),
            categories=tuple(names.get("categories", ())),
            namespaced=definition.spec.scope == "Namespaced",
            key_prefix=definition.key_prefix,
            verbs=_VERBS,
            warning=_deprecation(definition, version),
            subresources={
                name: (_Status if name == "status" else SubresourceInfo)(
                    name=name, api_version=group_version, kind=kind
                )
                for name, (group_version, kind) in offered.items()
                if name in version.subresources
            },
        )


@dataclass(eq=False, kw_only=True)
class CustomResource(Resource):
    family: Family
    declared: Version

    def __post_init__(self) -> None:
        status = self.subresources.get("status")
        if isinstance(status, _Status):
            status.parent = self

    @cached_property
    def compiled(self) -> VersionSchema:
        return version_schema(bytes(self.declared.schema.root), not self.family.definition.spec.preserve_unknown_fields)

    @cached_property
    def schema(self) -> Schema:
        return self.compiled.shared

    @property
    def openapi_schema(self) -> Object:
        return self.compiled.source


class _Status(SubresourceInfo):
    parent: CustomResource

    @cached_property
    def schema(self) -> Schema:
        return self.parent.schema


def _deprecation(definition: Definition, version: Version) -> str:
    if not version.deprecated or version.deprecation_warning:
        return version.deprecation_warning
    kind = definition.spec.names["kind"]
    current = [other for other in definition.spec.versions if other.served and not other.deprecated]
    best = min([version, *current], key=lambda other: version_priority(other.name))
    advice = f"; use {definition.api_version(best)} {kind}" if best is not version else ""
    return f"{definition.api_version(version)} {kind} is deprecated{advice}"
