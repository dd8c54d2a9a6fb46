"""OpenAPI v3, a document for each group version, and v2, one document for all. Each is built when first asked for."""

import asyncio
from functools import partial
from weakref import WeakKeyDictionary

from apiserver.aggregation.aggregator import Aggregator
from apiserver.catalog.resources import Resource
from apiserver.endpoints import compression
from apiserver.endpoints.groups import Groups
from apiserver.endpoints.messages import JSON, Request, Response, json_response
from apiserver.endpoints.negotiation import accepted_types
from apiserver.endpoints.openapi import documents
from apiserver.endpoints.openapi.documents import Section
from apiserver.meta import errors
from apiserver.registry.registry import Registry

_V2_PROTOBUF = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
# Most clients ask by an older name, which Go's own parser of media types refuses in an answer.
_V2_TYPES = {JSON: JSON, _V2_PROTOBUF: _V2_PROTOBUF, _V2_PROTOBUF.replace(".v1.0", "@v1.0"): _V2_PROTOBUF}
# For each server: the groups as they last were, and their sections by path.
_sections: WeakKeyDictionary[Registry, tuple[Groups, dict[str, Section]]] = WeakKeyDictionary()


async def answer(
    request: Request, rest: list[str], registry: Registry, aggregator: Aggregator, groups: Groups
) -> Response | None:
    if request.method not in ("GET", "HEAD"):
        raise errors.method_not_allowed()
    sections = await _current_sections(registry, groups)
    if rest == ["v2"]:
        return await _v2(request, tuple(sections.values()))
    if rest == ["v3"]:
        paths = {path: {"serverRelativeURL": _url(section)} for path, section in sections.items()}
        for api_service in aggregator.remotes():
            if (offer := aggregator.offer(api_service)) and offer.openapi_url:
                spec = api_service["spec"]
                paths[f"apis/{spec['group']}/{spec['version']}"] = {"serverRelativeURL": offer.openapi_url}
        return json_response({"paths": paths})
    if rest[:1] == ["v3"] and (section := sections.get("/".join(rest[1:]))):
        return await _v3(request, section)
    return None


async def _current_sections(registry: Registry, groups: Groups) -> dict[str, Section]:
    described, sections = _sections.get(registry, ({}, {}))
    if described is not groups:
        listed = [resources for versions in groups.values() for resources in versions.values() if resources]
        selectable = [[_selectable(registry, resource) for resource in resources] for resources in listed]
        # A section's hash is taken over its schemas, which may be hundreds of megabytes in all.
        made = await asyncio.to_thread(list, map(partial(Section.of, registry.release), listed, selectable))
        sections = {section.path: section for section in made}
        _sections[registry] = groups, sections
    return sections


def _selectable(registry: Registry, resource: Resource) -> tuple[str, ...]:
    collection = registry.collection(resource.api_version, resource.plural)
    return tuple(collection.strategy.selectable_fields) if collection and resource.is_custom else ()


def _url(section: Section) -> str:
    return f"/openapi/v3/{section.path}?hash={section.hash}"


async def _v3(request: Request, section: Section) -> Response:
    if request.query.get("hash", "") not in ("", section.hash):
        return Response(301, headers=[("Location", _url(section))])
    response = _conditional(request, _media(request, {JSON: JSON}), section.hash)
    if response.status == 200:
        response.body = await asyncio.to_thread(documents.v3, section)
    return response


async def _v2(request: Request, sections: tuple[Section, ...]) -> Response:
    media = _media(request, _V2_TYPES)
    response = _conditional(request, media, documents.digest(media, *(section.hash for section in sections)))
    if response.status != 200:
        return response
    response.body = await asyncio.to_thread(documents.v2, sections, media != JSON)
    return await asyncio.to_thread(compression.compress, request, response)


def _media(request: Request, offered: dict[str, str]) -> str:
    for media, _ in accepted_types(request.headers.get("accept", "")):
        if chosen := offered.get(JSON if media in ("*/*", "application/*") else media):
            return chosen
    raise errors.not_acceptable(f"only the following media types are accepted: {', '.join(offered)}")


def _conditional(request: Request, media: str, version: str) -> Response:
    etag = f'"{version}"'
    status = 304 if request.headers.get("if-none-match") == etag else 200
    return Response(status, b"", media, [("ETag", etag), ("Vary", "Accept")])
