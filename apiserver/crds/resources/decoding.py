"""Brings a custom resource into normal form, by its own schema."""

from apiserver.attributes import Refusal
from apiserver.codec import json
from apiserver.crds.resources.defaulting import Room
from apiserver.crds.resources.pruning import Dropped
from apiserver.crds.resources.resources import CustomResource
from apiserver.meta import Object, errors
from apiserver.meta.checks import at
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import Path, invalid, quote
from apiserver.registry.decoding import Decoding
from apiserver.storage.protocol import LARGEST_VALUE

_COLLECTIONS_OF_METADATA = ("labels", "annotations", "finalizers", "ownerReferences")


class CustomDecoding(Decoding):
    restores_own_values = True

    def __init__(self, resource: CustomResource) -> None:
        super().__init__(resource)
        self._resource = resource

    def check_type(self, body: Object, refuse: Refusal) -> None:
        resource = self._resource
        kind = body.get("kind")
        if not kind or type(kind) is not str:
            raise refuse("Object 'Kind' is missing")
        if body.get("apiVersion") != resource.api_version:
            raise refuse(f"its API version is {quote(body.get('apiVersion', ''))}, not {quote(resource.api_version)}")
        if kind != resource.kind:
            name = at(body, "metadata", "name") if type(body.get("metadata")) is dict else ""
            problem = invalid("kind", kind, f"must be {resource.kind}")
            raise errors.invalid(resource.group, kind, name if type(name) is str else "", [problem])

    def normalise(self, obj: Object, unknown: list[str] | None = None, empty: list[Path] | None = None) -> Object:
        dropped = Dropped()
        result: Object = self._resource.compiled.prune(obj, dropped)
        result.setdefault("metadata", {})
        if unknown is not None and dropped.paths:
            unknown += sorted(path[1:] for path in dropped.paths)
        sent = obj.get("metadata")
        if empty is not None and sent and not all(sent.values()):
            empty += [("metadata", name) for name in _COLLECTIONS_OF_METADATA if sent.get(name) in ([], {})]
        return result

    def restore(self, stored: Object) -> Object:
        """An object stays in the version in which it was stored, and gets that version's present defaults."""
        version = self._resource.family.versions.get(stored.get("apiVersion", ""), self._resource)
        obj = version.compiled.prune_stored(stored)
        try:
            version.compiled.default(obj, Room(LARGEST_VALUE - len(json.encode(obj))))
        except ApiError:
            # With defaults that were added later it would be too large.
            # It is served without them, so it can be deleted.
            obj = version.compiled.prune_stored(stored)
        obj["apiVersion"] = version.api_version
        obj["kind"] = version.kind
        return obj
