"""Asks an extension server what it serves."""

from contextlib import suppress

import msgspec

from apiserver.aggregation.aggregator import Offer
from apiserver.aggregation.documents import fetch_document
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.users import MASTERS, User
from apiserver.streams.backend import Backend

_AGGREGATOR = User("system:kube-aggregator", (MASTERS,))


class _Resource(msgspec.Struct, rename="camel"):
    name: str
    kind: str = ""
    group: str = ""
    version: str = ""
    singular_name: str = ""
    namespaced: bool = False
    verbs: list[str] | None = None
    short_names: list[str] | None = None
    categories: list[str] | None = None


class _ResourceList(msgspec.Struct):
    resources: list[_Resource] | None = None


class _OpenApiEntry(msgspec.Struct):
    url: str = msgspec.field(name="serverRelativeURL")


class _OpenApiIndex(msgspec.Struct):
    paths: dict[str, _OpenApiEntry] = {}


async def fetch_offer(backend: Backend, prefix: str, group_version: str) -> Offer:
    """Raises ApiError or OSError unless the group version's discovery answers with success."""
    document = await fetch_document(backend, f"{prefix}/apis/{group_version}", _AGGREGATOR)
    resources = None
    with suppress(ValueError, RecursionError, msgspec.DecodeError):
        resources = _aggregated(msgspec.json.decode(document, type=_ResourceList).resources or [])
    openapi_url = ""
    with suppress(ApiError, OSError, KeyError, ValueError, RecursionError, msgspec.DecodeError):
        index = msgspec.json.decode(
            await fetch_document(backend, f"{prefix}/openapi/v3", _AGGREGATOR), type=_OpenApiIndex
        )
        _, mark, query = index.paths[f"apis/{group_version}"].url.partition("?")
        openapi_url = f"/openapi/v3/apis/{group_version}{mark}{query}"
    return Offer(resources, openapi_url)


def _aggregated(resources: list[_Resource]) -> list[Object]:
    """An APIResourceList's entries in the form of aggregated discovery, which nests the subresources."""
    entries: dict[str, Object] = {}
    for resource in resources:
        plural, _, subresource = resource.name.partition("/")
        kind = {"group": resource.group, "version": resource.version, "kind": resource.kind}
        scope = "Namespaced" if resource.namespaced else "Cluster"
        blank = {"resource": plural, "responseKind": dict.fromkeys(kind, ""), "scope": scope, "singularResource": ""}
        entry = entries.setdefault(plural, {**blank, "verbs": None})
        if subresource:
            nested = {"subresource": subresource, "responseKind": kind, "verbs": resource.verbs}
            entry.setdefault("subresources", []).append(nested)
            continue
        entry |= {"responseKind": kind, "singularResource": resource.singular_name, "verbs": resource.verbs}
        aliases = {"shortNames": resource.short_names, "categories": resource.categories}
        entry |= {key: names for key, names in aliases.items() if names}
    return list(entries.values())
