"""Each resource's paths and operations, in which kubectl finds kinds, and the patches and options that it may use."""

import re
from typing import NamedTuple

from apiserver.catalog.resources import Kind, Resource, SubresourceInfo
from apiserver.client.protocols import STRATEGIC_PATCH
from apiserver.endpoints.negotiation import MEDIA_TYPES, PROTOBUF
from apiserver.endpoints.openapi import custom
from apiserver.endpoints.openapi.definitions import KINDS, Definitions, group_version_kind
from apiserver.meta import Object

_WRITING = ("dryRun", "fieldManager", "fieldValidation")
_SELECTING = (
    *("continue", "fieldSelector", "labelSelector", "limit"),
    *("resourceVersion", "resourceVersionMatch", "sendInitialEvents", "timeoutSeconds"),
)
_DELETING = ("dryRun", "gracePeriodSeconds", "orphanDependents", "propagationPolicy")
# Every other parameter is a string.
_PARAMETER_TYPES = {
    **dict.fromkeys(("gracePeriodSeconds", "limit", "timeoutSeconds"), "integer"),
    **dict.fromkeys(("allowWatchBookmarks", "force", "orphanDependents", "sendInitialEvents", "watch"), "boolean"),
}
_PATCH_TYPES = ("application/apply-patch+yaml", "application/json-patch+json", "application/merge-patch+json")
_STATUS_NAMES = {"200": "OK", "201": "Created", "202": "Accepted"}


class _Verb(NamedTuple):
    method: str
    action: str
    # What an operation's id starts with.
    word: str
    parameters: tuple[str, ...] = ()
    statuses: tuple[str, ...] = ("200",)


_VERBS = {
    "get": _Verb("get", "get", "read"),
    "list": _Verb("get", "list", "list", (*_SELECTING, "allowWatchBookmarks", "watch")),
    "create": _Verb("post", "post", "create", _WRITING, ("200", "201", "202")),
    "update": _Verb("put", "put", "replace", _WRITING, ("200", "201")),
    "patch": _Verb("patch", "patch", "patch", (*_WRITING, "force"), ("200", "201")),
    "delete": _Verb("delete", "delete", "delete", _DELETING, ("200", "202")),
    "deletecollection": _Verb("delete", "deletecollection", "delete", (*_SELECTING, *_DELETING)),
}


class Paths:
    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions
        self.items: Object = {}

    def add(self, resource: Resource) -> None:
        root = f"/{'apis' if resource.group else 'api'}/{resource.api_version}"
        folder = f"{root}{'/namespaces/{namespace}' if resource.namespaced else ''}/{resource.plural}"
        noun = ("Namespaced" if resource.namespaced else "") + resource.kind
        for verb in _VERBS:
            if verb in resource.verbs:
                path = folder if verb in ("list", "create", "deletecollection") else folder + "/{name}"
                self._add(path, verb, resource, resource, "Collection" + noun if verb == "deletecollection" else noun)
        if resource.namespaced and "list" in resource.verbs:
            self._add(f"{root}/{resource.plural}", "list", resource, resource, resource.kind + "ForAllNamespaces")
        for sub in resource.subresources.values():
            for verb in sub.verbs:
                self._add(f"{folder}/{{name}}/{sub.name}", verb, resource, sub, noun + sub.name.capitalize())

    def _add(self, path: str, verb_name: str, resource: Resource, kind: Kind, noun: str) -> None:
        verb = _VERBS[verb_name]
        group = "".join(
            word.capitalize() for word in re.split(r"[.-]", resource.group.removesuffix(".k8s.io") or "core")
        )
        version = resource.version.capitalize()
        operation: Object = {
            "tags": [f"{group[0].lower()}{group[1:]}_{resource.version}"],
            "operationId": f"{verb.word}{group}{version}{noun}",
            "x-kubernetes-action": verb.action,
            KINDS: group_version_kind(kind.api_version, kind.kind),
        }
        text = {"type": "string"}
        if isinstance(kind, SubresourceInfo) and kind.kind.endswith("Options"):
            operation["operationId"] = f"connect{group}{version}{verb.method.capitalize()}{noun}"
            operation["x-kubernetes-action"] = "connect"
            self._answers(operation, ("200",), ("*/*",), text)
        else:
            if verb.parameters:
                operation["parameters"] = [self._parameter(name, "query") for name in sorted(verb.parameters)]
            self._takes(operation, verb_name, resource, kind)
            if isinstance(kind, SubresourceInfo) and kind.name == "log":
                self._answers(operation, verb.statuses, ("text/plain",), text)
            else:
                media = tuple(each for each in MEDIA_TYPES if not (resource.is_custom and each == PROTOBUF))
                self._answers(operation, verb.statuses, media, self._result(verb_name, resource, kind))
        if path not in self.items:
            named = [self._parameter(name, "path") for name in sorted(re.findall(r"\{(\w+)\}", path))]
            self.items[path] = {"parameters": [*named, self._parameter("pretty", "query")]}
        self.items[path][verb.method] = operation

    def _schema(self, resource: Resource, api_version: str, kind: str) -> Object:
        if resource.is_custom and api_version == resource.api_version:
            return self._definitions.reference(custom.name_of(resource, kind))
        return self._definitions.of_kind(api_version, kind)

    def _result(self, verb: str, resource: Resource, kind: Kind) -> Object:
        if verb in ("delete", "deletecollection"):
            return self._definitions.of_meta("Status")
        return self._schema(resource, kind.api_version, resource.list_kind if verb == "list" else kind.kind)

    def _takes(self, operation: Object, verb: str, resource: Resource, kind: Kind) -> None:
        media: tuple[str, ...] = ("*/*",)
        required = {"required": True}
        if verb == "patch":
            schema = self._definitions.of_meta("Patch")
            media = _PATCH_TYPES if resource.is_custom else (*_PATCH_TYPES, STRATEGIC_PATCH)
        elif verb in ("create", "update"):
            schema = self._schema(resource, kind.api_version, kind.kind)
        elif verb in ("delete", "deletecollection"):
            schema = self._definitions.of_meta("DeleteOptions")
            required = {}
        else:
            return
        if self._definitions.v3:
            operation["requestBody"] = {"content": {each: {"schema": schema} for each in media}, **required}
        else:
            operation["consumes"] = media
            operation["parameters"].insert(0, {"name": "body", "in": "body", **required, "schema": schema})

    def _answers(self, operation: Object, statuses: tuple[str, ...], media: tuple[str, ...], schema: Object) -> None:
        body: Object = {"schema": schema}
        if self._definitions.v3:
            body = {"content": dict.fromkeys(media, body)}
        else:
            operation["produces"] = media
        operation["responses"] = {status: {"description": _STATUS_NAMES[status], **body} for status in statuses}
        operation["responses"]["401"] = {"description": "Unauthorized"}

    def _parameter(self, name: str, place: str) -> Object:
        typed = {"type": _PARAMETER_TYPES.get(name, "string"), "uniqueItems": True}
        required = {"required": True} if place == "path" else {}
        return {"name": name, "in": place, **required, **({"schema": typed} if self._definitions.v3 else typed)}
