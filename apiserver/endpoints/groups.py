"""The catalog as discovery's documents give it: by group and version, the preferred ones first."""

import base64
import hashlib

from apiserver.aggregation.aggregator import Aggregator
from apiserver.catalog.resources import Catalog, Kind, Resource
from apiserver.catalog.versions import version_priority
from apiserver.meta import Object
from apiserver.registry.registry import Registry

# The resources of each version. One that an extension server has taken over has none here.
Versions = dict[str, list[Resource]]
Groups = dict[str, Versions]


def arrange(catalog: Catalog, aggregator: Aggregator) -> Groups:
    """By their APIServices' priorities, and then by name. The order decides what a bare name means to kubectl."""
    groups: Groups = {}
    for resource in sorted(catalog, key=lambda resource: resource.plural):
        groups.setdefault(resource.group, {}).setdefault(resource.version, []).append(resource)
    for api_service in aggregator.remotes():
        groups.setdefault(api_service["spec"]["group"], {})[api_service["spec"]["version"]] = []

    def group_rank(group: str) -> tuple[int, str]:
        return -max(aggregator.priorities(group, version)[0] for version in groups[group]), group

    def in_order(group: str) -> Versions:
        ranks = {each: (-aggregator.priorities(group, each)[1], version_priority(each)) for each in groups[group]}
        return {version: groups[group][version] for version in sorted(ranks, key=ranks.__getitem__)}

    return {group: in_order(group) for group in sorted(groups, key=group_rank)}


def summary(name: str, versions: Versions) -> Object:
    listed = [{"groupVersion": f"{name}/{version}", "version": version} for version in versions]
    return {"name": name, "versions": listed, "preferredVersion": listed[0]}


def resource_list(resources: list[Resource], registry: Registry) -> Object:
    entries = []
    for resource in resources:
        names = {"name": resource.plural, "singularName": resource.singular, "namespaced": resource.namespaced}
        entry = {**names, "kind": resource.kind, "verbs": resource.verbs, **_aliases(resource)}
        has_hash = resource.is_stored and registry.release.has("StorageVersionHash")
        if has_hash and (collection := registry.collection(resource.api_version, resource.plural)):
            entry["storageVersionHash"] = _storage_hash(collection.stored.resource)
        entries.append(entry)
        for sub in resource.subresources.values():
            foreign = {"group": sub.group, "version": sub.version} if sub.api_version != resource.api_version else {}
            own_names = {**names, "name": f"{resource.plural}/{sub.name}", "singularName": ""}
            entries.append({**own_names, **foreign, "kind": sub.kind, "verbs": sub.verbs})
    kind = {"kind": "APIResourceList", "apiVersion": "v1"} if resources[0].group else {"kind": "APIResourceList"}
    return {**kind, "groupVersion": resources[0].api_version, "resources": entries}


def aggregated(name: str, versions: Versions, aggregator: Aggregator) -> Object:
    listed: list[Object] = []
    for version, resources in versions.items():
        entries: list[Object] | None = [_aggregated_entry(resource) for resource in resources]
        if api_service := aggregator.remote(name, version):
            offer = aggregator.offer(api_service)
            entries = offer.resources if offer else None
        if entries is None:
            listed.append({"version": version, "freshness": "Stale"})
        else:
            listed.append({"version": version, "resources": entries, "freshness": "Current"})
    return {"metadata": {"name": name} if name else {}, "versions": listed}


def _aggregated_entry(resource: Resource) -> Object:
    def response_kind(kind: Kind) -> Object:
        is_implied = kind.api_version == resource.api_version and not resource.is_custom
        if is_implied:
            return {"group": "", "version": "", "kind": kind.kind}
        return {"group": kind.group, "version": kind.version, "kind": kind.kind}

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
