"""Brings a custom resource into normal form, by its own schema."""

from apiserver.attributes import Refusal
from apiserver.crds.resources.resources import CustomResource
from apiserver.meta import Object, errors
from apiserver.meta.checks import at
from apiserver.meta.problems import invalid, quote
from apiserver.registry.decoding import Decoding


class CustomDecoding(Decoding):
    restores_own_values = True

    def __init__(self, resource: CustomResource) -> None:
        super().__init__(resource)
        self._resource = resource

    def check_type(self, body: Object, refuse: Refusal) -> None:
        resource, kind = self._resource, body.get("kind")
        if not kind or type(kind) is not str:
            raise refuse("Object 'Kind' is missing")
        if body.get("apiVersion") != resource.api_version:
            raise refuse(f"its API version is {quote(body.get('apiVersion', ''))}, not {quote(resource.api_version)}")
        if kind != resource.kind:
            name = at(body, "metadata", "name") if type(body.get("metadata")) is dict else ""
            problem = invalid("kind", kind, f"must be {resource.kind}")
            raise errors.invalid(resource.group, kind, name if type(name) is str else "", [problem])

    def normalise(self, obj: Object, unknown: list[str] | None = None) -> Object:
        dropped: list[str] = []
        result: Object = self._resource.compiled.prune(obj, dropped)
        result.setdefault("metadata", {})
        if dropped and unknown is not None:
            unknown += sorted(path[1:] for path in dropped)
        return result

    def restore(self, stored: Object) -> Object:
        """An object stays in the version in which it was stored, and gets that version's present defaults."""
        version = self._resource.family.versions.get(stored.get("apiVersion", ""), self._resource)
        obj: Object = version.compiled.prune(stored, [])
        obj["apiVersion"], obj["kind"] = version.api_version, version.kind
        version.compiled.default(obj)
        return obj
