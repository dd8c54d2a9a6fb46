"""The catalog as discovery's documents give it: by group and version, the preferred ones first."""

import base64
import hashlib

from apiserver.catalog.resources import Catalog, Kind, Resource, builtin_resources
from apiserver.catalog.versions import version_priority
from apiserver.meta import Object
from apiserver.registry.registry import Registry

Versions = dict[str, list[Resource]]
Groups = dict[str, Versions]


def arrange(catalog: Catalog) -> Groups:
    """Built-in groups in upstream's order, which decides what a bare name means to kubectl, then others by name."""
    ranks = {group: rank for rank, group in enumerate(dict.fromkeys(r.group for r in builtin_resources()))}
    groups: Groups = {}
    for resource in sorted(
        catalog, key=lambda r: (ranks.get(r.group, len(ranks)), r.group, version_priority(r.version), r.plural)
    ):
        groups.setdefault(resource.group, {}).setdefault(resource.version, []).append(resource)
    return groups


def summary(name: str, versions: Versions) -> Object:
    listed = [{"groupVersion": f"{name}/{version}", "version": version} for version in versions]
    return {"name": name, "versions": listed, "preferredVersion": listed[0]}


def resource_list(resources: list[Resource], registry: Registry) -> Object:
    entries = []
    for resource in resources:
        names = {"name": resource.plural, "singularName": resource.singular, "namespaced": resource.namespaced}
        entry = {**names, "kind": resource.kind, "verbs": resource.verbs, **_aliases(resource)}
        if resource.is_stored and (collection := registry.collection(resource.api_version, resource.plural)):
            entry["storageVersionHash"] = _storage_hash(collection.stored.resource)
        entries.append(entry)
        for sub in resource.subresources.values():
            foreign = {"group": sub.group, "version": sub.version} if sub.api_version != resource.api_version else {}
            own_names = {**names, "name": f"{resource.plural}/{sub.name}", "singularName": ""}
            entries.append({**own_names, **foreign, "kind": sub.kind, "verbs": sub.verbs})
    kind = {"kind": "APIResourceList", "apiVersion": "v1"} if resources[0].group else {"kind": "APIResourceList"}
    return {**kind, "groupVersion": resources[0].api_version, "resources": entries}


def aggregated(name: str, versions: Versions) -> Object:
    listed = [
        {"version": version, "resources": [_aggregated_entry(r) for r in resources], "freshness": "Current"}
        for version, resources in versions.items()
    ]
    return {"metadata": {"name": name} if name else {}, "versions": listed}


def _aggregated_entry(resource: Resource) -> Object:
    def response_kind(kind: Kind) -> Object:
        is_implied = kind.api_version == resource.api_version and not resource.is_custom
        group, version = ("", "") if is_implied else (kind.group, kind.version)
        return {"group": group, "version": version, "kind": kind.kind}

    entry = {
        "resource": resource.plural,
        "responseKind": response_kind(resource),
        "scope": "Namespaced" if resource.namespaced else "Cluster",
        "singularResource": resource.singular,
        "verbs": resource.verbs,
        **_aliases(resource),
    }
    if resource.subresources:
        entry["subresources"] = [
            {"subresource": sub.name, "responseKind": response_kind(sub), "verbs": sub.verbs}
            for sub in resource.subresources.values()
        ]
    return entry


def _aliases(resource: Resource) -> Object:
    aliases = {"shortNames": resource.short_names, "categories": resource.categories}
    return {key: names for key, names in aliases.items() if names}


def _storage_hash(stored: Resource) -> str:
    digest = hashlib.sha256(f"{stored.group}/{stored.version}/{stored.kind}".encode()).digest()
    return base64.b64encode(digest[:8]).decode()
