"""Puts documents together, and remembers their parts for all the servers in a process.

A section's hash is taken from what it is made of, not from the result, so the index needs no document built.
"""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

import msgspec

from apiserver.catalog.builtin import DATA, Types
from apiserver.catalog.release import Release
from apiserver.catalog.resources import Resource
from apiserver.codec import json
from apiserver.endpoints.openapi import custom
from apiserver.endpoints.openapi.definitions import Definitions
from apiserver.endpoints.openapi.paths import Paths
from apiserver.meta import Object

_BEARER = {"BearerToken": {"type": "apiKey", "name": "authorization", "in": "header"}}
# Enough for a cluster with hundreds of custom group versions. Beyond that, some are built again.
_SECTIONS_KEPT = 512
# Clients that ask together wait for one build, and only one thread at a time competes with the event loop.
_building = threading.Lock()


@dataclass(frozen=True)
class Section:
    """One group version. Two with the same hash give the same documents."""

    hash: str
    path: str
    types: Types
    has_enums: bool
    # Each with the fields that a custom resource may be selected by.
    resources: tuple[tuple[Resource, tuple[str, ...]], ...] = field(compare=False)

    @classmethod
    def of(cls, release: Release, resources: list[Resource], selectable: list[tuple[str, ...]]) -> "Section":
        path = f"{'apis' if resources[0].group else 'api'}/{resources[0].api_version}"
        facts = [
            (r.plural, r.kind, r.list_kind, r.namespaced, r.verbs, list(r.subresources), r.openapi_schema)
            for r in resources
        ]
        has_enums = release.has("OpenAPIEnums")
        return cls(
            digest(_own_digest(), release.minor, has_enums, path, facts, selectable),
            path,
            release.types,
            has_enums,
            tuple(zip(resources, selectable, strict=True)),
        )


def digest(*values: object) -> str:
    return hashlib.sha256(json.encode_sorted(values)).hexdigest().upper()


@cache
def _own_digest() -> str:
    """Changes with the built-in types and with this package, since clients keep a document for good by its hash."""
    files = sorted([*(DATA / "types").iterdir(), DATA / "resources.json", *Path(__file__).parent.glob("*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def v3(section: Section) -> bytes:
    with _building:
        return _v3(section)


def v2(sections: tuple[Section, ...], as_protobuf: bool) -> bytes:
    paths: dict[str, bytes] = {}
    definitions: dict[str, bytes] = {}
    with _building:
        for section in sections:
            own_paths, own_definitions = _v2_parts(section, as_protobuf)
            paths.update(own_paths)
            definitions.update(own_definitions)
    paths = dict(sorted(paths.items()))
    definitions = dict(sorted(definitions.items()))
    if as_protobuf:
        from apiserver.endpoints.openapi import gnostic

        return gnostic.document(_info(sections[0]), paths, definitions)
    document = {
        "swagger": "2.0",
        "info": _info(sections[0]),
        "paths": {path: msgspec.Raw(item) for path, item in paths.items()},
        "definitions": {name: msgspec.Raw(schema) for name, schema in definitions.items()},
    }
    return json.encode({**document, "securityDefinitions": _BEARER, "security": [{"BearerToken": []}]})


@lru_cache(maxsize=_SECTIONS_KEPT)
def _v3(section: Section) -> bytes:
    paths, schemas = _describe(section, Definitions(section.types, v3=True, has_enums=section.has_enums))
    components = {"schemas": dict(sorted(schemas.items())), "securitySchemes": _BEARER}
    return json.encode({"openapi": "3.0.0", "info": _info(section), "paths": paths, "components": components})


@lru_cache(maxsize=_SECTIONS_KEPT)
def _v2_parts(section: Section, as_protobuf: bool) -> tuple[dict[str, bytes], dict[str, bytes]]:
    paths, schemas = _describe(section, Definitions(section.types, v3=False, has_enums=section.has_enums))
    encode_path: Callable[[Object], bytes] = json.encode
    encode_schema = encode_path
    if as_protobuf:
        # Protobuf's library is slow to import, and most clients never ask for this.
        from apiserver.endpoints.openapi import gnostic

        encode_path = gnostic.path_item
        encode_schema = gnostic.schema
    return (
        {path: encode_path(item) for path, item in paths.items()},
        {name: encode_schema(schema) for name, schema in schemas.items()},
    )


def _info(section: Section) -> Object:
    return {"title": "Kubernetes", "version": f"1.{section.types.minor}"}


def _describe(section: Section, definitions: Definitions) -> tuple[Object, Object]:
    paths = Paths(definitions)
    for resource, selectable in section.resources:
        if resource.is_custom:
            custom.define(definitions, resource, selectable)
        paths.add(resource)
    return dict(sorted(paths.items.items())), definitions.schemas
